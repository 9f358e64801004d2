// The answers about one file, in the protocol's JSON. Its positions count lines from 0, and columns in UTF-16 units.
#pragma once

#include "tools/driver/json.hpp"
#include "tools/lsp/faults.hpp"

namespace reweave::lsp {

using driver::Json;

constexpr const char* verify_command = "reweave.verify";

/// A position past the end of its line, or of the file, counts as that end.
std::size_t offset_of(const compiler::Source& source, const Json& position);
Json range_of(Span span);
Json location_of(Workspace& workspace, Span span);
Json edit_of(Span span, std::string_view text);

Json capabilities();
Json diagnostic_of(Workspace& workspace, const Fault& fault);
Json hover_at(const Mentions& mentions, std::size_t offset);
Json completions_at(const Mentions& mentions, std::size_t offset);
Json signature_help_at(const Mentions& mentions, std::size_t offset);
/// The quick fixes of the faults on the lines of `range`, and the verification of the rule that it begins in.
Json actions_in(Workspace& workspace, const std::string& uri, Snapshot& snapshot, const Json& range);
Json outline_of(const Mentions& mentions);
Json semantic_tokens_of(const Mentions& mentions);

} // namespace reweave::lsp
