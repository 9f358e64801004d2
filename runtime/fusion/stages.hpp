// The first half of planning: which tensors are stored, and which stage computes each of the rest.
//
// Each anchor is a seed, and grows forwards through one-to-one primitives to the furthest that
// post-dominates it. Then each remaining light primitive, last first, joins all the stages that
// read it, unless the scheme forbids it, the repeated work costs more than the memory traffic
// saved, or the registers run out. Stages are of bounded size, so the whole is linear.
#pragma once

#include "fusion/plan.hpp"

namespace reweave::fusion {

/// Fills in `stored` and `layouts`, and makes one group for each stage.
void form_stages(Plan& plan);

} // namespace reweave::fusion
