// Cuts the members of a graph into regions: connected sets that can each become one node, all at once, without a
// cycle. Members in capitals:
//
//     A -> b -> C -> D        {A} {C D}: as one node, A and C would both feed b and read it
//     A ------> C
//
// A member's level is the most times that a path to it leaves the members. Neighbours of one level can always be
// joined. Each remaining pair of neighbouring regions is joined unless a longer path leads from one to the other,
// which a search from both ends decides. Those searches share a budget that is linear in the graph, so the whole
// takes O(E log E). Only a graph with thousands of long, nested paths exhausts it, and then some regions stay apart.
#pragma once

#include "graph/graph.hpp"

namespace reweave::matching {

struct Regions {
    static constexpr std::uint32_t none = 0xFFFFFFFF;

    /// Each in graph order, and they in the order of their last nodes.
    std::vector<std::vector<ir::NodeId>> all;
    /// By node: its index in `all`, or `none`.
    std::vector<std::uint32_t> of;
};

/// `is_member` is by node.
Regions partition(const ir::Graph& graph, const std::vector<bool>& is_member);

} // namespace reweave::matching
