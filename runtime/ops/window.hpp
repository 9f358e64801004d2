// The sliding window of a convolution or a pooling: its attributes, and where it reads.
#pragma once

#include "ops/arrays.hpp"

namespace reweave::ops {

struct Window {
    /// Reads and checks `strides`, `dilations`, `pads`, `auto_pad` and `ceil_mode`.
    Window(const Site& site, SymDims kernel_shape);

    /// The spatial sizes of the result, from those of the input.
    [[nodiscard]] SymDims slide(std::span<const Dim> input) const;
    /// The size that the kernel covers on one axis.
    [[nodiscard]] Dim extent(std::size_t axis) const { return (kernel[axis] - 1) * dilations[axis] + 1; }

    /// The pads before and after one axis, automatic ones too, where the input and the result have these sizes.
    [[nodiscard]] std::pair<Dim, Dim> padding_at(std::size_t axis, const Dim& input, const Dim& result) const;
    /// Of a transposed convolution: the size of its result with no padding, and what is cut from each end of that.
    [[nodiscard]] Dim spread(const Site& site, std::size_t axis, const Dim& input) const;
    [[nodiscard]] std::pair<Dim, Dim> cropping(const Site& site, std::size_t axis, const Dim& input,
                                               const Dim& result) const;

    /// Fixes the spatial sizes of the image and of the grid of windows, and with them automatic pads.
    void place(Ints image_sizes, Ints grid_sizes);
    /// Once placed: for each window, the offset in the image that position `tap` of the kernel reads.
    [[nodiscard]] Ints reads(const Ints& tap) const;
    static constexpr std::int64_t in_padding = -1, beyond_padding = -2;

    enum class Padding : std::uint8_t { given, valid, same_upper, same_lower };

    SymDims kernel;
    Ints strides, dilations, pads, image, grid;
    Padding padding;
    bool ceil_mode, is_pool;

  private:
    [[nodiscard]] std::pair<Dim, Dim> shared_out(const Dim& total) const;
};

/// A list attribute of `size` elements, none below `least`, which is also the default.
Ints window_attribute(const Site& site, std::string_view name, std::size_t size, std::int64_t least);

/// All but the batch and the channels.
inline Ints spatial(const Ints& shape) {
    return {shape.begin() + 2, shape.end()};
}

} // namespace reweave::ops
