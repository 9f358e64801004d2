// Splitting a chain of stages among threads, and into bands that stay in a thread's cache.
//
// A task is a range of the last stage's lines and columns. It works through them a band at a
// time, and each earlier stage computes just the lines that the next one lacks. For a 3x3
// convolution after a padding, in bands of four lines:
//
//     pad lines 0..5     conv lines 0..3
//     pad lines 6..9     conv lines 4..7     lines 4 and 5 move to the front of the buffer
//
// So work is repeated only where tasks meet. All of this is arithmetic on a few numbers for each
// stage, and knows no plan: where sizes are open, it is done again whenever they change.
#pragma once

#include "fusion/machine.hpp"
#include "fusion/symbols.hpp"

namespace reweave::fusion {

/// The most stages in a chain, paddings included.
constexpr std::size_t longest_chain = 16;

/// How large a stage is, in sizes or in numbers. A line is a row of one image.
template <class T> struct Extents {
    T lines = 1;
    /// The rows of one image, of the result and of the first operand, and the padding above it.
    T output_rows = 1, input_rows = 1, pad = 0;
    T columns = 1, elements = 0;
    /// The anchor's work, in units that `StageForm` prices; and the rounds in which a recurrence does it.
    T operations = 0, rounds = 1;
    /// Bytes: of the inputs that every column needs, of the others, and of what each line reads of the weights.
    T inputs = 0, sides = 0, weights = 0;
    /// The bytes from one line of the result to the next.
    T line = 0;

    template <class Function> [[nodiscard]] auto map(Function f) const {
        return Extents<decltype(f(lines))>{f(lines),   f(output_rows), f(input_rows), f(pad),
                                           f(columns), f(elements),    f(operations), f(rounds),
                                           f(inputs),  f(sides),       f(weights),    f(line)};
    }
    friend bool operator==(const Extents&, const Extents&) = default;
};

/// What is the same of a stage at every size.
struct StageForm {
    /// Between lines of the result and of the first operand. Lines come in multiples of `granule`.
    Int stride = 1, reach = 1, granule = 1;
    /// The fewest columns worth a task, and what a task's must be a multiple of; 0 if they cannot be split.
    Int column_unit = 0, column_granule = 0;
    /// It reads only its own columns of the stage before.
    bool follows_columns = false;
    bool contraction = false, winograd = false, sparse = false, recurrent = false;
    Int element_bytes = 4, depth_passes = 1;
    /// The lines in each run of a product whose lines are single pixels.
    Int period = 1;
    /// Cycles for each element, for each operation, and for each operation in each part of the columns.
    double element_cycles = 0, operation_cycles = 0, repeated_cycles = 0;

    friend bool operator==(const StageForm&, const StageForm&) = default;
};

struct Load {
    StageForm form;
    Extents<Int> size;
};

struct Split {
    Int line_parts = 1, column_parts = 1;
    /// Lines of the last stage.
    Int band = 1;
    /// Of the slowest task.
    double cycles = 0;
};

/// Element (line, column) of a stage is the unit of its work.
struct Block {
    Int line_begin = 0, line_end = 0, column_begin = 0, column_end = 0;
};

/// One call of a stage's function.
struct Step {
    std::size_t stage = 0;
    Block block;
    /// The first line in the buffers that it reads and writes.
    Int input_base = 0, output_base = 0;
    /// Lines that first move to the front of the output buffer, from `carry_from` lines into it.
    Int carry = 0, carry_from = 0;
};

struct Schedule {
    /// Tasks that run at once, each on one thread. That happens `repeats` times, each for the next `rounds` rounds.
    struct Launch {
        std::size_t first_task = 0, tasks = 0;
        Int repeats = 1, rounds = 1;
    };
    /// The most lines and columns of one call, and the lines that the stage's buffer must hold.
    struct Need {
        Int band = 1, columns = 1, capacity = 0;
    };

    std::vector<Launch> launches;
    /// Task i is the steps from `task_starts[i]` to `task_starts[i + 1]`.
    std::vector<std::size_t> task_starts;
    std::vector<Step> steps;
    std::vector<Need> needs;
    /// Each stage has a launch of its own, and hands on its whole result.
    bool apart = false;
};

/// The first of the stages at the end of the chain that compute only a task's own columns.
std::size_t first_column_stage(std::span<const Load> stages);
Split choose_split(const Machine& machine, std::span<const Load> stages);
/// Replaces `schedule` by that of this split.
void lay_out(std::span<const Load> stages, const Split& split, Schedule& schedule);
/// Replaces it by the best one. A chain is taken apart where that is faster, as it is for one row
/// through two products, or where some of it is empty.
void choose_schedule(const Machine& machine, std::span<const Load> stages, Schedule& schedule);

} // namespace reweave::fusion
