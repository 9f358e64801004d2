// Widening patterns by `law commutative` and `law associative`.
#pragma once

#include "compiler/check/context.hpp"

namespace reweave::compiler {

/// Applies the laws that `file` declares or imports. Gives false past `limits::widening`.
bool widen(core::Pattern& pattern, Context& context, const File& file);

/// How many operands the sum or product at the top of `pattern` has; 0 if there is none.
std::size_t operand_count(const core::Pattern& pattern);
constexpr bool may_regroup(std::size_t operands) {
    return operands >= 3 && operands <= 6;
}
/// Makes `pattern` the `either` of itself and all its groupings. Gives false past `limits::widening`.
bool regroup(core::Pattern& pattern, Numerics level, Context& context);

} // namespace reweave::compiler
