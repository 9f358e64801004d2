// Files of named tensors: `.safetensors`, and NumPy's `.npz`.
#pragma once

#include <reweave/tensor.hpp>

#include <map>

namespace reweave::io {

using NamedTensors = std::map<std::string, Tensor>;

// Both throw an `Error` that names the file and the fault.
/// The tensors are copies, so the file may change afterwards.
NamedTensors load_safetensors(const std::string& path);
/// Stored or deflated, as `savez` and `savez_compressed` write it. Arrays of text or of objects are left out.
NamedTensors load_npz(const std::string& path);

} // namespace reweave::io
