// The operators that only move or compare strings, which surround those of `ai.onnx.ml`.
//
// Each distinct string gets a number, and the operator runs on those.
#pragma once

#include "graph/graph.hpp"

namespace reweave::ops {

/// Whether the operator runs where these are the types of its first input and its first output.
bool takes_strings(ir::Op op, DType input, DType output);
/// Nothing unless an input holds strings and the operator `takes_strings`.
std::optional<std::vector<Tensor>> evaluate_on_strings(ir::Op op, const ir::Attributes& attributes,
                                                       std::span<const Tensor> inputs, std::size_t outputs);

} // namespace reweave::ops
