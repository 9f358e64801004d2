// Between the binary nodes of a graph and the multisets that the e-graph matches.
#pragma once

#include "laws/budget.hpp"
#include "laws/egraph.hpp"

namespace reweave::laws {

/// Adds the nodes, which are in dependency order, and a chain for each tree of one operator among them.
/// Gives those chains.
std::vector<ENodeId> add_region(EGraph& egraph, std::span<const ir::NodeId> nodes);

/// Gives each chain that `roots` lead to the binary groupings that may be cheapest: constants together,
/// small operands first, squares, and parts that it shares with one of the `known` chains.
void group_chains(EGraph& egraph, std::span<const ClassId> roots, std::span<const ENodeId> known, const Budget& budget);

} // namespace reweave::laws
