// What the operators that interpolate share.
#pragma once

#include "ops/arrays.hpp"

namespace reweave::ops {

/// One element that an interpolated value is made of.
struct Tap {
    std::int64_t at;
    double weight;
};

/// Keys' cubic convolution kernel, at a distance below 2.
constexpr double cubic_weight(double distance, double a) {
    if (distance <= 1)
        return ((a + 2) * distance - (a + 3)) * distance * distance + 1;
    return a * (((distance - 5) * distance + 8) * distance - 4);
}

} // namespace reweave::ops
