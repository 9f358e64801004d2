// Calls of functions, and fields. Their types come from the table of built-ins, so a new function
// needs no change here.
#pragma once

#include "compiler/check/expressions.hpp"

namespace reweave::compiler {

/// `name(arguments)`: a built-in, a `fn`, an `extern fn`, or `provable`.
Typed check_function(Scope& scope, const Syntax& call);
/// `f32(0.5)`.
Typed check_constant(Scope& scope, const Syntax& call);
/// `x.rank`, `t.perm`, `ranges[x].max`.
Typed check_field(Scope& scope, const Syntax& field);

} // namespace reweave::compiler
