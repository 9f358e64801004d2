#include "ops/nibbles.hpp"

#include "support/text.hpp"

#include <algorithm>

namespace reweave::ops {

Tensor from_nibbles(const Tensor& tensor) {
    const std::span<const std::byte> bytes = tensor.bytes();
    if (2 * bytes.size() < tensor.size())
        fail("a tensor of ", tensor.size(), " 4-bit elements has only ", bytes.size(), " bytes");
    const int sign = tensor.dtype() == i4 ? 8 : 0;
    Tensor result = Tensor::zeros(sign != 0 ? DType::i8 : DType::u8, tensor.shape());
    const std::span<std::int8_t> values = result.mutable_data<std::int8_t>();
    for (std::size_t i = 0; i < values.size(); ++i)
        values[i] = static_cast<std::int8_t>(((static_cast<int>(bytes[i / 2] >> (i % 2 * 4)) & 15) ^ sign) - sign);
    return result;
}

Tensor to_nibbles(const Tensor& tensor, DType type) {
    const std::int64_t least = type == i4 ? -8 : 0;
    Tensor pairs = Tensor::zeros(DType::u8, {static_cast<std::int64_t>((tensor.size() + 1) / 2)});
    const std::span<std::byte> bytes = pairs.mutable_bytes();
    for (std::size_t i = 0; i < tensor.size(); ++i)
        bytes[i / 2] |= static_cast<std::byte>(std::clamp(tensor.int_at(i), least, least + 15) & 15) << (i % 2 * 4);
    return Tensor::borrow(type, tensor.shape(), bytes, pairs.owner());
}

} // namespace reweave::ops
