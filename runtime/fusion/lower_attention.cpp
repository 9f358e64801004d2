// Attention as two products around a softmax, which the planner can chain. ONNX's function body
// would scale and copy the queries and keys first.
#include "fusion/lower.hpp"
#include "fusion/lowering.hpp"

#include <cmath>
#include <limits>

namespace reweave::fusion {
namespace {

constexpr double excluded = -std::numeric_limits<double>::infinity();

/// Input `input` as [batch, heads, positions, size].
TensorId by_heads(Lowering& in, std::size_t input, std::string_view attribute) {
    const Dims shape = in.shape(input);
    if (shape.size() == 4)
        return in.in(input);
    const Int heads = in.attributes.get_int(attribute, 1);
    return in.program.transpose(in.program.reshape(in.in(input), {shape[0], shape[1], heads, shape[2] / heads}),
                                {0, 2, 1, 3});
}

/// With an axis for the heads that share a key: [batch, groups, heads in each, rows, columns].
TensorId by_groups(Program& program, TensorId tensor, Int groups) {
    const Dims shape = program[tensor].shape;
    return program.reshape(tensor, {shape[0], groups, shape[1] / groups, shape[2], shape[3]});
}

TensorId with_masks(Lowering& in, TensorId scores) {
    Program& program = in.program;
    if (in.has(3)) {
        TensorId bias = in.in(3);
        if (in.type(3) == DType::boolean)
            bias = program.map(Scalar::select, {bias, in.number(0, DType::f32), in.number(excluded, DType::f32)});
        scores = program.map(Scalar::add, {scores, bias});
    }
    if (in.attributes.get_int("is_causal", 0) == 0)
        return scores;
    const Dims shape = program[scores].shape;
    const TensorId visible = program.map(Scalar::less_equal, {in.positions(shape, 3), in.positions(shape, 2)});
    return program.map(Scalar::select, {visible, scores, in.number(excluded, DType::f32)});
}

bool attention(Lowering& in) {
    if (!is_plain_attention(in.graph(), in.node))
        return false;
    Program& program = in.program;
    const TensorId query = by_heads(in, 0, "q_num_heads");
    const TensorId key = program.transpose(by_heads(in, 1, "kv_num_heads"), {0, 1, 3, 2});
    const TensorId value = by_heads(in, 2, "kv_num_heads");
    const Int groups = program[key].shape[1];
    Dims shape = program[query].shape;
    const double scale = in.attributes.has("scale") ? in.attributes.get_float("scale", 1) : 1 / std::sqrt(shape[3]);

    shape[3] = program[key].shape[3];
    TensorId scores = multiply(program, by_groups(program, query, groups), by_groups(program, key, groups));
    scores = with_masks(in, program.map(Scalar::mul, {program.reshape(scores, shape), in.number(scale, DType::f32)}));
    if (program[scores].shape != shape)
        return false;
    scores = program.add({.kind = Kind::normalize, .shape = shape, .operands = {scores}, .norm = Norm::softmax});

    shape[3] = program[value].shape[3];
    const TensorId result = program.reshape(
        multiply(program, by_groups(program, scores, groups), by_groups(program, value, groups)), shape);
    return in.give(in.shape(0).size() == 4 ? result : program.transpose(result, {0, 2, 1, 3}));
}

} // namespace

bool is_plain_attention(const ir::Graph& graph, const ir::Node& node) {
    for (std::size_t input = 0; input < node.inputs().size(); ++input) {
        if (!node.input(input))
            continue;
        const ir::Facts& facts = graph[node.input(input)].facts;
        if (input > 3 || !facts.shape.is_static() || facts.shape.rank() == 0 || facts.shape.rank() > 4 ||
            (facts.dtype != DType::f32 && facts.dtype != DType::boolean))
            return false;
    }
    for (std::size_t output = 1; output < node.outputs.size(); ++output)
        if (graph[node.outputs[output]].is_used())
            return false;
    // A mask that is shorter than the keys is padded, not broadcast.
    const ir::Shape& keys = graph[node.input(1)].facts.shape;
    return node.attributes.get_float("softcap", 0) == 0 && node.attributes.get_float("scale", 1) >= 0 &&
           (!node.input(3) || graph[node.input(3)].facts.shape.dims().back() == keys[keys.rank() - 2]);
}

void add_attention(Lowerers& table) {
    table.emplace("Attention", attention);
}

} // namespace reweave::fusion
