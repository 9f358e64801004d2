// The two text formats, as translations of the wire format.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace reweave::io {

enum class Format : std::uint8_t { binary, onnx_text, protobuf_text };

/// By the extension.
Format format_of(std::string_view path);

/// Throws `Error` with the place of a syntax error.
std::string text_to_wire(std::string_view text, Format format);
/// Throws `Error` unless the text reads back as the same model. ONNX's syntax has no place for
/// the doc strings and metadata inside a graph, and leaves them out.
std::string wire_to_text(const std::string& wire, Format format);

} // namespace reweave::io
