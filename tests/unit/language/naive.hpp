// What matching means: the core IR read as literally as possible, with no automaton and no tables.
// It takes exponential time, and exists to be compared with the real matcher on small graphs.
#pragma once

#include "graph/graph.hpp"
#include "match/core.hpp"

#include <map>

namespace reweave::naive {

/// An assignment of some variables.
using Row = std::map<core::Slot, core::Term>;

/// The best assignment with `root` as the first root. Root groups are not covered, and of the
/// built-ins only those that the random guards use. Values must be numbered in graph order.
std::optional<Row> best_match(const core::Program& program, const core::Definition& definition, const ir::Graph& graph,
                              ir::ValueId root, Numerics level);

} // namespace reweave::naive
