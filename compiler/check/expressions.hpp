// Checking guards and replacements, and lowering them to the core IR.
#pragma once

#include "compiler/check/scope.hpp"

namespace reweave::compiler {

struct Typed {
    core::Expression expression;
    StaticType type;
};

Typed check_expression(Scope& scope, const Syntax& syntax);
/// The same, but `_` may stand for an absent input.
Typed check_or_absent(Scope& scope, const Syntax& syntax);
/// Reports that `what` ("a guard") is not of the type `expected`.
Typed check_as(Scope& scope, const Syntax& syntax, core::Type expected, const std::string& what);
/// Appends the steps to `scope.definition`.
void check_clauses(Scope& scope, const std::vector<Clause>& clauses);

Typed literal_expression(const core::Term& literal);
Typed builtin_expression(core::Fn fn, std::vector<Typed> operands, StaticType type);
/// The way from a tensor to its numbers, if `actual` is a tensor.
std::string tensor_hint(const StaticType& actual);

} // namespace reweave::compiler
