// The operators that move elements: views, concatenation, padding and resizing.
#include "fusion/lowering.hpp"

#include "ops/evaluate.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace reweave::fusion {
namespace {

/// The constant list of axes at `input`, or all of the first `count`; nothing if it is computed.
std::optional<Dims> axes_of(const Lowering& in, std::size_t input, std::size_t count) {
    if (!in.has(input))
        return iota(count);
    if (!in.constant(input))
        return std::nullopt;
    Dims axes = in.constant(input).to_ints();
    for (Int& axis : axes)
        axis = from_front(axis, in.shape(0).size());
    return axes;
}

bool reshape(Lowering& in) {
    return in.give(in.in(0));
}

bool transpose(Lowering& in) {
    Dims reversed = iota(in.shape(0).size());
    std::reverse(reversed.begin(), reversed.end());
    return in.give(in.program.transpose(in.in(0), in.attributes.get_ints("perm", reversed), false));
}

bool give_slice(Lowering& in, const Sizes& starts, const Dims& steps, std::size_t output) {
    const Dims order = in.order_of(in.in(0));
    const TensorId part = in.program.slice(in.reorder(in.in(0), order), permute(starts, order), permute(steps, order),
                                           permute(in.result_shape(output), order));
    return in.give_from(part, order, output);
}

/// Where a slice that is not empty begins.
Size first_of_slice(const Size& start, const Size& size, Int step) {
    constexpr Int far = Int{1} << 44U;
    Size index = start.is_known() ? std::clamp(start.value(), -far, far) : start;
    if (!ir::is_at_most(0, index))
        index = max(index + size * min(max(0 - index, 0), 1), 0);
    return step > 0 ? index : index == far ? size - 1 : min(index, size - 1);
}

bool slice(Lowering& in) {
    const Sizes shape = in.shape(0);
    const std::optional<Sizes> given = in.elements(1);
    if (!given || (in.has(4) && !in.constant(4)))
        return false;
    const auto axes = axes_of(in, 3, given->size());
    if (!axes)
        return false;
    Sizes starts(shape.size(), 0);
    Dims steps(shape.size(), 1);
    for (std::size_t i = 0; i < given->size(); ++i) {
        const Int axis = (*axes)[i];
        steps[axis] = in.has(4) ? in.constant(4).int_at(i) : 1;
        starts[axis] = first_of_slice((*given)[i], shape[axis], steps[axis]);
        if (!shape[axis].is_known() && (steps[axis] > Int{1} << 30U || steps[axis] < -(Int{1} << 30U)))
            return false;
    }
    return give_slice(in, starts, steps, 0);
}

bool split(Lowering& in) {
    const Int axis = in.axis(0);
    Sizes starts(in.shape(0).size(), 0);
    for (std::size_t output = 0; output < in.node.outputs.size(); ++output) {
        const Size size = in.result_shape(output)[axis];
        if (!ir::is_computable(size))
            return false;
        in.program.symbols.require_at_most(0, size);
        if (size != 0 && in.is_used(output))
            give_slice(in, starts, Dims(starts.size(), 1), output);
        starts[axis] = starts[axis] + size;
    }
    in.program.symbols.require_equal(starts[axis], in.shape(0)[axis]);
    return true;
}

bool tile(Lowering& in) {
    const Sizes shape = in.shape(0);
    const std::optional<Sizes> repeats = in.elements(1);
    if (!repeats)
        return false;
    Sizes once, repeated;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
        once.insert(once.end(), {1, shape[axis]});
        repeated.insert(repeated.end(), {(*repeats)[axis], shape[axis]});
    }
    return in.give(in.program.broadcast(in.program.reshape(in.in(0), once), repeated));
}

/// A float is rounded once, as on the reference engine.
bool range(Lowering& in) {
    Program& program = in.program;
    const DType wide = is_float(in.type()) ? DType::f64 : in.type();
    const auto scalar = [&](std::size_t input) { return program.cast(program.reshape(in.in(input), {}), wide); };
    const TensorId steps =
        program.map(Scalar::mul, {program.cast(in.positions(in.result_shape(), 0), wide), scalar(2)});
    return in.give(program.cast(program.map(Scalar::add, {scalar(0), steps}), in.type()));
}

bool fill(Lowering& in) {
    const Tensor value = in.attributes.has("value") ? in.attributes.get_tensor("value") : Tensor::scalar(DType::f32, 0);
    return in.give(in.program.broadcast(in.program.constant(value.reshaped({})), in.result_shape()));
}

