// Whether one pattern matches everything that another does. The answer is yes only where that is
// certain, because warnings rest on it.
#pragma once

#include "match/core.hpp"

namespace reweave::compiler {

/// Each step takes one from `budget`; when that is spent the answer is no.
bool covers(const core::Pattern& general, const core::Pattern& specific, std::size_t& budget);

/// A bit for each operator and literal that every match has, by its depth. A pattern is hardly ever found to cover
/// one that lacks some of its bits, so this spares most calls of `covers`.
std::uint64_t fingerprint(const core::Pattern& pattern, std::uint64_t depth = 0);

} // namespace reweave::compiler
