// `example` and `test`: graphs written as expressions over typed inputs.
#pragma once

#include "compiler/check/context.hpp"

namespace reweave::compiler {

void check_example(Context& context, const Symbol& symbol);
/// Only the tests of the file itself, which are `own`, are kept.
void check_test(Context& context, const Symbol& symbol, bool own);

} // namespace reweave::compiler
