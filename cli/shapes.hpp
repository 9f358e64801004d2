// `--shape NAME=1x3x224x224` and `--dim batch=1`.
#pragma once

#include "graph/model.hpp"

namespace reweave::cli {

/// Fixes the sizes of inputs and infers the model again; saving then declares them. A size given to
/// a named dimension holds wherever that name appears. Throws `UsageError` on a malformed argument,
/// and `Error` on one that contradicts the model.
void apply_shapes(ir::Model& model, const std::vector<std::string>& shapes, const std::vector<std::string>& dims);

/// The same for the sizes of these tensors, one for each input.
void adopt_shapes(ir::Model& model, std::span<const Tensor> inputs);

} // namespace reweave::cli
