// The cost model, in cycles of one core: arithmetic, bytes at each level of the cache, and the
// choices of algorithm and tile that follow from them.
#pragma once

#include "fusion/plan.hpp"

namespace reweave::fusion {

/// Starting and ending a kernel on all threads, and on one.
constexpr double launch_cycles = 4000, lone_launch_cycles = 500;

/// Vector instructions for one vector of a light primitive.
double work(const Primitive& primitive);
/// Running `instructions` on each of `elements`.
double arithmetic_cycles(const Machine& machine, double elements, double instructions);
/// Reading or writing `bytes` of a working set of `resident` bytes.
double traffic_cycles(const Machine& machine, double bytes, double resident);
/// Arithmetic overlapped with reading weights from memory.
double streaming_cycles(double arithmetic, double weight_bytes);

/// The work of a stage's anchor, and what `form` makes of it and of the stage's elements.
Size operations(const Plan& plan, const Stage& stage);
void set_prices(const Plan& plan, const Stage& stage, StageForm& form);
/// The bytes of a product's second operand that each of its lines reads.
Size weight_bytes(const Plan& plan, const Stage& stage);

/// One thread's share of a chain of stages.
class TaskCost {
  public:
    TaskCost(const Machine& machine, std::span<const Load> stages);

    /// Of `lines` lines of the last stage, in bands of `band`, on `share` of the columns. If
    /// `has_halo`, other tasks have the lines around these.
    [[nodiscard]] double cycles(Int lines, Int band, double share, bool has_halo) const;

  private:
    /// For each line: cycles that a split of the columns shares out and that it repeats, bytes, and pixels.
    struct Line {
        double shared, repeated, inputs, sides, output, pixels;
    };

    [[nodiscard]] double recurrence_cycles(Int lines, double share) const;

    const Machine& machine_;
    std::span<const Load> stages_;
    std::size_t first_column_;
    std::array<Line, longest_chain> lines_;
};

/// Into how many equal passes a direct contraction cuts the outermost axis of its sum, so that
/// what one pass reads stays in the cache.
Int depth_passes(const Plan& plan, const Stage& stage);

/// The products for each tile.
Int winograd_points(const Window& window);
/// The Winograd tile that is cheapest for `channels` to `output`; empty if the direct form is.
Dims choose_winograd(const Machine& machine, const Window& window, Int channels, const Dims& output);
/// How many of `tiles` to transform at once.
Int winograd_batch(const Machine& machine, Int tiles, Int points, Int channels, Int columns);

/// Up to this many rows, a product is bound by reading its weights.
constexpr Int few_sparse_rows = 3;

/// A product that leaves out zeros takes one row at a time through so many vectors of columns, and through a part
/// of its channels whose weights stay in the nearest cache.
struct SparseTile {
    Int vectors = 1, channels = 8;
    /// The tiles side by side in a panel. Memory leaves out a row of weights only if that is long.
    Int spread = 1;
};
SparseTile choose_sparse_tile(const Machine& machine, Int rows, Int channels, Int columns);
SparseTile sparse_tile(const Plan& plan, const Stage& stage);
bool gains_by_zeros(const Machine& machine, double density, Int rows, Int taps, Int channels, Int columns);

/// Runs of consecutive rows, by `depth` by `columns`, the columns shared among `parts` threads.
struct Product {
    Dims runs;
    Int depth = 1, columns = 1, parts = 1;
    /// Every tile is whole, even where that reaches beyond a run or the columns.
    bool padded = false;
    /// The vectors must come in pairs; unless 0, there must be this many.
    bool pairs = false;
    Int vectors = 0;
    /// Registers beside the sums and the weights: for the broadcast, a product before it is added, and constants.
    Int spare = 1;
    /// Registers for each sum: 2 beside a partial one.
    Int each = 1;
};
Tile choose_tile(const Machine& machine, const Product& product);

} // namespace reweave::fusion
