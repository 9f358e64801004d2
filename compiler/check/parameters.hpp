// What the parameters of named patterns stand for. Calls need this before any body is checked,
// because patterns may be declared in any order and call each other.
#pragma once

#include "compiler/check/context.hpp"

namespace reweave::compiler {

/// Fills `context.parameter_types` for `patterns`, which are in the order of their definitions. A
/// parameter has the type of its first use as a value, attribute or dimension, or else that of a
/// parameter to which it is passed. Linear in the patterns.
void infer_parameter_types(Context& context, const std::vector<Symbol>& patterns);

} // namespace reweave::compiler
