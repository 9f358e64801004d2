// Patterns of the core IR as rule text.
#pragma once

#include "match/core.hpp"

namespace reweave::compiler {

/// The roots of `definition`. `names` has what each of the program's definitions is called.
std::string print_roots(const core::Program& program, const core::Definition& definition,
                        const std::vector<std::string>& names);

} // namespace reweave::compiler
