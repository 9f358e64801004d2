// Reductions, running sums and normalisations.
#include "fusion/lowering.hpp"

#include <algorithm>
#include <utility>

namespace reweave::fusion {
namespace {

bool give_reduction(Lowering& in, Scalar function, bool mean, const Dims& axes) {
    const DType type = in.type();
    if (type == DType::boolean || (mean && !is_float(type)))
        return false;
    const Dims order = in.order_of(in.in(0));
    const TensorId input = in.reorder(in.in(0), order);
    Primitive reduction{.kind = Kind::reduce, .dtype = type, .shape = in.program[input].shape, .operands = {input}};
    reduction.function = function;
    Size count = 1;
    for (std::size_t axis = 0; axis < order.size(); ++axis) {
        if (reduction.shape[axis] != 1 && std::find(axes.begin(), axes.end(), order[axis]) != axes.end()) {
            reduction.axes.push_back(static_cast<Int>(axis));
            count = count * std::exchange(reduction.shape[axis], 1);
        }
    }
    if (count == 1)
        return in.give(in.in(0));
    TensorId result = in.program.add(std::move(reduction));
    if (mean)
        result = in.program.map(Scalar::div, {result, in.program.list(type, {}, {count})});
    return in.give_from(result, order);
}

bool reduce(Lowering& in, Scalar function, bool mean = false) {
    if (in.has(1) && !in.constant(1))
        return false;
    const std::size_t rank = in.shape(0).size();
    Dims axes = in.has(1) ? in.constant(1).to_ints() : Dims();
    if (axes.empty() && in.attributes.get_int("noop_with_empty_axes", 0) == 0)
        axes = iota(rank);
    for (Int& axis : axes)
        axis += axis < 0 ? static_cast<Int>(rank) : 0;
    return give_reduction(in, function, mean, axes);
}

bool global_pool(Lowering& in, Scalar function) {
    Dims axes = iota(in.shape(0).size());
    std::erase_if(axes, [](Int axis) { return axis < 2; });
    return give_reduction(in, function, function == Scalar::add, axes);
}

TensorId along(Program& program, Scalar function, TensorId input, Int axis) {
    Sizes shape = program[input].shape;
    if (std::exchange(shape[axis], 1) == 1)
        return input;
    return program.add({.kind = Kind::reduce,
                        .dtype = program[input].dtype,
                        .shape = shape,
                        .operands = {input},
                        .function = function,
                        .axes = {axis}});
}

/// The first or last position that holds the extreme, or a NaN.
bool arg_extreme(Lowering& in, Scalar function) {
    const Sizes shape = in.shape(0);
    if (shape.empty() || in.type() == DType::boolean)
        return false;
    Program& program = in.program;
    const Int axis = in.axis(0);
    const bool last = in.attributes.get_int("select_last_index", 0) != 0;
    const TensorId x = in.in(0), position = in.positions(shape, axis);
    const TensorId other = program.list(DType::i64, {}, {last ? 0 : shape[axis]});
    program.symbols.require_at_most(min(product(in.result_shape()), 1), shape[axis]);
    const TensorId extreme = program.map(Scalar::equal, {x, along(program, function, x, axis)});
    const TensorId unless_nan = program.map(Scalar::select, {program.map(Scalar::equal, {x, x}), other, position});
    const TensorId candidates = program.map(Scalar::select, {extreme, position, unless_nan});
    return in.give(along(program, last ? Scalar::max : Scalar::min, candidates, axis));
}

bool cumulative_sum(Lowering& in) {
    const std::size_t rank = in.shape(0).size();
    if (!in.constant(1) || in.constant(1).size() != 1 || in.type() == DType::boolean)
        return false;
    const Int axis = from_front(in.constant(1).int_at(0), rank);
    if (axis < 0 || std::cmp_greater_equal(axis, rank))
        return false;
    const Dims order = in.order_of(in.in(0));
    const TensorId input = in.reorder(in.in(0), order);
    return in.give_from(in.program.add({.kind = Kind::cumulative,
                                        .dtype = in.type(),
                                        .shape = in.program[input].shape,
                                        .operands = {input},
                                        .axis = inverse(order)[axis],
                                        .exclusive = in.attributes.get_int("exclusive", 0) != 0,
                                        .reversed = in.attributes.get_int("reverse", 0) != 0}),
                        order);
}

TensorId normalize(Lowering& in, TensorId input, Norm norm) {
    return in.program.add({.kind = Kind::normalize,
                           .shape = in.program[input].shape,
                           .operands = {input},
                           .norm = norm,
                           .epsilon = norm >= Norm::standardize ? in.real("epsilon") : 0});
}

bool softmax(Lowering& in, Norm norm) {
    if (in.type() != DType::f32 || in.shape(0).empty())
        return false;
    Dims order = in.order_of(in.in(0));
    std::erase(order, in.axis(-1));
    order.push_back(in.axis(-1));
    return in.give_from(normalize(in, in.reorder(in.in(0), order), norm), order);
}

bool layer_normalization(Lowering& in, Norm norm) {
    const Sizes shape = in.shape(0);
    if (in.type() != DType::f32 || in.type(1) != DType::f32 || shape.empty() || !in.has_one_result())
        return false;
    Sizes rows(shape.begin(), shape.begin() + in.axis(-1));
    rows.push_back(product(std::span(shape).subspan(rows.size())));
    const TensorId standard = in.program.reshape(normalize(in, in.program.reshape(in.in(0), rows), norm), shape);
    const TensorId scaled = in.program.map(Scalar::mul, {standard, in.in(1)});
    const TensorId result = in.has(2) ? in.program.map(Scalar::add, {scaled, in.in(2)}) : scaled;
    return in.program[result].shape.size() == shape.size() && in.give(result);
}

} // namespace

void add_reductions(Lowerers& table) {
    table.insert({
        {"ReduceSum", +[](Lowering& in) { return reduce(in, Scalar::add); }},
        {"ReduceMean", +[](Lowering& in) { return reduce(in, Scalar::add, true); }},
        {"ReduceProd", +[](Lowering& in) { return reduce(in, Scalar::mul); }},
        {"ReduceMax", +[](Lowering& in) { return reduce(in, Scalar::max); }},
        {"ReduceMin", +[](Lowering& in) { return reduce(in, Scalar::min); }},
        {"GlobalAveragePool", +[](Lowering& in) { return global_pool(in, Scalar::add); }},
        {"GlobalMaxPool", +[](Lowering& in) { return global_pool(in, Scalar::max); }},
        {"Softmax", +[](Lowering& in) { return softmax(in, Norm::softmax); }},
        {"LogSoftmax", +[](Lowering& in) { return softmax(in, Norm::log_softmax); }},
        {"LayerNormalization", +[](Lowering& in) { return layer_normalization(in, Norm::standardize); }},
        {"RMSNormalization", +[](Lowering& in) { return layer_normalization(in, Norm::root_mean_square); }},
        {"ArgMax", +[](Lowering& in) { return arg_extreme(in, Scalar::max); }},
        {"ArgMin", +[](Lowering& in) { return arg_extreme(in, Scalar::min); }},
        {"CumSum", cumulative_sum},
    });
}

} // namespace reweave::fusion
