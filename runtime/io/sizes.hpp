// Fixing the open sizes of a model's inputs.
#pragma once

#include "graph/model.hpp"

namespace reweave::io {

/// In a shape, leaves that size as the model declares it.
constexpr std::int64_t open_size = -1;

struct Sizes {
    /// By the name of an input.
    std::vector<std::pair<std::string, ir::Ints>> shapes;
    /// By the name of a dimension.
    std::vector<std::pair<std::string, std::int64_t>> dims;
};

/// Fixes the sizes and infers the model again; saving then declares them. A size given to a named
/// dimension holds wherever that name appears. Throws `Error` on one that contradicts the model,
/// which may then be partly changed.
void fix_sizes(ir::Model& model, const Sizes& given);

/// The same for the sizes of these tensors, one for each input.
void adopt_shapes(ir::Model& model, std::span<const Tensor> inputs);

/// After the facts of inputs have changed. Unlike `ops::infer`, it also asks ONNX about legacy nodes.
void infer_again(ir::Model& model);

} // namespace reweave::io
