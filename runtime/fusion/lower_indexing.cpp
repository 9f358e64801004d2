// Gathers and scatters, which find their places in the same two ways.
#include "fusion/lowering.hpp"

#include <algorithm>
#include <utility>

namespace reweave::fusion {
namespace {

/// Where each element of a gather's result, or of a scatter's updates, is in the data.
struct Places {
    Sizes shape;
    Dims axes;
    std::vector<TensorId> indices;
};

/// An index into an empty axis is out of range, and a kernel reads element 0 before it says so.
TensorId add_indexed(Program& program, Primitive primitive, const Places& places) {
    const Sizes& data = program[primitive.operands[0]].shape;
    for (std::size_t axis = 0; axis < data.size(); ++axis)
        if (places.axes[axis] < 0 && !data[axis].is_known())
            program.symbols.require_at_most(min(product(places.shape), 1), data[axis]);
    primitive.dtype = program[primitive.operands[0]].dtype;
    primitive.axes = places.axes;
    primitive.operands.insert(primitive.operands.end(), places.indices.begin(), places.indices.end());
    return program.add(std::move(primitive));
}

TensorId gather_at(Program& program, TensorId data, const Places& places) {
    return add_indexed(program, {.kind = Kind::gather, .shape = places.shape, .operands = {data}}, places);
}

/// The indices give one coordinate, and the others are the element's own.
std::optional<Places> element_places(Lowering& in) {
    Places places{in.shape(1), iota(in.shape(1).size()), {in.in(1)}};
    places.axes[in.axis(0)] = -1;
    for (const Int axis : places.axes) {
        if (axis < 0)
            continue;
        if (ir::is_less(in.shape(0)[axis], places.shape[axis]).value_or(false))
            return std::nullopt;
        in.program.symbols.require_at_most(places.shape[axis], in.shape(0)[axis]);
    }
    return places;
}

/// Each row of the indices gives the leading coordinates of a slice.
std::optional<Places> slice_places(Lowering& in) {
    const Int batch = in.attributes.get_int("batch_dims", 0);
    const Sizes data = in.shape(0);
    Sizes column = in.shape(1);
    if (column.empty())
        return std::nullopt;
    const Int depth = numbers_of(std::span(column).last(1))[0], lead = std::ssize(column) - 1;
    column.back() = 1;
    if (batch + depth > std::ssize(data))
        return std::nullopt;
    Places places{Sizes(column.begin(), column.end() - 1)};
    Sizes padded = places.shape;
    places.shape.insert(places.shape.end(), data.begin() + batch + depth, data.end());
    padded.resize(places.shape.size(), 1);
    for (Int axis = 0; axis < std::ssize(data); ++axis) {
        if (axis < batch && !in.program.symbols.guess_equal(data[axis], column[axis]))
            return std::nullopt;
        places.axes.push_back(axis < batch ? axis : axis < batch + depth ? -1 : lead + axis - batch - depth);
        if (places.axes.back() >= 0)
            continue;
        Sizes starts(column.size(), 0);
        starts.back() = axis - batch;
        const TensorId part = in.program.slice(in.in(1), starts, Dims(column.size(), 1), column);
        places.indices.push_back(in.program.reshape(part, padded));
    }
    return places;
}

bool gather(Lowering& in) {
    const Int axis = in.axis(0);
    Sizes shape = in.shape(0);
    if (const Tensor index = in.constant(1); index && index.size() == 1 && std::abs(index.double_at(0)) < 0x1p44) {
        Sizes starts(shape.size(), 0);
        starts[axis] = index.int_at(0) + (index.int_at(0) < 0 ? shape[axis] : 0);
        const Size least = index.int_at(0) < 0 ? -index.int_at(0) : index.int_at(0) + 1;
        if (!ir::is_less(shape[axis], least).value_or(false)) {
            in.program.symbols.require_at_most(least, std::exchange(shape[axis], 1));
            return in.give(in.program.slice(in.in(0), starts, Dims(shape.size(), 1), shape));
        }
    }
    return in.give(take(in.program, in.in(0), axis, in.in(1)));
}

template <std::optional<Places> (*find)(Lowering&)> bool gather_by(Lowering& in) {
    const std::optional<Places> places = find(in);
    return places && in.give(gather_at(in.program, in.in(0), *places));
}

template <std::optional<Places> (*find)(Lowering&)> bool scatter_by(Lowering& in) {
    static const std::map<std::string, Scalar, std::less<>> reductions{{"none", Scalar::select},
                                                                       {"add", Scalar::add},
                                                                       {"mul", Scalar::mul},
                                                                       {"max", Scalar::max},
                                                                       {"min", Scalar::min}};
    const auto reduction = reductions.find(in.attributes.get_string("reduction", "none"));
    const std::optional<Places> places = find(in);
    if (!places || reduction == reductions.end() || in.shape(2).size() != places->shape.size() ||
        (in.type() == DType::boolean && reduction->second != Scalar::select))
        return false;
    const std::vector<TensorId> operands{in.in(0), in.fit(in.in(2), places->shape)};
    return in.give(add_indexed(
        in.program, {.kind = Kind::scatter, .shape = in.shape(0), .operands = operands, .function = reduction->second},
        *places));
}

} // namespace

TensorId take(Program& program, TensorId data, Int axis, TensorId indices) {
    const Sizes shape = program[data].shape, middle = program[indices].shape;
    Places places{replace_axis(shape, axis, middle)};
    places.indices = {program.reshape(indices, replace_axis(Sizes(shape.size(), 1), axis, middle))};
    for (Int i = 0; i < std::ssize(shape); ++i)
        places.axes.push_back(i < axis ? i : i == axis ? -1 : i + std::ssize(middle) - 1);
    return gather_at(program, data, places);
}

void add_indexing(Lowerers& table) {
    table.insert({
        {"Gather", gather},
        {"GatherElements", gather_by<element_places>},
        {"GatherND", gather_by<slice_places>},
        {"ScatterElements", scatter_by<element_places>},
        {"ScatterND", scatter_by<slice_places>},
    });
}

} // namespace reweave::fusion
