// The `.rwa` file: a compiled rule set. docs/cpp.md gives the layout of its header.
#pragma once

#include "match/compiled.hpp"

namespace reweave::matching {

/// The same rules give the same bytes.
std::string write_archive(const Compiled& rules);
/// Whether `bytes` start like an archive.
bool is_archive(std::string_view bytes);
/// Throws `Error`, naming `origin`, on a damaged archive or one of a newer format.
Compiled read_archive(std::string_view bytes, std::string_view origin);

/// Throws `Error` unless every index and count in the rule set is in range.
void validate(const Compiled& rules);

} // namespace reweave::matching
