// The matrices of Winograd's F(m, r), which gives m outputs of an r-tap filter from m + r - 1 products:
//
//     y = output * ((filter * g) . (input * d))
#pragma once

#include <cstdint>
#include <vector>

namespace reweave::codegen {

struct ToomCook {
    using Matrix = std::vector<std::vector<double>>;
    Matrix input, filter, output;
};

/// For at most 8 products.
ToomCook toom_cook(std::int64_t outputs, std::int64_t taps);

} // namespace reweave::codegen