bool concat(Lowering& in) {
    // Wider than this, the tests that choose a piece outweigh the copying.
    constexpr std::size_t most_pieces = 64;
    const Dims order = in.common_order();
    const Int axis = inverse(order)[in.axis(0)];
    std::vector<TensorId> pieces;
    for (std::size_t input = 0; input < in.input_count(); ++input)
        if (product(in.shape(input)) != 0)
            pieces.push_back(in.reorder(in.in(input), order));
    if (pieces.empty())
        return false;
    while (pieces.size() > 1) {
        std::vector<TensorId> joined;
        for (std::size_t first = 0; first < pieces.size(); first += most_pieces) {
            Primitive whole{.kind = Kind::concat, .dtype = in.type(), .shape = in.program[pieces[first]].shape};
            whole.axis = axis;
            whole.shape[axis] = 0;
            for (std::size_t i = first; i < std::min(pieces.size(), first + most_pieces); ++i) {
                whole.operands.push_back(pieces[i]);
                const Sizes& piece = in.program[pieces[i]].shape;
                for (Int other = 0; other < std::ssize(piece); ++other) {
                    if (other == axis)
                        whole.shape[axis] = whole.shape[axis] + piece[axis];
                    else
                        in.program.symbols.require_equal(whole.shape[other], piece[other]);
                }
            }
            joined.push_back(whole.operands.size() == 1 ? pieces[first] : in.program.add(std::move(whole)));
        }
        pieces = std::move(joined);
    }
    return in.give_from(pieces[0], order);
}

bool triangle(Lowering& in) {
    const Sizes shape = in.shape(0);
    if (in.has(1) && product(in.shape(1)) != 1)
        return false;
    Program& program = in.program;
    std::vector<TensorId> order{
        program.map(Scalar::sub, {in.positions(shape, shape.size() - 1), in.positions(shape, shape.size() - 2)}),
        in.has(1) ? program.reshape(in.in(1), {}) : in.number(0, DType::i64)};
    if (in.attributes.get_int("upper", 1) != 0)
        std::swap(order[0], order[1]);
    return in.give(
        program.map(Scalar::select, {program.map(Scalar::less_equal, order), in.in(0), in.number(0, in.type())}));
}

/// What the node's operator makes of the positions along one axis. Asking the reference engine
/// keeps the many conventions of `Pad` and `Resize` in one place.
auto position_map(const Lowering& in, DType type) {
    ir::Attributes attributes = in.attributes;
    attributes.erase("axes");
    return [op = in.node.op, attributes, type](Int size, std::vector<Tensor> rest) {
        rest.insert(rest.begin(), Tensor::from_ints(type, {size}, iota(size)));
        return ops::evaluate(op, attributes, rest, 1)[0];
    };
}

bool pad(Lowering& in) {
    const Sizes shape = in.shape(0);
    const auto axes = axes_of(in, 3, shape.size());
    const std::optional<Sizes> pads = in.elements(1);
    if (!pads || !axes)
        return false;
    const Dims order = in.order_of(in.in(0));
    const bool is_constant = in.attributes.get_string("mode", "constant") == "constant";
    TensorId result = in.reorder(in.in(0), order);
    Sizes starts(shape.size(), 0);
    for (std::size_t i = 0; i < axes->size(); ++i) {
        const Int axis = (*axes)[i];
        const Size before = starts[axis] = (*pads)[i], after = (*pads)[i + axes->size()];
        if (is_constant || (before == 0 && after == 0))
            continue;
        const auto fill = [positions = position_map(in, DType::i64)](const Dims& numbers) {
            return positions(numbers[0], {Tensor::list(std::span(numbers).subspan(1))});
        };
        result = take(in.program, result, inverse(order)[axis],
                      in.program.table(DType::i64, {in.result_shape()[axis]}, {shape[axis], before, after}, fill));
    }
    if (is_constant && in.has(2) && product(in.shape(2)) != 1)
        return false;
    if (is_constant)
        result = in.program.pad(result, permute(starts, order), permute(in.result_shape(), order),
                                in.has(2) ? in.in(2) : in.number(0, in.type()));
    return in.give_from(result, order);
}

