// What libonnx knows of operators that Reweave does not define itself.
#pragma once

#include "graph/graph.hpp"

namespace reweave::io {

/// ONNX's own function body for `op` on these inputs (null for one left out), lifted and with its
/// attributes filled in, ready for `ir::splice`. Its values have no facts that can be relied on.
std::optional<ir::Graph> function_body(ir::Op op, const ir::Attributes& attributes,
                                       std::span<const ir::Facts* const> inputs, std::size_t outputs);

/// ONNX's own inference, for the newest form or that of `opset`. What it cannot tell becomes unknowns keyed by `key`.
/// Throws `TypeError` if it rejects the node.
std::vector<ir::Facts> library_infer(ir::Op op, const ir::Attributes& attributes,
                                     std::span<const ir::Facts* const> inputs, std::size_t outputs, std::uint64_t key,
                                     std::optional<std::int64_t> opset = {});

/// Whether `ops::infer` leaves the node's outputs alone: it is legacy, or of an unknown operator.
bool is_opaque(const ir::Node& node);
/// Gives the outputs of such a node what ONNX's inference for `opset`, of the node's domain, can
/// tell; they keep their facts where it tells nothing.
void infer_opaque(ir::Graph& graph, ir::NodeId node, std::int64_t opset);

} // namespace reweave::io
