#include "fusion/program.hpp"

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

Dims permute(const Dims& values, const Dims& axes) {
    Dims result = axes;
    for (Int& entry : result)
        entry = values[entry];
    return result;
}

Dims inverse(const Dims& axes) {
    Dims result(axes.size());
    for (std::size_t i = 0; i < axes.size(); ++i)
        result[axes[i]] = static_cast<Int>(i);
    return result;
}

Dims dense_strides(const Dims& shape) {
    Dims strides(shape.size(), 1);
    for (std::size_t i = shape.size(); i > 1; --i)
        strides[i - 2] = strides[i - 1] * shape[i - 1];
    return strides;
}

Int Primitive::size() const {
    return product(shape);
}

TensorId Program::add(Primitive primitive) {
    primitive.node = origin;
    primitives_.push_back(std::move(primitive));
    return size() - 1;
}

TensorId Program::constant(Tensor tensor) {
    Primitive primitive{.kind = Kind::constant, .dtype = tensor.dtype(), .shape = tensor.shape()};
    primitive.constant = std::move(tensor);
    return add(std::move(primitive));
}

TensorId Program::unshaped(TensorId id) const {
    return primitives_[id].kind == Kind::reshape ? primitives_[id].operands[0] : id;
}

TensorId Program::reshape(TensorId source, Dims shape) {
    if (primitives_[source].shape == shape)
        return source;
    source = unshaped(source);
    const Primitive& from = primitives_[source];
    if (from.shape == shape)
        return source;
    if (from.kind == Kind::constant)
        return constant(from.constant.reshaped(std::move(shape)));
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
    Dims shape = permute(from.shape, axes);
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

TensorId Program::slice(TensorId source, Dims starts, Dims steps, Dims shape) {
    const Primitive& from = primitives_[source];
    for (std::size_t axis = 0; axis < shape.size(); ++axis)
        steps[axis] = shape[axis] == 1 ? 1 : steps[axis]; // it may be as large as an integer can be
    if (shape == from.shape && steps == Dims(shape.size(), 1))
        return source;
    return add({.kind = Kind::slice,
                .dtype = from.dtype,
                .shape = std::move(shape),
                .operands = {source},
                .starts = std::move(starts),
                .steps = std::move(steps)});
}

TensorId Program::with_rank(TensorId source, std::size_t rank) {
    Dims shape = primitives_[source].shape;
    shape.insert(shape.begin(), rank - shape.size(), 1);
    return reshape(source, std::move(shape));
}

TensorId Program::broadcast(TensorId source, Dims shape) {
    source = with_rank(source, shape.size());
    const Primitive& from = primitives_[source];
    if (from.shape == shape)
        return source;
    return add({.kind = Kind::broadcast, .dtype = from.dtype, .shape = std::move(shape), .operands = {source}});
}

TensorId Program::pad(TensorId source, Dims starts, Dims shape, TensorId fill) {
    if (shape == primitives_[source].shape && starts == Dims(shape.size(), 0))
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
    Dims shape(rank, 1);
    for (TensorId& operand : operands) {
        operand = with_rank(operand, rank);
        for (std::size_t axis = 0; axis < rank; ++axis)
            shape[axis] = std::max(shape[axis], primitives_[operand].shape[axis]);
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
    const TensorId id = map(Scalar::cast, {source});
    primitives_[id].dtype = type;
    return id;
}

void Program::remove_dead() {
    std::vector<bool> live(size());
    for (const Output& output : outputs)
        live[output.tensor] = true;
    for (TensorId id = size(); id-- > 0;)
        for (const TensorId operand : primitives_[id].operands)
            live[operand] = live[operand] || live[id];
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
