// The code of each scalar function, on any number of lanes.
#pragma once

#include "codegen/ir_writer.hpp"

namespace reweave::codegen {

/// `type` is that of the operands; for `select`, of the last two. No integer divisor may be 0.
Value apply(IrWriter& builder, fusion::Scalar function, DType type, const Values& operands);
Value cast(IrWriter& builder, const Value& value, DType from, DType to);
/// The value that `function` leaves any other unchanged with.
Value neutral(fusion::Scalar function, DType type);
/// All lanes combined into one.
Value reduce_lanes(IrWriter& builder, fusion::Scalar function, DType type, const Value& vector);
/// e to the `x`, for `x` <= 0. What would be subnormal, and so slow, is 0.
Value exp_of_negative(IrWriter& builder, const Value& x);

} // namespace reweave::codegen
