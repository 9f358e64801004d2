// How narrow the weights of each product can be held with no change to its results.
#pragma once

#include "fusion/plan.hpp"

namespace reweave::fusion {

/// Sets `storage` and `group` in a plan whose groups are single stages.
void choose_storage(Plan& plan);

/// " bf16", " int8"; empty for `f32`.
std::string describe_storage(const Plan& plan, const Stage& stage);

} // namespace reweave::fusion
