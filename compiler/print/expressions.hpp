// Expressions of the core IR as rule text.
#pragma once

#include "match/core.hpp"

#include <functional>

namespace reweave::compiler {

/// `variable` gives the text for a slot.
/// What rules call the operator.
const std::string& op_name(const core::Program& program, ir::Op op);

std::string print_expression(const core::Program& program, const core::Expression& expression,
                             const std::function<std::string(core::Slot)>& variable);

} // namespace reweave::compiler
