// The cost model, in cycles of one core: arithmetic, bytes at each level of the cache, and the
// choices of algorithm and tile that follow from them.
#pragma once

#include "fusion/plan.hpp"

namespace reweave::fusion {

/// Starting and ending a kernel on all threads.
constexpr double launch_cycles = 4000;

/// Vector instructions for one vector of a light primitive.
double work(const Primitive& primitive);
/// Running `instructions` on each of `elements`.
double arithmetic_cycles(const Machine& machine, double elements, double instructions);
/// Reading or writing `bytes` of a working set of `resident` bytes.
double traffic_cycles(const Machine& machine, double bytes, double resident);
/// Arithmetic overlapped with reading weights from memory.
double streaming_cycles(double arithmetic, double weight_bytes);

/// The operations that the primitive's definition asks for, whatever the algorithm.
double flops(const Program& program, TensorId id);
/// One stage's arithmetic on the whole of its tensor: what a split of its columns shares out, and
/// what each part repeats.
struct StageCycles {
    double shared = 0, repeated = 0;
};
StageCycles stage_cycles(const Plan& plan, const Stage& stage);
/// The bytes of a contraction's second operand that each of its lines reads.
double weight_bytes(const Plan& plan, const Stage& stage);

/// Into how many equal passes a direct contraction cuts the outermost axis of its sum, so that
/// what one pass reads stays in the cache.
Int depth_passes(const Plan& plan, const Stage& stage);

/// The Winograd tile that is cheapest for `channels` to `output`; empty if the direct form is.
Dims choose_winograd(const Machine& machine, const Window& window, Int channels, const Dims& output);
/// How many of `tiles` to transform at once.
Int winograd_batch(const Machine& machine, Int tiles, Int points, Int channels, Int columns);

/// Runs of consecutive rows, by `depth` by `columns`, the columns shared among `parts` threads.
struct Product {
    Dims runs;
    Int depth = 1, columns = 1, parts = 1;
    /// Every tile is whole, even where that reaches beyond a run or the columns.
    bool padded = false;
};
Tile choose_tile(const Machine& machine, const Product& product);

} // namespace reweave::fusion
