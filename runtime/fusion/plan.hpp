// The plan: which primitives share a kernel, where each tensor lives, and how the work is split.
//
//   stage   one generated function: an optional anchor, its epilogue, and the light primitives
//           that these compute on demand. All that it writes is read only by later stages.
//   group   one kernel: a chain of stages that hand on bands of rows through a thread's cache.
#pragma once

#include "fusion/program.hpp"
#include "fusion/schedule.hpp"

#include <reweave/fusion.hpp>
#include <reweave/numerics.hpp>

namespace reweave::fusion {

struct Options {
    Machine machine;
    Fusion fusion = Fusion::full;
    Numerics numerics = Numerics::rounding;
    /// Other plans may read the same weights, so how they are packed must not depend on this one.
    bool shares_weights = false;
};

/// Where a tensor's elements are, counted in elements from the start of `home`.
struct Layout {
    TensorId home = no_tensor;
    Size offset = 0;
    Sizes strides;
};

/// The accumulators of a contraction or a window: `rows` by `vectors` registers.
struct Tile {
    Int rows = 1, vectors = 1;
    /// Some tiles have one row fewer, so that they fill a run: 128 rows are 4 tiles of 5 and 18 of 6.
    bool varies = false;
};

struct Stage {
    TensorId root = no_tensor, anchor = no_tensor;
    /// From the anchor, which it leaves out, to the root; ascending.
    std::vector<TensorId> epilogue;
    /// All that it computes, and the stored tensors that it reads; both ascending.
    std::vector<TensorId> members, inputs;
    /// The anchor's further results, which it also writes.
    std::vector<TensorId> results;
    /// Each operand that the anchor walks, as a view of a stored tensor.
    std::vector<Layout> operands;
    /// Vector instructions outside the anchor, for each vector of the root.
    double work = 0;
    Size lines = 1;
    Tile tile;
    /// What its weights, or the scales of its codes, are packed as: a narrow type if that holds them exactly.
    DType storage = DType::f32;
    /// Of integer weights: the steps whose products are summed in 16 bits.
    Int group = 1;
    /// A size in its chain is open, so a call may have any lines and columns.
    bool open = false;
    /// Otherwise: the most lines and columns that one call computes.
    Int band = 1, columns = 1;
    /// Of Winograd: the tiles that are transformed together.
    Int batch = 0;
};

struct FusionGroup {
    std::vector<Stage> stages;
    /// Empty if its stages are open.
    Schedule schedule;
    /// The operators, in the graph that was lowered. None for a mere change of layout.
    std::vector<ir::NodeId> nodes;
    /// Those of them whose arithmetic counts here, since it counts only once.
    std::vector<ir::NodeId> counted;
    /// The bytes that it reads of each input, and that it writes, are at most `first` and at most `second`.
    std::vector<std::pair<Size, Size>> traffic;
    /// Why its result goes to memory.
    std::string reason;
    /// A kernel, or a node on the reference engine; not a step that runs bodies or reads sizes.
    bool is_listed = true;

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
    [[nodiscard]] Size extent(TensorId id) const;
    /// Whether the stage multiplies by a constant, to be packed when compiling.
    [[nodiscard]] bool has_weights(const Stage& stage) const;
    /// The constant that those are packed from.
    [[nodiscard]] const Tensor& weights_of(const Stage& stage) const;
    /// How its anchor's weights are coded; null if they are not.
    [[nodiscard]] const Coding* coding_of(const Stage& stage) const;
    /// The packed bytes for one column and one step of the sum.
    [[nodiscard]] Int step_bytes(const Stage& stage) const;
};

Plan make_plan(Program program, const Options& options);

/// How its stages work: "loop > tiled 14x32".
std::string describe(const Plan& plan, const FusionGroup& group);
/// Its operators; a change of layout that the model does not ask for counts as a `Transpose`.
std::vector<std::string> operator_names(const ir::Graph& graph, const FusionGroup& group);

} // namespace reweave::fusion
