#include "support/half.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

namespace reweave {
namespace {

/// Rounds once, straight from the double: going through `float` would round twice.
template <unsigned Fraction> std::uint16_t narrow(double value) {
    constexpr int bias = (1 << (14 - Fraction)) - 1;
    constexpr std::uint64_t infinity = std::uint64_t{2 * bias + 1} << Fraction;
    const auto bits = std::bit_cast<std::uint64_t>(value);
    const std::uint64_t sign = bits >> 63U << 15U;
    if (std::isnan(value))
        return static_cast<std::uint16_t>(sign | infinity | 1U << (Fraction - 1));
    const int exponent = static_cast<int>(bits >> 52U & 0x7FFU) - 1023 + bias;
    const auto shift = 52 - Fraction + static_cast<unsigned>(std::max(0, 1 - exponent));
    if (shift > 54)
        return static_cast<std::uint16_t>(sign);
    const std::uint64_t significand = (bits & ((1ULL << 52U) - 1)) | 1ULL << 52U;
    const std::uint64_t odd = significand >> shift & 1U;
    const std::uint64_t rounded = (significand + (1ULL << (shift - 1)) - 1 + odd) >> shift;
    // The leading 1 of a normal number carries into the exponent field.
    const auto field = static_cast<std::uint64_t>(std::max(0, exponent - 1)) << Fraction;
    return static_cast<std::uint16_t>(sign | std::min(field + rounded, infinity));
}

} // namespace

float f16_to_float(std::uint16_t bits) {
    const std::uint32_t sign = (bits & 0x8000U) << 16U;
    const std::uint32_t rest = (bits & 0x7FFFU) << 13U;
    if ((bits & 0x7C00U) == 0x7C00U)
        return std::bit_cast<float>(sign | 0x7F800000U | rest);
    return std::bit_cast<float>(sign | rest) * 0x1p112F;
}

float bf16_to_float(std::uint16_t bits) {
    return std::bit_cast<float>(std::uint32_t{bits} << 16U);
}

std::uint16_t to_f16(double value) {
    return narrow<10>(value);
}

std::uint16_t to_bf16(double value) {
    return narrow<7>(value);
}

} // namespace reweave
