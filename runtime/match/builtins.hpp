// The built-ins of the rule language, in two groups. Each throws `Refusal` where it has no answer.
#pragma once

#include "match/site.hpp"

namespace reweave::matching {

/// Arithmetic, comparisons and lists.
Term apply_to_data(core::Fn fn, std::span<const Term> operands);
/// All built-ins: those that look at the graph, or add to it, and the rest through `apply_to_data`.
Term apply_builtin(Site& site, core::Fn fn, std::span<const Term> operands);

/// No list grows past this, so no expression can exhaust memory.
constexpr std::int64_t max_list = 1 << 20;

} // namespace reweave::matching
