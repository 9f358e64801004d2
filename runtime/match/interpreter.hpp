// Runs the core IR directly. `compile --emit cpp` writes the same steps out as C++.
#pragma once

#include "match/compiled.hpp"

namespace reweave::matching {

detail::Rows match_pattern(detail::Matcher& matcher, const core::Pattern& pattern, detail::ValueIndex value);
/// Whether a node pattern's inputs can be matched one by one, with none optional or repeated.
bool has_plain_inputs(const core::Pattern& pattern);

// These throw `Refusal` where the rule does not apply.
Term evaluate(const core::Expression& expression, Scope& scope);
/// Runs a `let`, or tells whether a `where` holds.
bool run_step(const core::Step& step, Scope& scope);
/// The results of a rule, through its generated code if it has any.
std::vector<detail::Part> run_results(const Compiled& rules, std::size_t rule, Scope& scope);

} // namespace reweave::matching
