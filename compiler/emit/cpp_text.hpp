// Users' text as C++ source. Whatever it holds, it stays text.
#pragma once

#include <string>
#include <string_view>

namespace reweave::compiler {

/// A string literal in ASCII.
std::string string_literal(std::string_view text);
/// An expression that initialises a `std::string_view` with the bytes, over many lines.
std::string bytes_literal(std::string_view bytes);
/// Line comments that start with `prefix`; nothing for empty text.
std::string comment(std::string_view text, std::string_view prefix);
/// `name` if that is free as an identifier, otherwise the nearest that is.
std::string identifier(std::string_view name);
/// The same for the global namespace, where the C library has taken many names.
std::string global_identifier(std::string_view name);

} // namespace reweave::compiler
