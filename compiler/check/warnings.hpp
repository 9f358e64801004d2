// Warnings about rules that are valid, but cannot do what their author meant.
#pragma once

#include "compiler/check/context.hpp"

namespace reweave::compiler {

/// For the main file's own rules: one that an earlier rule always shadows, and one that matches its
/// own result. The program has no errors.
void warn_of_rules(Context& context);

} // namespace reweave::compiler
