// Matrix products, and the transforms that are products with a constant.
#include "fusion/lowering.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace reweave::fusion {
namespace {

/// The second input, or the 16-bit constant that it is a cast of: packing reads that.
TensorId weights_of(const Lowering& in) {
    const Primitive& cast = in.program[in.in(1)];
    if (cast.kind != Kind::map || cast.function != Scalar::cast || cast.shape.size() < 2)
        return in.in(1);
    const Primitive& source = in.program[cast.operands[0]];
    return source.constant && is_half(source.dtype) ? cast.operands[0] : in.in(1);
}

bool matmul(Lowering& in) {
    if (in.type() != DType::f32 && in.type() != DType::i32)
        return false;
    const TensorId a = in.shape(0).size() == 1 ? in.program.with_rank(in.in(0), 2) : in.in(0);
    const TensorId b = in.shape(1).size() == 1 ? in.program.reshape(in.in(1), {in.shape(1)[0], 1}) : weights_of(in);
    return in.give(multiply(in.program, a, b));
}

bool gemm(Lowering& in) {
    if (in.type() != DType::f32)
        return false;
    const auto operand = [&](TensorId tensor, std::string_view flag) {
        return in.attributes.get_int(flag, 0) != 0 ? in.program.transpose(tensor, {1, 0}) : tensor;
    };
    const auto scaled = [&](TensorId tensor, std::string_view name) {
        const float factor = in.real(name);
        return factor == 1 ? tensor : in.program.map(Scalar::mul, {tensor, in.number(factor, DType::f32)});
    };
    const TensorId result =
        scaled(multiply(in.program, operand(in.in(0), "transA"), operand(weights_of(in), "transB")), "alpha");
    if (!in.has(2) || in.real("beta") == 0)
        return in.give(result);
    return in.give(in.program.map(Scalar::add, {result, scaled(in.in(2), "beta")}));
}

/// [length, bins * 2]: the real and the imaginary part of each bin, for a real signal.
Tensor fourier_matrix(Int length, Int bins) {
    std::vector<double> turns;
    for (Int phase = 0; phase < length; ++phase) {
        const double angle = -2 * std::numbers::pi * static_cast<double>(phase) / static_cast<double>(length);
        // Whole quarter turns are exact, so that a bin that is real has no imaginary part at all.
        const auto part = [&](double value) { return 4 * phase % length == 0 ? std::round(value) : value; };
        turns.insert(turns.end(), {part(std::cos(angle)), part(std::sin(angle))});
    }
    Tensor matrix = Tensor::zeros(DType::f32, {length, 2 * bins});
    float* next = matrix.mutable_data<float>().data();
    for (Int sample = 0; sample < length; ++sample)
        for (Int column = 0; column < 2 * bins; ++column)
            *next++ = static_cast<float>(turns[sample * (column / 2) % length * 2 + column % 2]);
    return matrix;
}

/// The frames of a real signal times the Fourier matrix, which the tiles make faster than an FFT up to this length.
bool short_time_fourier(Lowering& in) {
    constexpr Int longest_frame = 4096;
    const Sizes signal = in.shape(0), result = in.result_shape();
    const auto given = in.has(3) ? in.elements(3) : in.shape(2);
    const auto step = in.elements(1);
    if (in.type() != DType::f32 || (signal.size() > 2 && signal[2] != 1) || !step || !given || !are_known(*given) ||
        given->at(0).value() > longest_frame)
        return false;
    Program& program = in.program;
    const Size& length = given->at(0);
    const Sizes grid{result[1], length};
    const TensorId starts = program.map(Scalar::mul, {in.positions(grid, 0), program.list(DType::i64, {}, *step)});
    const TensorId samples = program.map(Scalar::add, {starts, in.positions(grid, 1)});
    TensorId frames = take(program, program.reshape(in.in(0), {signal[0], signal[1]}), 1, samples);
    if (in.has(2))
        frames = program.map(Scalar::mul, {frames, in.in(2)});
    return in.give(multiply(program, frames, program.constant(fourier_matrix(length.value(), result[2].value()))));
}

} // namespace

TensorId multiply(Program& program, TensorId a, TensorId b) {
    const std::size_t rank = std::max(program[a].shape.size(), program[b].shape.size());
    a = program.with_rank(a, rank);
    b = program.with_rank(b, rank);
    Sizes left = program[a].shape, right = program[b].shape;
    for (std::size_t axis = 0; axis + 2 < rank; ++axis)
        left[axis] = right[axis] = program.meet(left[axis], right[axis]);
    program.symbols.require_equal(left.back(), right[rank - 2]);
    Sizes shape = left;
    shape.back() = right.back();
    const std::vector<TensorId> operands{program.broadcast(a, left), program.broadcast(b, right)};
    return program.add({.kind = Kind::matmul, .dtype = program[a].dtype, .shape = shape, .operands = operands});
}

void add_products(Lowerers& table) {
    table.insert({{"MatMul", matmul}, {"Gemm", gemm}, {"STFT", {short_time_fourier, 0b10, 0b100}}});
}

} // namespace reweave::fusion
