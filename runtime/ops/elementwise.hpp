// What the families of elementwise operators share.
#pragma once

#include "ops/arrays.hpp"

namespace reweave::ops {

constexpr Traits elementwise{.mapping = Mapping::one_to_one, .elementwise = true};
constexpr Traits unary{.mapping = Mapping::one_to_one, .elementwise = true, .unary = true};

/// One symbolic element of the result from one of each input; nothing if it cannot be told.
using SymbolicFormula = std::optional<Dim> (*)(const Site&, std::span<const Dim>);

/// A `Definition::elements` that applies `formula` after broadcasting.
std::function<std::optional<SymDims>(const Site&)> symbolically(SymbolicFormula formula);

/// `a < b` for the bits of two integers of this type.
constexpr bool integer_less(std::int64_t a, std::int64_t b, DType type) {
    return type == DType::u64 ? static_cast<std::uint64_t>(a) < static_cast<std::uint64_t>(b) : a < b;
}

// Arithmetic that wraps.
constexpr std::int64_t wrapping_add(std::int64_t a, std::int64_t b) {
    return static_cast<std::int64_t>(static_cast<std::uint64_t>(a) + static_cast<std::uint64_t>(b));
}
constexpr std::int64_t wrapping_mul(std::int64_t a, std::int64_t b) {
    return static_cast<std::int64_t>(static_cast<std::uint64_t>(a) * static_cast<std::uint64_t>(b));
}
constexpr std::int64_t wrapping_abs(std::int64_t a, DType type) {
    return integer_less(a, 0, type) ? wrapping_mul(a, -1) : a;
}

// Each gives NaN if either operand is one.
constexpr double nan_max(double a, double b) {
    return a < b || b != b ? b : a;
}
constexpr double nan_min(double a, double b) {
    return b < a || b != b ? b : a;
}

} // namespace reweave::ops
