#include "fusion/bytes.hpp"

#include "ops/arrays.hpp"

namespace reweave::fusion {
namespace {

bool is_map(const Primitive& primitive, Scalar function) {
    return primitive.kind == Kind::map && primitive.function == function;
}

} // namespace

TensorId as_unsigned(Program& program, TensorId bytes) {
    if (program[bytes].dtype == DType::u8)
        return bytes;
    if (is_map(program[bytes], Scalar::cast))
        if (const Primitive& flip = program[program[bytes].operands[0]];
            is_map(flip, Scalar::bit_xor) && flip.dtype == DType::u8)
            if (const Tensor& mask = program[flip.operands[1]].constant;
                mask && mask.size() == 1 && mask.int_at(0) == 128)
                return flip.operands[0];
    return Term{&program, bytes}.as(DType::u8).apply(Scalar::bit_xor, 128.0).id;
}

TensorId from_unsigned(Program& program, TensorId bytes, DType type) {
    return type == DType::u8 ? bytes : Term{&program, bytes}.apply(Scalar::bit_xor, 128.0).as(type).id;
}

std::optional<Term> unsigned_zero(Lowering& in, std::size_t input, DType type) {
    const bool is_single = !in.has(input) || product(in.shape(input)) == 1;
    if (!is_single)
        return Term{&in.program, as_unsigned(in.program, in.in(input))};
    if (in.has(input) && !in.constant(input))
        return Term{&in.program, as_unsigned(in.program, in.program.reshape(in.in(input), {}))};
    const double zero = (in.has(input) ? in.constant(input).double_at(0) : 0) + (type == DType::i8 ? 128 : 0);
    return zero == 0 ? std::nullopt : std::optional(Term{&in.program, in.number(zero, DType::u8)});
}

std::shared_ptr<Coding> integer_coding(const Lowering& in, Dims shape, Dims strides) {
    const Tensor zeros = in.has(3) ? in.constant(3) : Tensor::scalar(DType::f32, 0);
    if (!zeros || (zeros.size() != 1 && (zeros.rank() != 1 || zeros.shape()[0] != shape[0] * shape[3])))
        return nullptr;
    return std::make_shared<Coding>(Coding{.is_signed = in.type(1) == DType::i8,
                                           .shape = std::move(shape),
                                           .strides = std::move(strides),
                                           .zeros = ops::cast(zeros, DType::f32)});
}

TensorId without_zero(Program& program, TensorId sums, std::optional<Term> zero) {
    if (!zero)
        return sums;
    const Tensor columns = column_sums(*program[sums].coding, program[sums].codes);
    const Tensor known = program[zero->id].constant;
    const Term excess =
        known ? Term{&program, program.constant(ops::compute("Mul", {columns, ops::cast(known, DType::i32)}))}
              : zero->as(DType::i32) * Term{&program, program.constant(columns)};
    return (Term{&program, sums} - excess).id;
}

TensorId centred(Lowering& in, std::size_t input, Int axis) {
    const Term wide = Term{&in.program, in.in(input)}.as(DType::i32);
    if (!in.has(input + 2))
        return wide.id;
    Sizes shape = in.shape(input + 2);
    if (product(shape) == 1)
        shape.clear();
    else if (const std::size_t rank = in.shape(input).size(); shape.size() == 1)
        shape.resize(rank - from_front(axis, rank), 1);
    return (wide - Term{&in.program, in.program.reshape(in.in(input + 2), shape)}.as(DType::i32)).id;
}

} // namespace reweave::fusion
