// Splitting a chain of stages among threads, and into bands that stay in a thread's cache.
//
// A task is a range of the last stage's lines and columns. It works through them a band at a
// time, and each earlier stage computes just the lines that the next one lacks; lines that two
// bands share are kept, so work is repeated only where tasks meet.
#pragma once

#include "fusion/plan.hpp"

namespace reweave::fusion {

struct Split {
    Int line_parts = 1, column_parts = 1;
    /// Lines of the last stage.
    Int band = 1;
    /// Of the slowest task.
    double cycles = 0;
};

/// The lines of a stage's anchor, or 0 if it can be cut anywhere.
Int natural_lines(const Plan& plan, const Stage& stage);
/// The lines of the first operand of a stage's anchor.
Int input_lines(const Plan& plan, const Stage& stage);

Split choose_split(const Plan& plan, const std::vector<Stage>& stages);
/// Sets the group's tasks, and the tiles and buffers of its stages.
void schedule(const Plan& plan, FusionGroup& group);

/// The pixels of a contraction, as equal runs along which its first operand has one stride.
struct Runs {
    /// The first axis within a run.
    std::size_t axis;
    Int length, stride;
    /// For each axis but the last, the step in each operand.
    Dims input_steps, weight_steps;
};
Runs pixel_runs(const Plan& plan, const Stage& stage);

} // namespace reweave::fusion
