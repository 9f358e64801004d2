// Vector code for the elementary functions of `f32` that need more than single precision on the way.
//
// The logarithm and the power are computed in `f64` and rounded once, so an exact result, such as
// 2 to the 3, comes out exact. Sines and arctangents are within 3e-7 of the true value, relatively.
#pragma once

#include "codegen/ir_writer.hpp"

namespace reweave::codegen {

/// The lowest power comes first.
Value polynomial(IrWriter& builder, const Value& x, std::initializer_list<double> coefficients);

Value log_f32(IrWriter& builder, const Value& x);
Value pow_f32(IrWriter& builder, const Value& x, const Value& y);
/// The cosine, if `shifted`.
Value sin_f32(IrWriter& builder, const Value& x, bool shifted);
Value atan_f32(IrWriter& builder, const Value& x);

} // namespace reweave::codegen
