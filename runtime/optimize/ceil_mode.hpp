// A pooling with `ceil_mode` reads the same in every opset, but does not mean the same:
//
// - Before opset 22, ONNX's inference counts a last window that starts in the padding, and runtimes drop it.
// - Before opset 19, ONNX Runtime's `count_include_pad` also counts the places beyond the padding.
#pragma once

#include "graph/graph.hpp"

namespace reweave::optimizing {

/// For a move to an older opset: gives each pooling that would change, or that opset 9 and older lack, longer
/// pads in place of `ceil_mode`.
void spell_ceil_mode(ir::Graph& graph, std::int64_t from, std::int64_t to);
/// Inlines the calls of functions that have such a pooling, so that it can be spelled.
void inline_ceil_mode_calls(ir::Graph& graph, std::int64_t from, std::int64_t to);

/// For a move to a newer opset, where runtimes disagree on what the old node meant: a sentence for each such node.
std::vector<std::string> ceil_mode_warnings(const ir::Graph& graph, std::int64_t from, std::int64_t to);

} // namespace reweave::optimizing
