// Constant operands of products, laid out in the order in which the kernels read them.
#pragma once

#include "fusion/plan.hpp"

namespace reweave::codegen {

/// [matrix][panel][depth][column in the panel], the last panel filled up with zeros. Winograd has
/// a matrix for each point.
struct Packing {
    fusion::Int matrices = 1, panels = 1, depth = 1, panel = 1;
    /// For each axis of the operand but the columns.
    fusion::Dims strides;

    [[nodiscard]] fusion::Int panel_size() const { return depth * panel; }
    [[nodiscard]] fusion::Int size() const { return matrices * panels * panel_size(); }
};

/// Of a contraction that `has_weights`.
Packing packing_of(const fusion::Plan& plan, const fusion::Stage& stage);
/// Equal for two stages that pack the same constant to the same result.
fusion::Dims packing_key(const fusion::Plan& plan, const fusion::Stage& stage);
/// Writes panel number `panel` of each matrix into `packed`, which starts as zeros.
void pack(const fusion::Plan& plan, const fusion::Stage& stage, fusion::Int panel, float* packed);

} // namespace reweave::codegen
