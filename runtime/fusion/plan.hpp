// The plan: which primitives share a kernel, where each tensor lives, and how the work is split.
//
//   stage   one generated function: an optional anchor, its epilogue, and the light primitives
//           that these compute on demand. It writes one tensor, so stages cannot form a cycle.
//   group   one kernel: a chain of stages that hand on bands of rows through a thread's cache.
#pragma once

#include "fusion/machine.hpp"
#include "fusion/program.hpp"

#include <reweave/fusion.hpp>
#include <reweave/numerics.hpp>

namespace reweave::fusion {

struct Options {
    Machine machine;
    Fusion fusion = Fusion::full;
    Numerics numerics = Numerics::rounding;
};

/// Where a tensor's elements are, counted in elements from the start of `home`.
struct Layout {
    TensorId home = no_tensor;
    Int offset = 0;
    Dims strides;
};

/// Element (line, column) of a stage is the unit of its work; a line is a row of one image.
struct Block {
    Int line_begin = 0, line_end = 0, column_begin = 0, column_end = 0;
};

/// The accumulators of a contraction or a window: `rows` by `vectors` registers.
struct Tile {
    Int rows = 1, vectors = 1;
};

struct Stage {
    TensorId root = no_tensor, anchor = no_tensor;
    /// From the anchor, which it leaves out, to the root; ascending.
    std::vector<TensorId> epilogue;
    /// All that it computes, and the stored tensors that it reads; both ascending.
    std::vector<TensorId> members, inputs;
    /// Of a strided anchor: each operand as a view of a stored tensor.
    std::vector<Layout> operands;
    /// Vector instructions outside the anchor, for each vector of the root.
    double work = 0;
    Int lines = 1;
    Tile tile;
    /// The most lines and columns that one call computes.
    Int band = 1, columns = 1;
    /// Of Winograd: the tiles that are transformed together.
    Int batch = 0;
    /// Of a stage before the last: the lines that its buffer must hold.
    Int capacity = 0;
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

struct FusionGroup {
    std::vector<Stage> stages;
    /// Each task runs on one thread, and needs nothing of the others.
    std::vector<std::vector<Step>> tasks;
    /// The operators, in the graph that was lowered. None for a mere change of layout.
    std::vector<ir::NodeId> nodes;
    double flops = 0, bytes = 0;
    /// Why its result goes to memory.
    std::string reason;

    [[nodiscard]] TensorId root() const { return stages.back().root; }
};

struct Plan {
    Program program;
    Options options;
    /// For each tensor: whether it is in memory (or in a band), and where it would be.
    std::vector<bool> stored;
    std::vector<Layout> layouts;
    /// In the order in which they run.
    std::vector<FusionGroup> groups;

    /// The elements from the first of a stored tensor to the end of its last row.
    [[nodiscard]] Int extent(TensorId id) const;
    /// Whether the stage is a contraction with a constant, to be packed when compiling.
    [[nodiscard]] bool has_weights(const Stage& stage) const;
};

Plan make_plan(Program program, const Options& options);

/// How its stages work: "loop > tiled 14x32".
std::string describe(const Plan& plan, const FusionGroup& group);
/// Its operators; a change of layout that the model does not ask for counts as a `Transpose`.
std::vector<std::string> operator_names(const ir::Graph& graph, const FusionGroup& group);

} // namespace reweave::fusion
