// Sizes that share a name, and working on a model as if they did not.
//
// Inference takes `query: [seq]` and `memory: [seq]` as equally long, though runtimes accept two lengths.
// Hiding `seq` gives each place where the model declares it an unknown size of its own.
#pragma once

#include "graph/model.hpp"

#include <map>
#include <set>

namespace reweave::shapes {

/// What the model declared, by the hash of the size that stands in for it.
using HiddenNames = std::map<std::uint64_t, ir::Dim>;

/// Those declared more than once, on inputs or on results that inference cannot tell.
std::set<std::string> shared_names(const ir::Graph& graph);
/// Also infers the model again.
HiddenNames hide_names(ir::Model& model, const std::set<std::string>& names);
/// Gives the inputs their names back, so that the saved model is called as the original was.
void restore_names(ir::Graph& graph, const HiddenNames& hidden);

} // namespace reweave::shapes
