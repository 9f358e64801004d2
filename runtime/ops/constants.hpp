// Evaluating a node whose inputs are all constant.
#pragma once

#include "graph/graph.hpp"

namespace reweave::ops {

/// The size of the node's distinct constant operands.
std::size_t constant_bytes(const ir::Graph& graph, ir::NodeId node);

/// The node's outputs. Empty if an input is not constant, if the node must stay (it is random,
/// unknown or a `DequantizeLinear`), if it fails, or if they would be much larger than `max_bytes`.
std::vector<Tensor> evaluate_constant(const ir::Graph& graph, ir::NodeId node, std::size_t max_bytes);

} // namespace reweave::ops
