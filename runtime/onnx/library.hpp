// What libonnx knows of operators that Reweave does not define itself.
#pragma once

#include "graph/graph.hpp"

namespace reweave::io {

/// ONNX's own function body for `op` on these inputs (null for one left out), lifted and with its
/// attributes filled in, ready for `ir::splice`. Its values have no facts that can be relied on.
std::optional<ir::Graph> function_body(ir::Op op, const ir::Attributes& attributes,
                                       std::span<const ir::Facts* const> inputs, std::size_t outputs);

/// ONNX's own inference. What it cannot tell becomes unknowns keyed by `key`.
/// Throws `TypeError` if it rejects the node.
std::vector<ir::Facts> library_infer(ir::Op op, const ir::Attributes& attributes,
                                     std::span<const ir::Facts* const> inputs, std::size_t outputs, std::uint64_t key);

} // namespace reweave::io
