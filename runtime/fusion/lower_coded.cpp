// Matrix products whose weights are integer codes.
#include "fusion/bytes.hpp"
#include "fusion/lower.hpp"
#include "ops/arrays.hpp"
#include "ops/nibbles.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace reweave::fusion {
namespace {

using Form = Coding::Form;

/// `rows`, of rank 2 or more, with zeros after each up to a whole number of blocks.
TensorId in_blocks(Program& program, TensorId rows, const Coding& coding) {
    rows = program.with_rank(rows, std::max<std::size_t>(program[rows].shape.size(), 2));
    Sizes shape = program[rows].shape;
    shape.back() = coding.shape[2];
    rows = program.fit(rows, shape);
    shape.back() = coding.blocks() * coding.block;
    const TensorId zero = program.constant(Tensor::scalar(program[rows].dtype, 0));
    return program.pad(rows, Sizes(shape.size(), 0), shape, zero);
}

TensorId multiply_coded(Program& program, TensorId rows, std::shared_ptr<const Coding> coding, Tensor codes) {
    const TensorId stand_in = program.constant(Tensor::scalar(DType::f32, 0));
    const TensorId id =
        multiply(program, rows, program.broadcast(stand_in, {program[rows].columns(), coding->shape[3]}));
    program[id].dtype = coding->form == Form::integer ? DType::i32 : DType::f32;
    program[id].coding = std::move(coding);
    program[id].codes = std::move(codes);
    return id;
}

bool integer_matmul(Lowering& in) {
    Program& program = in.program;
    const Tensor codes = in.constant(1);
    const auto coding = codes && codes.rank() == 2 ? integer_coding(in, {1, 1, codes.shape()[0], codes.shape()[1]},
                                                                    {0, 0, codes.shape()[1], 1})
                                                   : nullptr;
    if (!coding) {
        if (in.shape(0).size() < 2 || in.shape(1).size() < 2)
            return false;
        return in.give(multiply(program, centred(in, 0, -2), centred(in, 1, -1)));
    }
    std::optional<Term> zero = unsigned_zero(in, 2, in.type());
    if (zero && program[zero->id].shape.size() == 1) // one for each row
        zero->id = program.reshape(zero->id, {program[zero->id].size, 1});
    const TensorId rows = in_blocks(program, as_unsigned(program, in.in(0)), *coding);
    return in.give(without_zero(program, multiply_coded(program, rows, coding, codes), zero));
}

/// One zero for all, if they are equal.
Tensor fewest(const Tensor& zeros) {
    const std::span<const float> values = zeros.data<float>();
    return std::ranges::count(values, values[0]) == std::ssize(values) ? Tensor::scalar(DType::f32, values[0]) : zeros;
}

/// A float product. If `may_quantize`, its first operand may be rounded to 8 bits in each run.
TensorId multiply_scaled(Program& program, TensorId x, Coding coding, Tensor codes, bool may_quantize) {
    coding.zeros = fewest(coding.zeros);
    coding.span = coding.block;
    TensorId rows = in_blocks(program, x, coding);
    if (may_quantize && coding.bits == 4 && coding.block % coding.run() == 0 && coding.run() % 16 == 0) {
        coding.form = Form::blocks;
        coding.span = coding.block / coding.run() * (2 + coding.run() / 4);
        Primitive words{.kind = Kind::normalize, .dtype = DType::i32, .shape = program[rows].shape, .operands = {rows}};
        words.shape.back() = coding.blocks() * coding.span;
        words.norm = Norm::blocks;
        words.axis = coding.run();
        // A zero that all columns share is taken off here.
        const auto zero = static_cast<float>(coding.zeros.double_at(0) + static_cast<double>(coding.shift()));
        words.epsilon = coding.headers() == 1 ? -zero : -1;
        rows = program.add(std::move(words));
    }
    return multiply_coded(program, rows, std::make_shared<const Coding>(std::move(coding)), std::move(codes));
}

/// The rule that makes this operator has seen that its weights fit.
bool scaled_product(Lowering& in) {
    const Tensor codes = in.constant(1), scales = in.constant(2);
    const bool is_transposed = in.attributes.get_int("transposed", 0) != 0;
    const Int depth = codes.shape()[is_transposed ? 1 : 0], columns = codes.shape()[is_transposed ? 0 : 1];
    Coding coding{.form = Form::scaled,
                  .bits = ops::is_nibble(codes.dtype()) ? 4 : 8,
                  .is_signed = codes.dtype() == DType::i8 || codes.dtype() == ops::i4,
                  .shape = {1, 1, depth, columns},
                  .strides = {0, 0, is_transposed ? 1 : columns, is_transposed ? depth : 1},
                  .block = in.attributes.get_int("block_size", 0),
                  .zeros = in.has(3) ? ops::cast(in.constant(3), DType::f32) : Tensor::scalar(DType::f32, 0),
                  .scales = ops::cast(scales, DType::f32)};
    if (coding.block == 0) { // a column's scale is repeated
        coding.block = std::gcd<Int>(round_up(depth, 8), 128);
        coding.column_step = scales.size() == 1 ? 0 : 1;
    } else {
        coding.block_step = is_transposed ? 1 : columns;
        coding.column_step = is_transposed ? coding.blocks() : 1;
    }
    return in.give(multiply_scaled(in.program, in.in(0), std::move(coding), codes, false));
}

/// Integer zero points are packed like the weights, with each column starting at a whole byte.
Tensor packed_zeros(const Tensor& bytes, const Coding& coding) {
    const Int columns = coding.shape[3], blocks = coding.blocks(), row = ceil_div(blocks * coding.bits, 8);

    std::vector<float> zeros;
    for (Int column = 0; column < columns; ++column)
        for (Int bit = 0; bit < blocks * coding.bits; bit += coding.bits)
            zeros.push_back(static_cast<float>(bytes.data<std::uint8_t>()[column * row + bit / 8] >> bit % 8 &
                                               ((1 << coding.bits) - 1)));
    return Tensor::of({columns * blocks}, zeros);
}

/// ONNX Runtime's `MatMulNBits`.
bool blocked_matmul(Lowering& in) {
    constexpr std::size_t zeros_input = 3, bias_input = 5;
    constexpr Int bytes_level = 4;
    const Int depth = in.attributes.get_int("K", 0), columns = in.attributes.get_int("N", 0);
    Coding coding{.form = Form::scaled,
                  .bits = in.attributes.get_int("bits", 4),
                  .shape = {1, 1, depth, columns},
                  .block = in.attributes.get_int("block_size", 0),
                  .scales = ops::cast(in.constant(2), DType::f32),
                  .block_step = 1};
    coding.strides = {0, 0, 1, coding.blocks() * coding.block};
    coding.column_step = coding.blocks();
    if (!in.has(zeros_input))
        coding.zeros = Tensor::scalar(DType::f32, std::ldexp(1, static_cast<int>(coding.bits) - 1));
    else if (const Tensor zeros = in.constant(zeros_input); zeros.dtype() == DType::u8)
        coding.zeros = packed_zeros(zeros, coding);
    else
        coding.zeros = ops::cast(zeros, DType::f32);
    const bool may_quantize =
        in.attributes.get_int("accuracy_level", 0) == bytes_level && in.options.numerics >= Numerics::rounding;
    const TensorId result = multiply_scaled(in.program, in.in(0), std::move(coding), in.constant(1), may_quantize);
    return in.give(in.has(bias_input) ? in.program.map(Scalar::add, {result, in.in(bias_input)}) : result);
}

} // namespace

