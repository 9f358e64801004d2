// Conversions between `f32` and the narrow types.
#pragma once

#include "codegen/ir_writer.hpp"

namespace reweave::codegen {

Value from_half(IrWriter& builder, const Value& bits, DType type);
/// Rounds to the nearest, and ties to even.
Value to_half(IrWriter& builder, const Value& single, DType type);
/// To 8 or 16 bits: it saturates, and a NaN is 0.
Value to_narrow_integer(IrWriter& builder, const Value& single, DType type);

/// `count` vectors of packed floats, from word `first` after `start`, as `f32`. Two vectors of `bf16` share their
/// words, the first in the low halves.
Values load_floats(IrWriter& builder, const Value& start, Int first, DType storage, Int lanes, Int count);

} // namespace reweave::codegen
