// The declarations that have a body and no pattern: `op`, `extern op` and `fn`.
#pragma once

#include "compiler/check/context.hpp"

namespace reweave::compiler {

void check_op(Context& context, const Symbol& symbol);
void check_fn(Context& context, const Symbol& symbol);
/// A `fn` may recurse, but not by way of an operator.
void check_op_cycles(Context& context, const std::vector<Symbol>& symbols);

/// Drops the shipped `extern op`s and `fn`s that nothing else uses, and those that a user's file has replaced.
/// After this, no symbol of those kinds indexes the program.
void drop_unused_shipped(Context& context, const Unit& unit);

} // namespace reweave::compiler
