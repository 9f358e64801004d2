// Conversions of the 16-bit floats, rounding to nearest even.
#pragma once

#include <cstdint>

namespace reweave {

float f16_to_float(std::uint16_t bits);
float bf16_to_float(std::uint16_t bits);
std::uint16_t to_f16(double value);
std::uint16_t to_bf16(double value);

} // namespace reweave
