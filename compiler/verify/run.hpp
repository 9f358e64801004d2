// Runs a graph on the reference engine: as it is, or as a stand-in for arithmetic over the reals.
#pragma once

#include "compiler/verify/choices.hpp"
#include "graph/graph.hpp"

namespace reweave::verify {

struct Run {
    /// Those of 8-bit floats are widened.
    std::vector<Tensor> outputs;
    /// ONNX leaves a step undefined, such as casting NaN to an integer.
    bool undefined = false;
    /// A step made a NaN or an infinity out of finite numbers.
    bool left_domain = false;

    // Only `run_wide` sets these.
    /// Even `f64` overflowed or underflowed.
    bool out_of_range = false;
    /// The largest finite magnitude of any float on the way.
    double magnitude = 0;
};

/// The relative spacing of a float type's numbers; 0 for any other type.
double spacing(DType type);
/// That of the coarsest float type in the graph.
double spacing(const ir::Graph& graph);

// Both throw what the reference engine throws.

Run run_native(const ir::Graph& graph, std::span<const Tensor> feeds);

struct Widening {
    /// A cast to a float type this fine or finer counts as mere rounding; one to a coarser type is made.
    double spacing = 0;
    /// The relative error put into every constant and result that was rounded. Exact arithmetic gets
    /// none, so a tie stays a tie.
    double noise = 0;
    std::uint64_t seed = 0;
    /// The inputs get noise too.
    bool shakes_inputs = false;
};

/// With every float in `f64`.
Run run_wide(const ir::Graph& graph, std::span<const Tensor> feeds, const Widening& widening);

} // namespace reweave::verify
