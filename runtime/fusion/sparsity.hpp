// Finds the products that gain by leaving out the zeros of their first operand, which a rectifier has made.
#pragma once

#include "fusion/plan.hpp"

namespace reweave::fusion {

/// Sets the `density` of each.
void mark_sparse(Program& program, const Machine& machine);

} // namespace reweave::fusion
