// Tensors of 8-bit integers. Kernels hold them unsigned: a signed one is a formula over the same plus 128, which
// its readers look through.
#pragma once

#include "fusion/lowering.hpp"
#include "fusion/term.hpp"

namespace reweave::fusion {

constexpr bool is_byte(DType type) {
    return type == DType::i8 || type == DType::u8;
}

/// As `u8`, with 128 added if it is signed.
TensorId as_unsigned(Program& program, TensorId bytes);
/// The reverse, to this type.
TensorId from_unsigned(Program& program, TensorId bytes, DType type);
/// The zero point that is input `input` of data of this type, made unsigned likewise. It is a scalar if it has one
/// element; nothing if that is 0.
std::optional<Term> unsigned_zero(Lowering& in, std::size_t input, DType type);

/// Of constant weights at input 1, whose zero points are input 3, as this view; null if the kernels cannot take them.
std::shared_ptr<Coding> integer_coding(const Lowering& in, Dims shape, Dims strides);
/// Takes from the `sums` of a coded contraction what the `zero` of its first operand has added.
TensorId without_zero(Program& program, TensorId sums, std::optional<Term> zero);
/// Input `input` less the zero point at `input + 2`, as `i32`. A list of those runs along this axis.
TensorId centred(Lowering& in, std::size_t input, Int axis);

} // namespace reweave::fusion
