#include "optimize/permuted.hpp"

#include "ops/infer.hpp"
#include "ops/traits.hpp"

#include <algorithm>
#include <numeric>

namespace reweave::optimizing {
namespace {

using ir::Ints;
using ir::NodeId;
using ir::ValueId;

const Tensor& constant(const ir::Graph& graph, ValueId value) {
    static const Tensor none;
    return value ? graph[value].facts.constant : none;
}

std::int64_t rank_of(const ir::Graph& graph, const ir::Node& node) {
    return static_cast<std::int64_t>(graph[node.input(0)].facts.shape.rank());
}

/// Older opsets need an empty tensor where an input is left out.
bool is_given(const ir::Graph& graph, ValueId value) {
    return value && graph[value].facts.shape != ir::Shape({0});
}

Ints from_front(Ints axes, std::int64_t rank) {
    for (std::int64_t& axis : axes)
        axis += axis < 0 ? rank : 0;
    return axes;
}

bool can_permute_resize(const ir::Graph& graph, const ir::Node& node, bool may_round) {
    const ValueId amounts = node.input(is_given(graph, node.input(3)) ? 3 : 2);
    return amounts && !is_given(graph, node.input(1)) && (constant(graph, amounts) || graph[amounts].facts.elements) &&
           (may_round || node.attributes.get_string("mode", "nearest") == "nearest");
}

/// The tensor, made of lists with an entry for each axis, with each list in `order`.
ValueId permuted_lists(ir::Graph& graph, ValueId value, const Ints& order, std::uint32_t position) {
    const Tensor lists = graph[value].facts.constant;
    Ints indices;
    for (std::size_t first = 0; first < (lists ? lists.size() : order.size()); first += order.size())
        for (const std::int64_t axis : order)
            indices.push_back(static_cast<std::int64_t>(first) + axis);
    if (lists && is_float(lists.dtype()))
        return graph.add_constant(
            Tensor::from_doubles(lists.dtype(), lists.shape(), gather(lists.to_doubles(), indices)));
    if (lists)
        return graph.add_constant(Tensor::from_ints(lists.dtype(), lists.shape(), gather(lists.to_ints(), indices)));
    const ValueId picks = graph.add_constant(Tensor::list(indices));
    const NodeId id = graph.add_node(ir::Op("Gather"), {value, picks}, 1, {}, position);
    ops::infer(graph, id);
    return graph[id].outputs[0];
}

/// The dimensions that the node asks for, picked from the Shape of the permuted data.
ValueId permuted_shape(ir::Graph& graph, const ir::Node& node, ValueId data, const Ints& places) {
    const std::int64_t rank = std::ssize(places);
    const auto bound = [&](std::string_view name, std::int64_t fallback) {
        const std::int64_t at = node.attributes.get_int(name, fallback);
        return std::clamp<std::int64_t>(at < 0 ? at + rank : at, 0, rank);
    };
    const Ints picked(places.begin() + bound("start", 0),
                      places.begin() + std::max(bound("start", 0), bound("end", rank)));
    const NodeId whole = graph.add_node(node.op, {data}, 1, {}, node.position);
    ops::infer(graph, whole);
    const ValueId picks = graph.add_constant(Tensor::list(picked));
    const NodeId id = graph.add_node(ir::Op("Gather"), {graph[whole].outputs[0], picks}, 1, {}, node.position);
    ops::infer(graph, id);
    return graph[id].outputs[0];
}

} // namespace

Ints inverse(const Ints& order) {
    Ints places(order.size());
    for (std::size_t i = 0; i < order.size(); ++i)
        places[static_cast<std::size_t>(order[i])] = static_cast<std::int64_t>(i);
    return places;
}

std::size_t permutable_operands(const ir::Graph& graph, NodeId id, bool may_round) {
    const ir::Node& node = graph[id];
    const auto has_rank = [&](ValueId value) {
        return !value || (graph[value].facts.kind == ir::Facts::Kind::tensor && graph[value].facts.shape.has_rank());
    };
    if (node.legacy || node.callee || !node.input(0) || !std::ranges::all_of(node.operands, has_rank) ||
        !std::ranges::all_of(node.outputs, has_rank))
        return 0;
    const ops::Traits& traits = ops::traits(node.op);
    const auto is_constant = [&](std::size_t i) { return static_cast<bool>(constant(graph, node.input(i))); };
    if (node.op.is("Clip"))
        return 1;
    if (traits.elementwise || node.op.is("Concat"))
        return node.operands.size();
    bool fits = node.op.is("Split") || node.op.is("Shape");
    if (traits.reduce)
        fits = is_constant(1) && constant(graph, node.input(1)).size() > 0 &&
               (may_round || node.op.is("ReduceMax") || node.op.is("ReduceMin"));
    else if (node.op.is("Slice") || node.op.is("Pad"))
        fits = node.input(3) ? is_constant(3) : is_constant(1);
    else if (node.op.is("Tile"))
        fits = is_constant(1);
    else if (node.op.is("Gather"))
        fits = graph[node.input(1)].facts.shape.rank() == 1 && !is_constant(0);
    else if (node.op.is("Resize"))
        fits = can_permute_resize(graph, node, may_round);
    return fits ? 1 : 0;
}

Ints result_order(const ir::Graph& graph, NodeId id, const Ints& order) {
    const ir::Node& node = graph[id];
    if (node.op.is("Shape"))
        return {};
    if (!ops::traits(node.op).reduce || node.attributes.get_int("keepdims", 1) != 0)
        return order;
    const Ints reduced = from_front(constant(graph, node.input(1)).to_ints(), rank_of(graph, node));
    Ints left;
    for (const std::int64_t axis : order)
        if (std::ranges::count(reduced, axis) == 0)
            left.push_back(axis - std::ranges::count_if(reduced, [&](std::int64_t gone) { return gone < axis; }));
    return std::ranges::is_sorted(left) ? Ints() : left;
}

std::vector<ValueId> add_permuted(ir::Graph& graph, NodeId id, std::vector<ValueId> data, const Ints& order) {
    ir::Node node = graph[id];
    const Ints places = inverse(order);
    const std::int64_t rank = std::ssize(order);
    if (node.op.is("Shape"))
        return {permuted_shape(graph, node, data[0], places)};

    std::vector<ValueId> operands = node.operands;
    std::ranges::copy(data, operands.begin());
    const auto moved = [&](const Ints& axes) { return gather(places, from_front(axes, rank)); };
    const auto move_axes = [&](std::size_t i, const Ints& axes, DType type) {
        operands.resize(std::max(operands.size(), i + 1));
        operands[i] = graph.add_constant(Tensor::from_ints(type, {std::ssize(axes)}, moved(axes)));
    };
    if (node.op.is("Concat") || node.op.is("Split") || node.op.is("Gather")) {
        node.attributes.set("axis", moved({node.attributes.get_int("axis", 0)})[0]);
    } else if (ops::traits(node.op).reduce) {
        move_axes(1, constant(graph, node.input(1)).to_ints(), DType::i64);
    } else if ((node.op.is("Slice") || node.op.is("Pad")) && node.input(3)) {
        move_axes(3, constant(graph, node.input(3)).to_ints(), graph[node.input(3)].facts.dtype);
    } else if (node.op.is("Slice")) {
        Ints leading(constant(graph, node.input(1)).size());
        std::iota(leading.begin(), leading.end(), 0);
        move_axes(3, leading, graph[node.input(1)].facts.dtype);
    } else if (node.op.is("Resize") && node.attributes.has("axes")) {
        node.attributes.set("axes", moved(node.attributes.get_ints("axes")));
    } else if (node.op.is("Pad") || node.op.is("Tile") || node.op.is("Resize")) {
        const std::size_t lists = !node.op.is("Resize") ? 1 : (is_given(graph, node.input(3)) ? 3 : 2);
        operands[lists] = permuted_lists(graph, operands[lists], order, node.position);
    }

    const std::uint32_t position = node.position;
    const NodeId twin = graph.add_copy(std::move(node), std::move(operands), position);
    ops::infer(graph, twin);
    // Inference would give new names to the sizes that it cannot tell.
    const Ints left = result_order(graph, id, order);
    for (std::size_t slot = 0; slot < graph[twin].outputs.size(); ++slot) {
        const ir::Shape& shape = graph[graph[id].outputs[slot]].facts.shape;
        graph[graph[twin].outputs[slot]].facts.shape = left.empty() ? shape : gather(shape.dims(), left);
    }
    return graph[twin].outputs;
}

} // namespace reweave::optimizing
