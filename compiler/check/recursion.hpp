// The checks that make recursive patterns well-founded, and their matching polynomial.
#pragma once

#include "compiler/check/context.hpp"

namespace reweave::compiler {

/// Every cycle of calls passes under an operator, has plain arguments and no `each`, and has a way out.
void check_recursion(Context& context);

} // namespace reweave::compiler
