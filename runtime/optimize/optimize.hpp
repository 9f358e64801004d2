// The whole pipeline on one model: the phases before the standard rules, the rules outside any phase to a fixed
// point, the search over laws, and the other phases.
#pragma once

#include "graph/model.hpp"
#include "match/compiled.hpp"

#include <reweave/report.hpp>

namespace reweave::optimizing {

/// On one root, the earlier set wins. Throws `Error` on an unknown rule or parameter in `options`,
/// and on rules that never settle.
Report optimize(ir::Model& model, std::span<const matching::Compiled* const> sets, const Options& options);

/// Gives the model's nodes the meanings of the sets' `extern op`s. On one operator, the earlier set wins.
void declare_externs(ir::Model& model, std::span<const matching::Compiled* const> sets, const Options& options = {});

/// The nodes that saving writes: also an `Identity` for each output that needs one.
std::size_t saved_nodes(const ir::Graph& graph);

} // namespace reweave::optimizing
