// Results that are right over the reals, but that the rewritten graph loses to an overflow on the way.
#pragma once

#include "compiler/verify/run.hpp"

namespace reweave::verify {

struct Place {
    std::size_t output, index;
};

/// An element of which the original is sure, and that the rewritten graph makes an infinity, a NaN, or
/// another number by way of one. `a` and `b` are the native runs of the two.
std::optional<Place> find_overflow(const ir::Graph& before, std::span<const Tensor> feeds, const Run& a, const Run& b);

/// Whether the graph's inputs and constants are of a size that models have every day.
bool is_ordinary(const ir::Graph& graph, std::span<const Tensor> feeds);

/// Whether some value of the graph has no element.
bool has_empty_value(const ir::Graph& graph, std::span<const Tensor> feeds);

} // namespace reweave::verify
