#include "fusion/program.hpp"

#include "support/text.hpp"

#include <algorithm>

namespace reweave::fusion {

Int product(std::span<const Int> dims) {
    Int result = 1;
    for (const Int dim : dims)
        result *= dim;
    return result;
}

Dims iota(std::size_t count) {
    Dims result(count);
    for (std::size_t i = 0; i < count; ++i)
        result[i] = static_cast<Int>(i);
    return result;
}

Dims inverse(const Dims& axes) {
    Dims result(axes.size());
    for (std::size_t i = 0; i < axes.size(); ++i)
        result[axes[i]] = static_cast<Int>(i);
    return result;
}

Size Primitive::rows() const {
    return product(std::span(shape).first(shape.empty() ? 0 : shape.size() - 1));
}

Int Program::typical(const Size& size) const {
    return static_cast<Int>(std::clamp(symbols.typical(size), 1.0, 0x1p44));
}

Dims Program::typical(const Sizes& sizes) const {
    Dims numbers;
    for (const Size& size : sizes)
        numbers.push_back(typical(size));
    return numbers;
}

TensorId Program::add(Primitive primitive) {
    primitive.node = origin;
    primitive.rounds_each_step = rounds_each_step;
    primitive.size = product(primitive.shape);
    primitive.count = 1;
    for (const Size& size : primitive.shape) {
        primitive.count *= static_cast<double>(typical(size));
        symbols.require_at_most(0, size);
    }
    primitives_.push_back(std::move(primitive));
    return size() - 1;
}

TensorId Program::constant(Tensor tensor) {
    Primitive primitive{.kind = Kind::constant, .dtype = tensor.dtype(), .shape = sizes_of(tensor.shape())};
    primitive.opaque = !is_plain(tensor.dtype());
    primitive.constant = std::move(tensor);
    return add(std::move(primitive));
}

TensorId Program::table(DType type, Sizes shape, Sizes parameters, std::function<Tensor(const Dims&)> fill) {
    if (are_known(parameters) && are_known(shape))
        return constant(fill(numbers_of(parameters)).reshaped(numbers_of(shape)));
    return add({.kind = Kind::table,
                .dtype = type,
                .shape = std::move(shape),
                .parameters = std::move(parameters),
                .fill = std::move(fill)});
}

TensorId Program::list(DType type, const Dims& shape, Sizes elements) {
    return table(type, sizes_of(shape), std::move(elements),
                 [type, shape](const Dims& numbers) { return Tensor::from_ints(type, shape, numbers); });
}

TensorId Program::unshaped(TensorId id) const {
    return primitives_[id].kind == Kind::reshape ? primitives_[id].operands[0] : id;
}

TensorId Program::reshape(TensorId source, Sizes shape) {
    if (primitives_[source].shape == shape)
        return source;
    source = unshaped(source);
    const Primitive& from = primitives_[source];
    if (from.shape == shape)
        return source;
    symbols.require_equal(from.size, product(shape));
    if (from.kind == Kind::constant && are_known(shape))
        return constant(from.constant.reshaped(numbers_of(shape)));
    return add(
        {.kind = Kind::reshape, .dtype = from.dtype, .shape = std::move(shape), .operands = {source}, .glue = true});
}

TensorId Program::transpose(TensorId source, Dims axes, bool glue) {
    if (axes == iota(axes.size()))
        return source;
    ir::NodeId node = origin;
    if (const Primitive& inner = primitives_[source]; inner.kind == Kind::transpose) {
        axes = permute(inner.axes, axes);
        node = glue && !inner.glue ? inner.node : node;
        glue = glue && inner.glue;
        source = inner.operands[0];
    }
    const Primitive& from = primitives_[source];
    Sizes shape = permute(from.shape, axes);
    Dims moved = axes;
    std::erase_if(moved, [&](Int axis) { return from.shape[axis] == 1; });
    if (std::is_sorted(moved.begin(), moved.end()))
        return reshape(source, std::move(shape));
    const TensorId id = add({.kind = Kind::transpose,
                             .dtype = from.dtype,
                             .shape = std::move(shape),
                             .operands = {source},
                             .axes = std::move(axes),
                             .glue = glue});
    primitives_[id].node = node;
    return id;
}

TensorId Program::slice(TensorId source, Sizes starts, Dims steps, Sizes shape) {
    const Primitive& from = primitives_[source];
    for (std::size_t axis = 0; axis < shape.size(); ++axis)
        steps[axis] = shape[axis] == 1 ? 1 : steps[axis];      // it may be as large as an integer can be
    if (shape == from.shape && steps == Dims(shape.size(), 1)) // a whole axis can only start at 0
        return source;
    return add({.kind = Kind::slice,
                .dtype = from.dtype,
                .shape = std::move(shape),
                .operands = {source},
                .starts = std::move(starts),
                .steps = std::move(steps)});
}

TensorId Program::fit(TensorId source, Sizes shape) {
    const std::size_t rank = shape.size();
    for (std::size_t axis = 0; axis < rank; ++axis)
        symbols.require_equal(primitives_[source].shape[axis], shape[axis]);
    const TensorId id = slice(source, Sizes(rank, 0), Dims(rank, 1), std::move(shape));
    primitives_[id].glue = primitives_[id].glue || id != source;
    return id;
}

Size Program::meet(const Size& a, const Size& b) {
    if (a == 1 || b == 1)
        return a == 1 ? b : a;
    if (!symbols.guess_equal(a, b))
        fail<TooGeneral>("the sizes ", a, " and ", b, " may broadcast");
    return ir::length_of(b) < ir::length_of(a) ? b : a;
}

TensorId Program::with_rank(TensorId source, std::size_t rank) {
    Sizes shape = primitives_[source].shape;
    shape.insert(shape.begin(), rank - shape.size(), 1);
    return reshape(source, std::move(shape));
}

TensorId Program::broadcast(TensorId source, Sizes shape) {
    source = with_rank(source, shape.size());
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
        const Size& size = primitives_[source].shape[axis];
        if (shape[axis] == 1)
            symbols.require_equal(size, 1);
        meet(size, shape[axis]);
    }
    const Primitive& from = primitives_[source];
    if (from.shape == shape)
        return source;
    return add({.kind = Kind::broadcast, .dtype = from.dtype, .shape = std::move(shape), .operands = {source}});
}

