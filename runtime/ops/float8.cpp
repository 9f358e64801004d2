#include "ops/float8.hpp"

#include "ops/arrays.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

namespace reweave::ops {
namespace {

constexpr unsigned sign_bit = 0x80;

struct Format {
    int fraction_bits, bias;
    /// Codes without their sign. `overflow` is that of infinity, or else of NaN.
    unsigned largest, overflow, nan;

    /// Such a type uses the code of -0 for its one NaN.
    [[nodiscard]] bool has_one_zero() const { return nan == sign_bit; }
};

/// E4M3FN, E4M3FNUZ, E5M2 and E5M2FNUZ, which ONNX numbers in a row.
constexpr std::size_t first_type = 17;
constexpr std::array<Format, 4> formats{
    {{3, 7, 0x7E, 0x7F, 0x7F}, {3, 8, 0x7F, 0x80, 0x80}, {2, 15, 0x7B, 0x7C, 0x7E}, {2, 16, 0x7F, 0x80, 0x80}}};

const Format& format_of(DType type) {
    return formats.at(static_cast<std::size_t>(type) - first_type);
}

float decode(unsigned code, const Format& format) {
    const unsigned bits = code == format.nan ? code : code & ~sign_bit;
    const int exponent = static_cast<int>(bits >> format.fraction_bits);
    const int lead = 1 << format.fraction_bits;
    const int digits = static_cast<int>(bits) % lead + (exponent > 0 ? lead : 0);
    float size = std::ldexp(static_cast<float>(digits), std::max(exponent, 1) - format.bias - format.fraction_bits);
    if (bits > format.largest)
        size = bits == format.overflow && bits != format.nan ? std::numeric_limits<float>::infinity()
                                                             : std::numeric_limits<float>::quiet_NaN();
    return (code & sign_bit) != 0 ? -size : size;
}

unsigned encode(double value, const Format& format, bool saturate) {
    const unsigned sign = std::signbit(value) ? sign_bit : 0;
    if (std::isnan(value))
        return format.nan | sign;
    const double size = std::min(std::abs(value), 0x1p20); // beyond every format
    const int exponent = std::max(size > 0 ? std::ilogb(size) : -format.bias, 1 - format.bias);
    // The leading digit, and a carry from rounding, add to the exponent's field.
    const auto digits = static_cast<unsigned>(std::nearbyint(std::ldexp(size, format.fraction_bits - exponent)));
    const unsigned bits = (static_cast<unsigned>(exponent + format.bias - 1) << format.fraction_bits) + digits;
    if (bits > format.largest)
        return (saturate ? format.largest : format.overflow) | sign;
    return bits == 0 && format.has_one_zero() ? 0 : bits | sign;
}

} // namespace

bool is_float8(DType type) {
    return static_cast<std::size_t>(type) - first_type < formats.size();
}

Tensor from_float8(const Tensor& tensor) {
    const Format& format = format_of(tensor.dtype());
    Tensor result = Tensor::zeros(DType::f32, tensor.shape());
    if (tensor.bytes().size() != tensor.size())
        fail(tensor.dtype(), list_text(tensor.shape()), " takes ", tensor.size(), " bytes, not ",
             tensor.bytes().size());
    std::ranges::transform(tensor.bytes(), result.mutable_data<float>().begin(),
                           [&](std::byte code) { return decode(static_cast<unsigned>(code), format); });
    return result;
}

Tensor to_float8(const Tensor& tensor, DType type, bool saturate) {
    const Format& format = format_of(type);
    Tensor codes = Tensor::zeros(DType::u8, tensor.shape());
    std::ranges::transform(reals(tensor), codes.mutable_bytes().begin(),
                           [&](double value) { return static_cast<std::byte>(encode(value, format, saturate)); });
    return Tensor::borrow(type, tensor.shape(), codes.bytes(), codes.owner());
}

} // namespace reweave::ops
