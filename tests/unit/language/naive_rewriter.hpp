// What applying rules means, on top of the naive matcher: each rewrite is tried on a copy of the whole graph, and
// kept if what is left of that breaks no guarantee.
#pragma once

#include "graph/model.hpp"

namespace reweave::naive {

/// How often each rule fired.
using Counts = std::map<std::string, std::size_t>;

/// Every value is taken to have one type, each rule one root and no alternatives, and the model one local function at
/// most. That function is changed in place.
Counts rewrite(std::string_view rules, ir::Model& model);

/// Replaces each `extern op` outside bodies and functions by its meaning.
void expand_externs(std::string_view rules, ir::Graph& graph);

} // namespace reweave::naive
