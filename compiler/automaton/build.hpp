// From the core IR to the matcher automaton.
#pragma once

#include "match/compiled.hpp"

namespace reweave::compiler {

/// Keeps the rules, the reported patterns and what they use. Throws `Error` past the size limit.
matching::Compiled build_automaton(const core::Program& program);

} // namespace reweave::compiler
