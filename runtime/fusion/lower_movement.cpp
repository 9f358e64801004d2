// The operators that move elements: views, concatenation, padding and gathers.
#include "fusion/lowering.hpp"

#include "ops/evaluate.hpp"

#include <algorithm>
#include <utility>

namespace reweave::fusion {
namespace {

Int from_front(Int axis, std::size_t rank) {
    return axis < 0 ? axis + static_cast<Int>(rank) : axis;
}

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

bool give_slice(Lowering& in, const Dims& starts, const Dims& steps, std::size_t output) {
    const Dims order = in.order_of(in.in(0));
    const TensorId part = in.program.slice(in.reorder(in.in(0), order), permute(starts, order), permute(steps, order),
                                           permute(in.result_shape(output), order));
    return in.give_from(part, order, output);
}

bool slice(Lowering& in) {
    const Dims shape = in.shape(0);
    if (!in.constant(1) || (in.has(4) && !in.constant(4)))
        return false;
    const Dims given = in.constant(1).to_ints();
    const auto axes = axes_of(in, 3, given.size());
    if (!axes)
        return false;
    Dims starts(shape.size(), 0), steps(shape.size(), 1);
    for (std::size_t i = 0; i < given.size(); ++i) {
        const Int axis = (*axes)[i];
        steps[axis] = in.has(4) ? in.constant(4).int_at(i) : 1;
        starts[axis] = std::clamp<Int>(given[i] < 0 ? given[i] + shape[axis] : given[i], 0, shape[axis] - 1);
    }
    return give_slice(in, starts, steps, 0);
}

bool split(Lowering& in) {
    const Int axis = in.axis(0);
    Dims starts(in.shape(0).size(), 0);
    for (std::size_t output = 0; output < in.node.outputs.size(); ++output) {
        const Int size = in.result_shape(output)[axis];
        if (size > 0)
            give_slice(in, starts, Dims(starts.size(), 1), output);
        starts[axis] += size;
    }
    return true;
}

bool tile(Lowering& in) {
    const Dims shape = in.shape(0);
    const Dims result = in.result_shape();
    Dims once, repeated;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
        once.insert(once.end(), {1, shape[axis]});
        repeated.insert(repeated.end(), {result[axis] / shape[axis], shape[axis]});
    }
    return in.give(in.program.broadcast(in.program.reshape(in.in(0), once), repeated));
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
        if (product(in.shape(input)) > 0)
            pieces.push_back(in.reorder(in.in(input), order));
    while (pieces.size() > 1) {
        std::vector<TensorId> joined;
        for (std::size_t first = 0; first < pieces.size(); first += most_pieces) {
            Primitive whole{.kind = Kind::concat, .dtype = in.type(), .shape = in.program[pieces[first]].shape};
            whole.axis = axis;
            whole.shape[axis] = 0;
            for (std::size_t i = first; i < std::min(pieces.size(), first + most_pieces); ++i) {
                whole.operands.push_back(pieces[i]);
                whole.shape[axis] += in.program[pieces[i]].shape[axis];
            }
            joined.push_back(whole.operands.size() == 1 ? pieces[first] : in.program.add(std::move(whole)));
        }
        pieces = std::move(joined);
    }
    return in.give_from(pieces[0], order);
}

/// `shape` with the axis `axis` replaced by `middle`.
Dims replace_axis(Dims shape, Int axis, const Dims& middle) {
    shape.insert(shape.erase(shape.begin() + axis), middle.begin(), middle.end());
    return shape;
}

/// ONNX's `Gather`.
TensorId take(Program& program, TensorId data, Int axis, TensorId indices) {
    const Dims shape = program[data].shape;
    const Dims middle = program[indices].shape;
    Primitive gather{.kind = Kind::gather, .dtype = program[data].dtype, .shape = replace_axis(shape, axis, middle)};
    gather.operands = {data, program.reshape(indices, replace_axis(Dims(shape.size(), 1), axis, middle))};
    for (Int i = 0; i < static_cast<Int>(shape.size()); ++i)
        gather.axes.push_back(i < axis ? i : i == axis ? -1 : i + static_cast<Int>(middle.size()) - 1);
    return program.add(std::move(gather));
}

bool gather(Lowering& in) {
    const Int axis = in.axis(0);
    Dims shape = in.shape(0);
    if (const Tensor index = in.constant(1); index && index.size() == 1) {
        Dims starts(shape.size(), 0);
        starts[axis] = index.int_at(0) < 0 ? index.int_at(0) + shape[axis] : index.int_at(0);
        if (starts[axis] >= 0 && starts[axis] < shape[axis]) {
            shape[axis] = 1;
            return in.give(in.program.slice(in.in(0), starts, Dims(shape.size(), 1), shape));
        }
    }
    return in.give(take(in.program, in.in(0), axis, in.in(1)));
}

bool gather_elements(Lowering& in) {
    Primitive gather{.kind = Kind::gather, .dtype = in.type(), .shape = in.shape(1), .operands = {in.in(0), in.in(1)}};
    gather.axes = iota(gather.shape.size());
    gather.axes[in.axis(0)] = -1;
    for (const Int axis : gather.axes)
        if (axis >= 0 && gather.shape[axis] > in.shape(0)[axis])
            return false;
    return in.give(in.program.add(std::move(gather)));
}

bool gather_nd(Lowering& in) {
    const Int batch = in.attributes.get_int("batch_dims", 0);
    Dims column = in.shape(1);
    const Int depth = std::exchange(column.back(), 1);
    const Int lead = static_cast<Int>(column.size()) - 1;
    Primitive gather{.kind = Kind::gather, .dtype = in.type(), .shape = in.result_shape(), .operands = {in.in(0)}};
    Dims padded = column;
    padded.resize(gather.shape.size(), 1);
    for (Int axis = 0; axis < static_cast<Int>(in.shape(0).size()); ++axis) {
        if (axis < batch && in.shape(0)[axis] != column[axis])
            return false;
        gather.axes.push_back(axis < batch ? axis : axis < batch + depth ? -1 : lead + axis - batch - depth);
        if (gather.axes.back() >= 0)
            continue;
        Dims starts(column.size(), 0);
        starts.back() = axis - batch;
        const TensorId part = in.program.slice(in.in(1), starts, Dims(column.size(), 1), column);
        gather.operands.push_back(in.program.reshape(part, padded));
    }
    return in.give(in.program.add(std::move(gather)));
}

/// At constant places, it is a gather from the data and the updates side by side.
bool scatter_nd(Lowering& in) {
    const Tensor places = in.constant(1);
    const Dims shape = in.shape(0);
    if (!places || in.attributes.get_string("reduction", "none") != "none" || places.rank() == 0)
        return false;
    const Int depth = places.shape().back();
    const Int rows = product(std::span(shape).first(depth)), columns = product(shape) / rows;
    const Int updates = static_cast<Int>(places.size()) / depth;
    if (rows > 4 * updates + 4096 || product(in.shape(2)) != updates * columns)
        return false;
    Dims sources = iota(rows);
    for (Int update = 0; update < updates; ++update) {
        Int row = 0;
        for (Int axis = 0; axis < depth; ++axis) {
            const Int index = places.int_at(update * depth + axis);
            if (index < -shape[axis] || index >= shape[axis])
                return false;
            row = row * shape[axis] + from_front(index, shape[axis]);
        }
        sources[row] = rows + update;
    }
    Program& program = in.program;
    const std::vector<TensorId> pieces{program.reshape(in.in(0), {rows, columns}),
                                       program.reshape(in.in(2), {updates, columns})};
    const TensorId both =
        program.add({.kind = Kind::concat, .dtype = in.type(), .shape = {rows + updates, columns}, .operands = pieces});
    return in.give(take(program, both, 0, program.constant(Tensor::list(sources))));
}

bool triangle(Lowering& in) {
    const Dims shape = in.shape(0);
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
Tensor source_positions(const Lowering& in, DType type, Int size, std::vector<Tensor> rest) {
    ir::Attributes attributes = in.attributes;
    attributes.erase("axes");
    rest.insert(rest.begin(), Tensor::from_ints(type, {size}, iota(size)));
    return ops::evaluate(in.node.op, attributes, rest, 1)[0];
}

bool pad(Lowering& in) {
    const Dims shape = in.shape(0);
    const auto axes = axes_of(in, 3, shape.size());
    if (!in.constant(1) || !axes)
        return false;
    const Dims pads = in.constant(1).to_ints();
    const Dims order = in.order_of(in.in(0));
    const bool is_constant = in.attributes.get_string("mode", "constant") == "constant";
    TensorId result = in.reorder(in.in(0), order);
    Dims starts(shape.size(), 0);
    for (std::size_t i = 0; i < axes->size(); ++i) {
        const Int axis = (*axes)[i];
        const Dims ends{pads[i], pads[i + axes->size()]};
        starts[axis] = ends[0];
        if (is_constant || ends == Dims{0, 0})
            continue;
        const Tensor positions = source_positions(in, DType::i64, shape[axis], {Tensor::list(ends)});
        result = take(in.program, result, inverse(order)[axis], in.program.constant(positions));
    }
    if (is_constant && in.has(2) && product(in.shape(2)) != 1)
        return false;
    if (is_constant)
        result = in.program.pad(result, permute(starts, order), permute(in.result_shape(), order),
                                in.has(2) ? in.in(2) : in.number(0, in.type()));
    return in.give_from(result, order);
}

/// The elements of `data` at fractional `positions` along `axis`, interpolated linearly.
TensorId sample(Program& program, TensorId data, Int axis, const std::vector<double>& positions) {
    const Int last = program[data].shape[axis] - 1;
    Dims below, above;
    std::vector<double> near, far;
    for (const double position : positions) {
        below.push_back(std::clamp<Int>(static_cast<Int>(position), 0, last));
        far.push_back(position - below.back());
        near.push_back(1 - far.back());
        above.push_back(std::min(below.back() + (far.back() == 0 ? 0 : 1), last));
    }
    const TensorId low = take(program, data, axis, program.constant(Tensor::list(below)));
    if (below == above)
        return low;
    const TensorId high = take(program, data, axis, program.constant(Tensor::list(above)));
    const Dims along = replace_axis(Dims(program[data].shape.size(), 1), axis, {static_cast<Int>(positions.size())});
    const auto scaled = [&](TensorId side, const std::vector<double>& weights) {
        const Tensor table = Tensor::from_doubles(program[data].dtype, along, weights);
        return program.map(Scalar::mul, {side, program.constant(table)});
    };
    return program.map(Scalar::add, {scaled(low, near), scaled(high, far)});
}

bool resize(Lowering& in) {
    const ir::Attributes& attributes = in.attributes;
    const std::string mode = attributes.get_string("mode", "nearest");
    const bool by_size = in.has(3) && product(in.shape(3)) > 0;
    if ((mode != "nearest" && (mode != "linear" || !is_float(in.type()))) || attributes.get_int("antialias", 0) != 0 ||
        attributes.get_string("coordinate_transformation_mode", "") == "tf_crop_and_resize" ||
        attributes.get_string("keep_aspect_ratio_policy", "stretch") != "stretch" || product(in.shape(0)) == 0 ||
        (!by_size && !in.constant(2)))
        return false;
    const Dims shape = in.shape(0);
    const Dims axes = attributes.get_ints("axes", iota(shape.size()));
    // An output is reordered while it is still small, and its rows are mixed last, as whole vectors.
    const bool is_output = in.graph()[in.node.outputs[0]].is_output();
    const Dims order = is_output ? iota(shape.size()) : in.order_of(in.in(0));
    TensorId result = in.reorder(in.in(0), order);
    for (std::size_t i = axes.size(); i-- > 0;) {
        const Int axis = from_front(axes[i], shape.size());
        std::vector<Tensor> rest(3);
        if (by_size)
            rest[2] = Tensor::list(Dims{in.result_shape()[axis]});
        else
            rest[1] = Tensor::scalar(DType::f32, in.constant(2).double_at(i)).reshaped({1});
        const Tensor positions = source_positions(in, DType::f64, shape[axis], std::move(rest));
        if (positions != Tensor::from_ints(DType::f64, {shape[axis]}, iota(shape[axis])))
            result = sample(in.program, result, inverse(order)[axis], positions.to_doubles());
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
        {"Identity", reshape},
        {"Reshape", reshape},
        {"Flatten", reshape},
        {"Squeeze", reshape},
        {"Unsqueeze", reshape},
        {"Dropout", dropout},
        {"Transpose", transpose},
        {"Slice", slice},
        {"Split", split},
        {"Expand", [](Lowering& in) { return in.give(in.program.broadcast(in.in(0), in.result_shape())); }},
        {"Tile", tile},
        {"ConstantOfShape", fill},
        {"Concat", concat},
        {"Pad", pad},
        {"Gather", gather},
        {"GatherElements", gather_elements},
        {"GatherND", gather_nd},
        {"ScatterND", scatter_nd},
        {"Trilu", triangle},
        {"Resize", resize},
    });
}

} // namespace reweave::fusion