/// The elements of `data` at the fractional `positions` along `axis`, interpolated linearly unless all are whole.
TensorId sample(Program& program, TensorId data, Int axis, TensorId positions, bool are_whole) {
    const auto derived = [&](DType type, double (*formula)(double)) {
        const Primitive source = program[positions];
        return program.table(type, source.shape, source.parameters, [source, type, formula](const Dims& numbers) {
            std::vector<double> values = (source.constant ? source.constant : source.fill(numbers)).to_doubles();
            for (double& value : values) // the weights of a position on the edge may add up to a little over 1
                value = formula(std::abs(value - std::round(value)) < 1e-9 ? std::round(value) : value);
            return Tensor::from_doubles(type, {std::ssize(values)}, values);
        });
    };
    const TensorId low = take(program, data, axis, derived(DType::i64, [](double at) { return std::floor(at); }));
    if (are_whole)
        return low;
    const TensorId high = take(program, data, axis, derived(DType::i64, [](double at) { return std::ceil(at); }));
    const Sizes along = replace_axis(Sizes(program[data].shape.size(), 1), axis, program[positions].shape);
    const auto scaled = [&](TensorId side, double (*weight)(double)) {
        return program.map(Scalar::mul, {side, program.reshape(derived(program[data].dtype, weight), along)});
    };
    return program.map(Scalar::add, {scaled(low, [](double at) { return 1 - (at - std::floor(at)); }),
                                     scaled(high, [](double at) { return at - std::floor(at); })});
}

bool resize(Lowering& in) {
    const ir::Attributes& attributes = in.attributes;
    const std::string mode = attributes.get_string("mode", "nearest");
    const bool by_size = in.has(3) && product(in.shape(3)) != 0;
    if ((mode != "nearest" && (mode != "linear" || !is_float(in.type()))) || attributes.get_int("antialias", 0) != 0 ||
        attributes.get_string("coordinate_transformation_mode", "") == "tf_crop_and_resize" ||
        attributes.get_string("keep_aspect_ratio_policy", "stretch") != "stretch" || product(in.shape(0)) == 0 ||
        (!by_size && !in.constant(2)))
        return false;
    const Sizes shape = in.shape(0);
    const Dims axes = attributes.get_ints("axes", iota(shape.size()));
    // An output is reordered while it is still small, and its rows are mixed last, as whole vectors.
    const bool is_output = in.graph()[in.node.outputs[0]].is_output();
    const Dims order = is_output ? iota(shape.size()) : in.order_of(in.in(0));
    TensorId result = in.reorder(in.in(0), order);
    for (std::size_t i = axes.size(); i-- > 0;) {
        const Int axis = from_front(axes[i], shape.size());
        const Size size = in.result_shape()[axis];
        const double scale = by_size ? 1 : in.constant(2).double_at(i);
        if (scale == 1 && (!by_size || size == shape[axis]))
            continue;
        const auto fill = [by_size, scale, positions = position_map(in, DType::f64)](const Dims& numbers) {
            std::vector<Tensor> rest(3);
            rest[by_size ? 2 : 1] =
                by_size ? Tensor::list(Dims{numbers[1]}) : Tensor::scalar(DType::f32, scale).reshaped({1});
            return positions(numbers[0], std::move(rest));
        };
        const TensorId positions = in.program.table(DType::f64, {size}, {shape[axis], size}, fill);
        const Tensor known = in.program[positions].constant;
        const bool are_whole =
            mode == "nearest" ||
            (known && std::ranges::all_of(known.to_doubles(), [](double at) { return at == std::floor(at); }));
        result = sample(in.program, result, inverse(order)[axis], positions, are_whole);
    }
    return in.give_from(result, order);
}

bool dropout(Lowering& in) {
    const bool trains = in.has(2) && (!in.constant(2) || in.constant(2).int_at(0) != 0);
    return !trains && in.has_one_result() && reshape(in);
}

} // namespace

void add_movement(Lowerers& table) {
    table.insert({
        {"Identity", {reshape, 0, 0b1}},
        {"Reshape", {reshape, 0b10}},
        {"Flatten", reshape},
        {"Squeeze", reshape},
        {"Unsqueeze", reshape},
        {"Dropout", dropout},
        {"Transpose", transpose},
        {"Slice", {slice, 0b110}},
        {"Split", {split, 0b10}},
        {"Expand", {[](Lowering& in) { return in.give(in.program.broadcast(in.in(0), in.result_shape())); }, 0b10}},
        {"Tile", {tile, 0b10}},
        {"ConstantOfShape", {fill, 0b1}},
        {"Range", {range, 0b11}},
        {"Concat", concat},
        {"Pad", {pad, 0b10, 0b100}},
        {"Trilu", triangle},
        {"Resize", {resize, 0b1000}},
    });
}

} // namespace reweave::fusion
