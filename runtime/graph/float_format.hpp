// How each float type spends its bits. The numbers are columns of the table in dtype.cpp.
#pragma once

#include <reweave/dtype.hpp>

namespace reweave {

struct FloatFormat {
    int exponent_bits = 0;
    /// The bits of the significand, with the one that is not stored.
    int precision = 0;

    /// The gap between 1 and the next number.
    [[nodiscard]] double epsilon() const;
    [[nodiscard]] double largest() const;
    /// The least subnormal.
    [[nodiscard]] double smallest() const;
};

/// Only for a type that `is_float`.
FloatFormat float_format(DType type);

} // namespace reweave