bool is_plain_blocked_matmul(const ir::Graph& graph, const ir::Node& node) {
    if (node.op != ir::Op("MatMulNBits", "com.microsoft"))
        return false;
    const auto number = [&](std::string_view name, Int fallback = 0) {
        return node.attributes.get_int(name, fallback);
    };
    const Int bits = number("bits", 4), block = number("block_size"), depth = number("K"), columns = number("N");
    constexpr Int largest = Int{1} << 24U;
    if ((bits != 4 && bits != 8) || block < 8 || block % 8 != 0 || std::min(depth, columns) < 1 ||
        std::max({block, depth, columns}) > largest || node.input(4))
        return false;
    const auto has = [&](std::size_t input, Int count) {
        const Tensor constant = node.input(input) ? graph[node.input(input)].facts.constant : Tensor();
        return constant && is_plain(constant.dtype()) && std::cmp_equal(constant.size(), count);
    };
    const Int blocks = ceil_div(depth, block);
    const bool packs_zeros = node.input(3) && graph[node.input(3)].facts.dtype == DType::u8;
    const ir::Facts& x = graph[node.input(0)].facts;
    return is_float(x.dtype) && x.dtype != DType::f64 && x.shape.rank() > 0 &&
           has(1, columns * blocks * block * bits / 8) && has(2, columns * blocks) &&
           (!node.input(3) || has(3, columns * (packs_zeros ? ceil_div(blocks * bits, 8) : blocks)));
}

void add_coded(Lowerers& table) {
    table.insert({{"MatMulInteger", integer_matmul},
                  {"reweave.engine.ScaledProduct", scaled_product},
                  {"reweave.engine.CentredProduct", scaled_product},
                  {"com.microsoft.MatMulNBits", blocked_matmul}});
}

} // namespace reweave::fusion
