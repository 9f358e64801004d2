// From a plan's stages to the numbers that they are scheduled by, and to their register tiles.
#pragma once

#include "fusion/plan.hpp"

namespace reweave::fusion {

/// The lines of a stage's anchor; nothing if its work can be cut anywhere.
std::optional<Size> natural_lines(const Plan& plan, const Stage& stage);
/// The lines of the first operand of a stage's anchor.
Size input_lines(const Plan& plan, const Stage& stage);

/// Of stage `index` of a chain.
StageForm form_of(const Plan& plan, std::span<const Stage> stages, std::size_t index);
Extents<Size> extents_of(const Plan& plan, std::span<const Stage> stages, std::size_t index);
/// Both for each stage, at the typical sizes.
std::vector<Load> typical_loads(const Plan& plan, std::span<const Stage> stages);

/// Sets the tiles of the group's stages and, unless a size is open, its schedule.
void choose_tiles(const Plan& plan, FusionGroup& group);

/// The pixels of a contraction, as equal runs along which its first operand has one stride.
struct Runs {
    /// The first axis within a run.
    std::size_t axis;
    Size length, stride;
    /// For each axis but the last, the step in each operand.
    Sizes input_steps, weight_steps;
};
Runs pixel_runs(const Plan& plan, const Stage& stage);

} // namespace reweave::fusion