TensorId Program::pad(TensorId source, Sizes starts, Sizes shape, TensorId fill) {
    if (shape == primitives_[source].shape && starts == Sizes(shape.size(), 0))
        return source;
    fill = reshape(fill, {});
    return add({.kind = Kind::pad,
                .dtype = primitives_[source].dtype,
                .shape = std::move(shape),
                .operands = {source, fill},
                .starts = std::move(starts)});
}

TensorId Program::map(Scalar function, std::vector<TensorId> operands) {
    std::size_t rank = 0;
    for (const TensorId operand : operands)
        rank = std::max(rank, primitives_[operand].shape.size());
    Sizes shape(rank, 1);
    for (TensorId& operand : operands) {
        operand = with_rank(operand, rank);
        for (std::size_t axis = 0; axis < rank; ++axis)
            shape[axis] = meet(shape[axis], primitives_[operand].shape[axis]);
    }
    const bool compares = function >= Scalar::equal && function <= Scalar::less_equal;
    const DType type = compares ? DType::boolean : primitives_[operands.back()].dtype;
    return add({.kind = Kind::map,
                .dtype = type,
                .shape = std::move(shape),
                .operands = std::move(operands),
                .function = function});
}

TensorId Program::cast(TensorId source, DType type) {
    if (primitives_[source].dtype == type)
        return source;
    if (const Tensor& zero = primitives_[source].constant;
        zero && zero.size() == 1 && type == DType::f32 && is_integer(zero.dtype()) && size_of(zero.dtype()) <= 2)
        return constant(Tensor::scalar(type, zero.double_at(0)).reshaped(zero.shape()));
    // A window over bytes sums whole numbers, and does so in `f32`.
    if (const Primitive& whole = primitives_[source]; whole.kind == Kind::map && whole.function == Scalar::cast)
        if (const Primitive& sums = primitives_[whole.operands[0]];
            type == DType::f32 && sums.kind == Kind::window && primitives_[sums.operands[0]].dtype == DType::u8)
            return whole.operands[0];
    const TensorId id = map(Scalar::cast, {source});
    primitives_[id].dtype = type;
    return id;
}

void Program::remove_dead() {
    std::vector<bool> live(size());
    for (const Output& output : outputs)
        live[output.tensor] = true;
    for (TensorId id = size(); id-- > 0;) {
        live[id] = live[id] || std::ranges::any_of(primitives_[id].symbols, [](Int symbol) { return symbol >= 0; });
        for (const TensorId operand : primitives_[id].operands)
            live[operand] = live[operand] || live[id];
    }
    // An anchor writes its further results whether or not they are read.
    for (TensorId id = 0; id < size(); ++id)
        if (const Primitive& result = primitives_[id]; result.kind == Kind::result)
            live[id] = live[id] || (live[result.operands[0]] && primitives_[result.operands[0]].is_anchor());
    std::vector<TensorId> renamed(size(), no_tensor);
    std::vector<Primitive> kept;
    for (TensorId id = 0; id < size(); ++id) {
        if (!live[id])
            continue;
        renamed[id] = static_cast<TensorId>(kept.size());
        kept.push_back(std::move(primitives_[id]));
        for (TensorId& operand : kept.back().operands)
            operand = renamed[operand];
    }
    for (Output& output : outputs)
        output.tensor = renamed[output.tensor];
    primitives_ = std::move(kept);
}

std::vector<std::vector<TensorId>> Program::users() const {
    std::vector<std::vector<TensorId>> result(size());
    for (TensorId id = 0; id < size(); ++id)
        for (const TensorId operand : primitives_[id].operands)
            if (result[operand].empty() || result[operand].back() != id)
                result[operand].push_back(id);
    return result;
}

} // namespace reweave::fusion
