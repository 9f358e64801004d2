// The second pass: the bodies of declarations, into `context.program`.
#pragma once

#include "compiler/check/context.hpp"

namespace reweave::compiler {

void check_declarations(Context& context, const std::vector<Symbol>& symbols, const File& main);

} // namespace reweave::compiler
