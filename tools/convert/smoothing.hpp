// Moving the outliers of an activation into the weights that read it.
//
// A few channels of a transformer's activations are far larger than the rest, and one step for all leaves the rest few
// levels. `x w` equals `(x / s) (s w)` for a scale `s` on each channel, and weights have a step for each output. As in
// SmoothQuant, `s = reach(x)^a / reach(w)^(1 - a)`. Here `a` is chosen for each value, by the rounding error that it
// predicts in the layers' results.
#pragma once

#include "graph/graph.hpp"
#include "tools/convert/histogram.hpp"

namespace reweave::converting {

struct Channel {
    Extent extent;
    double squares = 0, count = 0;
};

/// Adds the elements of an `f32` tensor to its channels. A negative axis counts from the end.
void add_channels(std::vector<Channel>& channels, const Tensor& tensor, int axis);

/// The axis of the first operand that a dense layer with constant weights sums over; nothing for another node.
std::optional<int> summed_axis(const ir::Graph& graph, const ir::Node& node);

/// Whether one step for all channels of a convolution's operand would drown a small one that weighs much in the result.
bool drowns_a_channel(const ir::Graph& graph, const ir::Node& convolution, std::span<const Channel> channels,
                      bool symmetric);

struct Smoothing {
    std::vector<float> scales;
    /// The predicted squared error, as a share of that without the scales.
    double error = 1;
};

/// For the value that all of `layers` read. `levels` is the largest quantised weight.
Smoothing choose_smoothing(const ir::Graph& graph, std::span<const ir::NodeId> layers,
                           std::span<const Channel> channels, bool symmetric, int levels);

} // namespace reweave::converting
