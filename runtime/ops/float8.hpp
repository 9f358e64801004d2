// ONNX's four 8-bit floats. A tensor of them is kept as bytes, and only converted.
#pragma once

#include <reweave/tensor.hpp>

namespace reweave::ops {

bool is_float8(DType type);
/// Exact, to `f32`.
Tensor from_float8(const Tensor& tensor);
/// From a plain type, rounding to even. What is too large becomes the largest number if `saturate`,
/// and otherwise an infinity, or NaN in the types that have none.
Tensor to_float8(const Tensor& tensor, DType type, bool saturate);

} // namespace reweave::ops
