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
};

struct Palette {
    /// The numbers that the rule mentions.
    std::span<const double> numbers;
    /// Floats stay finite and far from overflow, as a promise over the reals requires.
    bool real = false;
};

Tensor random_tensor(DType type, Tensor::Dims shape, Style style, const Palette& palette, Random& random);
/// A constant: fewer styles than for inputs, and often one number throughout.
Tensor random_constant(DType type, Tensor::Dims shape, bool positive, const Palette& palette, Choices& choices);
/// The first element of `source` in every place.
Tensor filled(const Tensor& source, Tensor::Dims shape);

} // namespace reweave::verify
