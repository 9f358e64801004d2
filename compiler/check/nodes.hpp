// The nodes that a replacement makes, checked against their schemas.
#pragma once

#include "compiler/check/expressions.hpp"
#include "compiler/check/operators.hpp"

namespace reweave::compiler {

/// `Op(arguments)`, or `r.op(arguments)`.
Typed check_node(Scope& scope, const Syntax& call);
/// The type of `a + b` or `-a` where an operand is a tensor.
StaticType check_tensor_arithmetic(Scope& scope, const Syntax& syntax, const std::vector<Typed>& operands);
/// The operators that can have made the tensor `syntax`; `Any` if that is not known.
Operators makers(const Scope& scope, const Syntax& syntax);

} // namespace reweave::compiler
