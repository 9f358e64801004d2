// Reading and writing models: `.onnx` (external data included), `.onnxtxt` and `.textproto`.
#pragma once

#include "graph/model.hpp"

#include <map>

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

/// Throws `Error` if a file that the weights are mapped from has been overwritten since loading.
void require_intact(const ir::Model& model);

/// An entry of the node's `metadata_props`; empty if there is none.
std::string node_metadata(const ir::Node& node, std::string_view key);

using NamedSizes = std::map<std::string, std::int64_t, std::less<>>;
/// Makes the declared type of each output say the size wherever it says one of these names.
void declare_sizes(ir::Graph& graph, const NamedSizes& sizes);
/// A value's declaration for another model, in which the names of dimensions mean something else.
ir::Extra without_size_names(const ir::Extra& declared);
/// The declaration of the transposed value.
ir::Extra with_axes_moved(const ir::Extra& declared, const ir::Ints& permutation);

} // namespace reweave::io
