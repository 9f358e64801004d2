// Reading and writing models: `.onnx` (external data included), `.onnxtxt` and `.textproto`.
#pragma once

#include "graph/model.hpp"

namespace reweave::io {

/// The model sorted, checked, lifted to the newest operator forms, and with every value's facts
/// inferred. `Constant` nodes become constants. Throws `Error` on anything that is not valid.
ir::Model load(const std::string& path);
ir::Model load_bytes(std::span<const std::byte> bytes);
/// From ONNX's textual syntax.
ir::Model parse_text(std::string_view text);

/// Lowers to the model's opsets and writes the format that the extension names, whole or not at
/// all. The path may be the one that was loaded. Gives the bytes written, external data included.
std::size_t save(const ir::Model& model, const std::string& path);
std::string save_bytes(const ir::Model& model);
std::string print_text(const ir::Model& model);

/// Makes the declared type of each output say `size` wherever it says the dimension `name`.
void declare_size(ir::Graph& graph, std::string_view name, std::int64_t size);

} // namespace reweave::io
