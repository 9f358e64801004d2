// The whole pipeline on one model: rules to a fixed point, then the search over laws.
#pragma once

#include "graph/model.hpp"
#include "match/compiled.hpp"

#include <reweave/report.hpp>

namespace reweave::optimizing {

/// On one root, the earlier set wins. Throws `Error` on an unknown rule or parameter in `options`,
/// and on rules that never settle.
Report optimize(ir::Model& model, std::span<const matching::Compiled* const> sets, const Options& options);

/// The nodes that saving writes: also an `Identity` for each output that needs one.
std::size_t saved_nodes(const ir::Graph& graph);

} // namespace reweave::optimizing
