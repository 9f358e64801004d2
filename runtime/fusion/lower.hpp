// From a sized graph to primitives.
#pragma once

#include "fusion/plan.hpp"

namespace reweave::fusion {

/// How the elements of a value decide shapes.
enum class Shaping : std::uint8_t {
    none,
    sizes,    ///< as sizes or offsets, which may be symbols
    structure ///< as axes, steps or scales, which must be numbers
};

/// Whether some forms of `op` become primitives.
bool has_lowering(ir::Op op);
/// What its lowering needs of an input that decides the result's shape.
Shaping shaping_need(ir::Op op, std::size_t input);
/// Whether an `Attention` has a lowering: it has no cap, and its scores are no result.
bool is_plain_attention(const ir::Graph& graph, const ir::Node& node);

/// Whether the node is a `MatMulNBits` that has one: its weights are constants of 4 or 8 bits, in their own order.
bool is_plain_blocked_matmul(const ir::Graph& graph, const ir::Node& node);
/// Likewise a `DynamicQuantizeLSTM`, whose weights are constant bytes.
bool is_plain_coded_lstm(const ir::Graph& graph, const ir::Node& node);

/// The first `outputs` of a graph whose sizes are numbers or expressions over `symbols`, and in which
/// no node that can run has a body. A node with no lowering becomes an `external`.
Program lower(const ir::Graph& graph, std::size_t outputs, Symbols symbols, const Options& options);

} // namespace reweave::fusion
