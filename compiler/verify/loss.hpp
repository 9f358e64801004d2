// How far a `lossy` rule moves its results.
#pragma once

#include "graph/graph.hpp"

namespace reweave::verify {

struct Loss {
    /// The largest difference, over the largest magnitude in either result. Only finite elements count.
    double error = 0;
    /// The mean difference, over the mean difference that other inputs make to the original: near 0 for an
    /// approximation, and about 1 or more for an unrelated result. Nothing if the inputs made none.
    std::optional<double> distance = {};

    [[nodiscard]] bool is_unrelated() const { return distance > 0.5; }
};

/// `before` and `after` are the results of both graphs. `other_feeds` are drawn like their inputs.
Loss measure_loss(const ir::Graph& original, std::span<const Tensor> before, std::span<const Tensor> after,
                  std::span<const Tensor> other_feeds);

} // namespace reweave::verify
