// How a node computes the same with the axes of its data in another order.
#pragma once

#include "graph/graph.hpp"

namespace reweave::optimizing {

/// The operands that hold data whose axes are the node's axes: the first so many. None, if the node needs
/// its axes as they are. Unless `may_round`, so does a node whose sums would be taken in another order.
std::size_t permutable_operands(const ir::Graph& graph, ir::NodeId node, bool may_round);

/// Where the data is transposed by `order`, the results are transposed by this: the order of the axes that are
/// left of it. Empty if the results stay as they are.
ir::Ints result_order(const ir::Graph& graph, ir::NodeId node, const ir::Ints& order);

/// Adds the node's twin, which reads `data` in place of the permutable operands, and gives its results.
/// Throws `TypeError` where inference does.
std::vector<ir::ValueId> add_permuted(ir::Graph& graph, ir::NodeId node, std::vector<ir::ValueId> data,
                                      const ir::Ints& order);

ir::Ints inverse(const ir::Ints& order);
/// `items[i]` for each `i` of `indices`.
template <class T> std::vector<T> gather(const std::vector<T>& items, const ir::Ints& indices) {
    std::vector<T> picked;
    picked.reserve(indices.size());
    for (const std::int64_t index : indices)
        picked.push_back(items[static_cast<std::size_t>(index)]);
    return picked;
}

} // namespace reweave::optimizing
