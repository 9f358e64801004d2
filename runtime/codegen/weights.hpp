// Constant operands of products, laid out in the order in which the kernels read them.
#pragma once

#include "fusion/plan.hpp"

namespace reweave::codegen {

/// [matrix][panel][depth][column in the panel], the last panel filled up with zeros. Winograd has
/// a matrix for each point. Sizes are in words of four bytes, of which a narrow column has half.
struct Packing {
    /// `panel` counts columns, and `row` the words that they take.
    fusion::Int matrices = 1, panels = 1, depth = 1, panel = 1, row = 1;

    // The operand, as a view of its constant. An axis that is broadcast has the size 1.
    fusion::Dims shape, source_strides;
    fusion::Int offset = 0;
    /// The leading axes, which choose a matrix.
    std::size_t matrix_axes = 0;
    /// The lanes of each of the two vectors that share a word; 0 unless it is narrow.
    fusion::Int narrow_lanes = 0;
    /// Of Winograd.
    fusion::Dims tile, kernel;

    [[nodiscard]] fusion::Int panel_size() const { return depth * row; }
    [[nodiscard]] fusion::Int size() const { return matrices * panels * panel_size(); }
    /// For each axis but the columns of the operand, which has this rank.
    [[nodiscard]] fusion::Dims strides(std::size_t rank) const;
    /// Whether it holds each element of a constant of this size, so that `unpack` can give that back.
    [[nodiscard]] bool is_whole(std::size_t elements) const;

    friend bool operator==(const Packing&, const Packing&) = default;
};

/// Of a stage that `has_weights`.
Packing packing_of(const fusion::Plan& plan, const fusion::Stage& stage);
/// Writes panel number `panel` of each matrix into `packed`, which starts as zeros.
void pack(const Packing& packing, fusion::Int panel, const float* source, float* packed);
/// The reverse, for a packing that `is_whole`.
void unpack(const Packing& packing, fusion::Int panel, const float* packed, float* source);

} // namespace reweave::codegen
