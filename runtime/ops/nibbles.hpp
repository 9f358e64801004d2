// The 4-bit integers, which lie two to a byte, the first in the low half.
#pragma once

#include <reweave/tensor.hpp>

namespace reweave::ops {

constexpr DType u4{21}, i4{22};

constexpr bool is_nibble(DType type) {
    return type == i4 || type == u4;
}

/// As `i8` or `u8`.
Tensor from_nibbles(const Tensor& tensor);
/// Of whole numbers of a plain type, which saturate.
Tensor to_nibbles(const Tensor& tensor, DType type);

} // namespace reweave::ops
