// `example rule: expression;`, a graph written as an expression over typed inputs.
#pragma once

#include "compiler/check/context.hpp"

namespace reweave::compiler {

void check_example(Context& context, const Symbol& symbol);

} // namespace reweave::compiler
