// The numbers that go into inputs and constants.
#pragma once

#include "compiler/verify/choices.hpp"

#include <reweave/tensor.hpp>

namespace reweave::verify {

enum class Style : std::uint8_t {
    /// Whole numbers around 0: ties and zeros are common, and arithmetic is exact.
    whole,
    /// Either sign, never 0, and not exact in binary.
    ordinary,
    positive,
    /// Between -1 and 1; for integers, 0 and 1.
    unit,
    tiny,
    large,
    /// Zeros, limits, infinities, NaN, and the rule's own numbers with their neighbours.
    awkward,
    /// The rule's own numbers and their neighbours, however large; all finite.
    mentioned,
    /// Ordinary numbers times one power of two, from anywhere in the type's range.
    scaled,
    /// Finite, and near the type's limits.
    extreme,
    /// In order, so that the largest or the least of a long axis is its last.
    rising,
    falling,
};

struct Palette {
    /// The numbers that the rule mentions.
    std::span<const double> numbers;
    /// Floats stay finite, as a promise over the reals requires; only some styles come near overflow.
    bool real = false;
};

/// The magnitudes, apart from 0, on which a `rounding` rule may not overflow.
struct OrdinaryRange {
    double least, most;
};
OrdinaryRange ordinary_range(DType type);

Tensor random_tensor(DType type, Tensor::Dims shape, Style style, const Palette& palette, Random& random);
/// A constant: fewer styles than for inputs, and often one number throughout.
Tensor random_constant(DType type, Tensor::Dims shape, bool positive, const Palette& palette, Choices& choices);
/// The first element of `source` in every place.
Tensor filled(const Tensor& source, Tensor::Dims shape);

} // namespace reweave::verify
