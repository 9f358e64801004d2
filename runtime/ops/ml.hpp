// The operators of `ai.onnx.ml`, which converters of scikit-learn and of boosted trees write. Their versions only
// gained attributes, so one definition serves them all. Where the specification is silent they follow ONNX Runtime.
#pragma once

#include "graph/graph.hpp"

namespace reweave::ops {

inline constexpr std::string_view ml_domain = "ai.onnx.ml";

bool runs_as_ml(ir::Op op);
/// Sets the facts of the node's outputs. It leaves them alone if the node is of another domain, or is not valid.
void infer_ml(ir::Graph& graph, ir::NodeId node);
/// The maps of a `ZipMap` are given as the matrix of their values.
std::vector<Tensor> evaluate_ml(ir::Op op, const ir::Attributes& attributes, std::span<const Tensor> inputs,
                                std::size_t outputs);

} // namespace reweave::ops
