// Tensors of strings, whose bytes are a serialised `TensorProto` with nothing but its `string_data`.
#pragma once

#include <reweave/tensor.hpp>

namespace reweave::io {

std::vector<std::string> strings_of(const Tensor& tensor);
/// There must be one string for each element.
Tensor string_tensor(Tensor::Dims shape, std::span<const std::string> strings);

} // namespace reweave::io
