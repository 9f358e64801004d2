// Constant operands of products, laid out in the order in which the kernels read them.
#pragma once

#include "fusion/plan.hpp"

namespace reweave::codegen {

/// [matrix][panel][depth][column in the panel], the last panel filled up with zeros. Winograd has
/// a matrix for each point. Sizes are in words of four bytes, of which a narrow column has a part.
struct Packing {
    /// `panel` counts columns, and `row` the words that they take.
    fusion::Int matrices = 1, panels = 1, depth = 1, panel = 1, row = 1;

    // The operand, as a view of its constant. An axis that is broadcast has the size 1.
    fusion::Dims shape, source_strides;
    fusion::Int offset = 0;
    /// The leading axes, which choose a matrix.
    std::size_t matrix_axes = 0;
    /// The constant's type, and what floats are packed as in vectors of so many lanes.
    DType source = DType::f32, storage = DType::f32;
    fusion::Int lanes = 1;
    /// Winograd's tile, and the kernel of any convolution.
    fusion::Dims tile, kernel;
    /// Of codes. A step of their depth is the headers of a block, and then its words.
    std::optional<fusion::Coding> coding;
    fusion::Dot dot = fusion::Dot::plain;
    fusion::Int group = 1;

    /// Whether codes are packed less their zero, as signed numbers.
    [[nodiscard]] bool is_centred() const;
    [[nodiscard]] fusion::Int panel_size() const { return depth * row; }
    [[nodiscard]] fusion::Int size() const { return matrices * panels * panel_size(); }
    /// For each axis but the columns of the operand, which has this rank.
    [[nodiscard]] fusion::Dims strides(std::size_t rank) const;
    /// Whether it holds all of a constant of this size, so that `unpack` can give that back.
    [[nodiscard]] bool is_whole(std::size_t bytes) const;

    friend bool operator==(const Packing&, const Packing&) = default;
};

/// Of a stage that `has_weights`.
Packing packing_of(const fusion::Plan& plan, const fusion::Stage& stage);

/// What integer weights leave over, for each panel of each matrix: a step's place on each axis of the sum, then its
/// words.
using Remainders = std::vector<std::vector<std::uint32_t>>;

/// Writes panel number `panel` of each matrix into `packed`, which starts as zeros.
void pack(const Packing& packing, fusion::Int panel, const std::byte* source, float* packed, Remainders& remainders);
/// As the kernels read them: where each panel's entries start, and the last one's end, and then the entries.
std::vector<std::uint32_t> table_of(const Remainders& remainders);
/// The reverse of both, for a packing that `is_whole`.
void unpack(const Packing& packing, fusion::Int panel, const float* packed, std::span<const std::uint32_t> table,
            std::byte* source);

/// Where code number `index` lies in its word. Of 4 bits, the first four are the low halves of the bytes.
constexpr fusion::Int code_shift(fusion::Int index, fusion::Int bits) {
    return index % 4 * 8 + (bits == 4 ? index / 4 * 4 : 0);
}

} // namespace reweave::codegen
