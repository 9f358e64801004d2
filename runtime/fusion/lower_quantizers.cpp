// To and from linearly quantised integers.
#include "fusion/bytes.hpp"

namespace reweave::fusion {
namespace {

/// The scale and the zero point of a QuantizeLinear or a DequantizeLinear, beside data in `order`.
struct Quantization {
    Term scale;
    /// For bytes, that of the unsigned ones.
    std::optional<Term> zero;
};

/// Integers of up to 16 bits are exact in `f32`, and so are their sums.
std::optional<Quantization> quantization(Lowering& in, DType type, const Dims& order) {
    if (!is_integer(type) || size_of(type) > 2 || in.type(1) == DType::f64 || !is_float(in.type(1)))
        return std::nullopt;
    const Sizes shape = in.shape(0);
    const Int axis = in.axis(1);
    const Int block = in.attributes.get_int("block_size", 0);
    const bool has_axis = axis >= 0 && axis < std::ssize(shape);
    if (block != 0 && !(block > 0 && block < Int{1} << 32U && has_axis))
        return std::nullopt;
    const Sizes expected = block > 0  ? replace_axis(shape, axis, {ceil_div(shape[axis], block)})
                           : has_axis ? Sizes{shape[axis]}
                                      : Sizes();
    for (std::size_t input = 1; in.has(input); ++input)
        if (product(in.shape(input)) != 1 && in.shape(input) != expected)
            return std::nullopt;
    const auto placed = [&](TensorId tensor) {
        Program& program = in.program;
        if (block > 0 && program[tensor].size != 1) {
            const Size& blocks = expected[axis];
            tensor = program.broadcast(program.reshape(tensor, replace_axis(shape, axis, {blocks, 1})),
                                       replace_axis(shape, axis, {blocks, block}));
            tensor = program.reshape(tensor, replace_axis(shape, axis, {blocks * block}));
            tensor = program.slice(tensor, Sizes(shape.size(), 0), Dims(shape.size(), 1), shape);
            return Term{&program, in.reorder(tensor, order)}.as(DType::f32);
        }
        Sizes along(shape.size(), 1);
        if (in.program[tensor].size != 1)
            along[axis] = shape[axis];
        return Term{&in.program, in.program.reshape(tensor, permute(along, order))}.as(DType::f32);
    };
    std::optional<Term> zero;
    if (is_byte(type))
        zero = unsigned_zero(in, 2, type);
    else if (in.has(2))
        zero = Term{&in.program, in.in(2)};
    return Quantization{placed(in.in(1)), zero ? std::optional(placed(zero->id)) : std::nullopt};
}

/// The cast saturates.
Term quantized(Term ratio, std::optional<Term> zero, DType type) {
    const Term steps = ratio.apply(Scalar::round);
    const Term result = (zero ? steps + *zero : steps).as(is_byte(type) ? DType::u8 : type);
    return is_byte(type) ? Term{result.program, from_unsigned(*result.program, result.id, type)} : result;
}

bool quantize(Lowering& in) {
    const Dims order = in.order_of(in.in(0));
    const auto given = quantization(in, in.result_type(), order);
    if (!given || in.type() != in.type(1) || in.attributes.get_int("precision", 0) != 0)
        return false;
    const Term x = Term{&in.program, in.reorder(in.in(0), order)}.as(DType::f32);
    const Tensor scale = in.constant(1);
    const Term ratio = scale && scale.size() == 1 && scale.double_at(0) == 1 ? x : x / given->scale;
    return in.give_from(quantized(ratio.as(in.type()).as(DType::f32), given->zero, in.result_type()).id, order);
}

bool dequantize(Lowering& in) {
    const Dims order = in.order_of(in.in(0));
    const auto given = quantization(in, in.type(), order);
    if (!given)
        return false;
    const TensorId data = in.reorder(in.in(0), order);
    const Term steps = Term{&in.program, is_byte(in.type()) ? as_unsigned(in.program, data) : data}.as(DType::f32);
    return in.give_from(((given->zero ? steps - *given->zero : steps) * given->scale).as(in.result_type()).id, order);
}

/// The greatest element and the negative of the least, neither below 0. Each row is read twice while it is in the
/// cache, and rows are shared among threads.
std::array<Term, 2> reach_of(Program& program, TensorId x) {
    const auto greatest = [&](TensorId tensor, const Dims& axes) {
        Primitive reduction{.kind = Kind::reduce, .shape = program[tensor].shape, .operands = {tensor}};
        reduction.function = Scalar::at_least;
        for (const Int axis : axes)
            if (std::exchange(reduction.shape[axis], 1) != 1)
                reduction.axes.push_back(axis);
        return reduction.axes.empty() ? tensor : program.add(std::move(reduction));
    };
    const TensorId rows = program.reshape(x, {program[x].rows(), 1, program[x].columns()});
    const TensorId signs = program.constant(Tensor::of<float>({2, 1}, {1, -1}));
    const TensorId both = greatest(greatest(program.map(Scalar::mul, {rows, signs}), {2}), {0});
    const auto side = [&](Int index) {
        const Term reach{&program, program.reshape(program.slice(both, {0, index, 0}, Dims(3, 1), Sizes(3, 1)), {})};
        return reach.number(0).apply(Scalar::at_least, reach);
    };
    return {side(0), side(1)};
}

bool quantize_dynamically(Lowering& in) {
    const Dims order = in.order_of(in.in(0));
    const Term x{&in.program, in.reorder(in.in(0), order)};
    const auto [above, below] = reach_of(in.program, x.id);
    const Term range = above + below;
    const Term scale = select(range.apply(Scalar::equal, 0.0), range.number(1), range / 255.0);
    const Term zero = quantized(below / scale, std::nullopt, DType::u8);
    if (in.is_used(1))
        in.give(scale.id, 1);
    if (in.is_used(2))
        in.give(zero.id, 2);
    return !in.is_used(0) || in.give_from(quantized(x / scale, zero.as(DType::f32), DType::u8).id, order);
}

} // namespace

void add_quantizers(Lowerers& table) {
    table.insert({{"QuantizeLinear", quantize},
                  {"DequantizeLinear", dequantize},
                  {"DynamicQuantizeLinear", quantize_dynamically}});
}

} // namespace reweave::fusion
