// NumPy's `.npy` format, versions 1 to 3.
#pragma once

#include <reweave/tensor.hpp>

namespace reweave::io {

bool is_npy(std::span<const std::byte> bytes);
/// As do the notes and settings that are saved beside weights.
bool holds_text_or_objects(std::span<const std::byte> bytes);
/// Row-major and little-endian, whatever the file's order. Only booleans, integers and floats.
Tensor read_npy(std::span<const std::byte> bytes);

} // namespace reweave::io
