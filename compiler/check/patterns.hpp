// Checking the patterns of a declaration, and lowering them to the core IR.
#pragma once

#include "compiler/check/scope.hpp"

namespace reweave::compiler {

/// Fills `scope.definition.roots` and closes the patterns. Gives the element types that each root may have.
std::vector<TypeSet> check_roots(Scope& scope, const std::vector<Syntax>& roots);

/// `region(p)`, perhaps after `r @`.
bool is_region(const Syntax& syntax);
/// The tuple in `(a, b) @ p` and `v @ (a, b) @ p`; null if there is none.
const Syntax* bound_outputs(const Syntax& syntax);
/// `x` or `each xs`.
bool is_name(const Syntax& syntax);
/// The variables that stand for the very value that `syntax` matches: `v` in `v: const @ p`.
std::vector<const Syntax*> subjects_of(const Syntax& syntax);
/// Whether `syntax` is marked with `?`, as `b?`, `b?: const` and `b? @ p` are.
bool is_optional(const Syntax& syntax);

} // namespace reweave::compiler
