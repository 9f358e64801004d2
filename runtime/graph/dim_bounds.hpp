// What shape inference needs of symbolic integers beyond their arithmetic.
#pragma once

#include "graph/dim.hpp"

namespace reweave::ir {

/// Inclusive; an end that is not bounded is infinite.
struct DimBounds {
    double low, high;
};

DimBounds bounds(const Dim& dim);

/// Whether `a <= b` for every value of the symbols.
bool is_at_most(const Dim& a, const Dim& b);

/// The size that two sizes broadcast to, wherever they do. It is not their maximum: 0 and 1 give 0.
/// Nothing if they provably do not broadcast.
std::optional<Dim> broadcast(const Dim& a, const Dim& b);

/// Whether `b` is provably 0 whenever `a` is.
bool zero_implies_zero(const Dim& a, const Dim& b);

/// An integer of which nothing is known, not even its sign. Equal keys give equal ones.
Dim arbitrary(std::uint64_t key);
bool is_arbitrary(const Dim& dim);
/// Whether `dim` depends on anything but numbers and named symbols.
bool has_unknown(const Dim& dim);

/// The largest magnitude among the coefficients and the constant term.
double largest_coefficient(const Dim& dim);

/// The number that `dim` is when every symbol and unknown is `size`.
double estimate(const Dim& dim, double size);

} // namespace reweave::ir
