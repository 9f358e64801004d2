// Building and inspecting patterns of the core IR. Each walk is linear in the pattern, whose depth
// the parser has bounded.
#pragma once

#include "match/core.hpp"

#include <set>

namespace reweave::compiler {

core::Pattern variable_pattern(core::Slot slot, std::string text);
/// A `both` or an `either` of `parts`, with those of the same kind spliced in.
core::Pattern combine(core::Pattern::Kind kind, std::vector<core::Pattern> parts, std::string text);

std::set<core::Slot> slots_of(const core::Pattern& pattern);
/// The variables that each alternative binds; with `present`, supposing that no optional input is left
/// out. Under `...` one input binding a variable is enough, which the matcher checks.
std::set<core::Slot> bound_by(const core::Pattern& pattern, bool present);
/// The operators that can have made the value of `slot`; nothing if the pattern does not tell.
std::optional<core::OpSet> makers_of(const core::Pattern& pattern, core::Slot slot);

} // namespace reweave::compiler
