// Exact conversions between the bits of an `f16` and of an `f32`, in a form that compilers vectorise.
#pragma once

#include <bit>
#include <cstdint>

namespace reweave {

inline std::uint32_t f16_bits_widened(std::uint32_t half) {
    const std::uint32_t size = (half & 0x7FFFU) << 13U, exponent = half & 0x7C00U;
    const auto tiny = std::bit_cast<std::uint32_t>(std::bit_cast<float>(size + (113U << 23U)) - 0x1p-14F);
    const std::uint32_t usual = size + (exponent == 0x7C00U ? 224U << 23U : 112U << 23U);
    return (half & 0x8000U) << 16U | (exponent == 0 ? tiny : usual);
}

/// For any other number, some `f16`.
inline std::uint32_t f32_bits_narrowed(std::uint32_t single) {
    const std::uint32_t size = single & 0x7FFFFFFFU;
    const std::uint32_t tiny = std::bit_cast<std::uint32_t>(std::bit_cast<float>(size) + 0.5F);
    const std::uint32_t usual = (size - (size >= 0x7F800000U ? 224U << 23U : 112U << 23U)) >> 13U;
    return (single >> 16U & 0x8000U) | ((size < 113U << 23U ? tiny : usual) & 0x7FFFU);
}

} // namespace reweave
