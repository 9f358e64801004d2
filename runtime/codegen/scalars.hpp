// The code of each scalar function, on any number of lanes.
#pragma once

#include "codegen/builder.hpp"

namespace reweave::codegen {

/// `type` is that of the operands; for `select`, of the last two. No integer divisor may be 0.
Value apply(Builder& builder, fusion::Scalar function, DType type, const Values& operands);
Value cast(Builder& builder, const Value& value, DType from, DType to);
/// The value that `function` leaves any other unchanged with.
Value neutral(fusion::Scalar function, DType type);
/// All lanes combined into one.
Value reduce_lanes(Builder& builder, fusion::Scalar function, DType type, const Value& vector);
/// e to the `x`, for `x` <= 0. What would be subnormal, and so slow, is 0.
Value exp_of_negative(Builder& builder, const Value& x);

} // namespace reweave::codegen
