// Attention as one anchor, which also joins the cache that it reads.
#include "fusion/lowering.hpp"
#include "fusion/markers.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

namespace reweave::fusion {
namespace {

constexpr double excluded = -std::numeric_limits<double>::infinity();
// The operator's inputs and outputs.
constexpr std::size_t mask_input = 3, past_input = 4, lengths_input = 6, present_output = 1;

/// Input `input` as [batch, heads, positions, size].
TensorId by_heads(Lowering& in, std::size_t input, std::string_view attribute) {
    const Sizes shape = in.shape(input);
    if (shape.size() == 4)
        return in.in(input);
    const Int heads = in.attributes.get_int(attribute, 1);
    return in.program.transpose(
        in.program.reshape(in.in(input), {shape[0], shape[1], heads, floor_div(shape[2], heads)}), {0, 2, 1, 3});
}

/// What is added to the scores, which have this shape.
TensorId bias_of(Lowering& in, const Sizes& scores) {
    Program& program = in.program;
    const auto number = [&](double value) { return in.number(value, DType::f32); };
    TensorId bias = in.has(mask_input) ? program.with_rank(in.in(mask_input), 4) : number(0);
    if (program[bias].dtype == DType::boolean)
        bias = program.map(Scalar::select, {bias, number(0), number(excluded)});
    // A mask that is shorter than the keys is padded, not broadcast.
    if (in.has(mask_input) && program[bias].shape[3] != scores[3]) {
        program.symbols.require_at_most(program[bias].shape[3], scores[3]);
        bias = program.pad(bias, Sizes(4, 0), replace_axis(program[bias].shape, 3, {scores[3]}), number(excluded));
    }
    if (in.has(lengths_input)) {
        const TensorId lengths = program.reshape(in.in(lengths_input), {scores[0], 1, 1, 1});
        const TensorId used = program.map(Scalar::less, {in.positions(scores, 3), lengths});
        bias = program.map(Scalar::add, {bias, program.map(Scalar::select, {used, number(0), number(excluded)})});
    }
    return program.broadcast(bias, scores);
}

bool is_joined(const Primitive& tensor) {
    return tensor.kind == Kind::concat && tensor.axis == 2 && tensor.operands.size() == 2;
}

bool attention(Lowering& in) {
    if (!is_plain_attention(in.graph(), in.node))
        return false;
    Program& program = in.program;
    const TensorId query = by_heads(in, 0, "q_num_heads");
    std::array fresh{by_heads(in, 1, "kv_num_heads"), by_heads(in, 2, "kv_num_heads")};
    std::array past{no_tensor, no_tensor};
    const bool has_own_cache = in.has(past_input);
    const bool adopts =
        !has_own_cache && in.shape(1).size() == 4 && is_joined(program[fresh[0]]) && is_joined(program[fresh[1]]) &&
        program[program[fresh[0]].operands[0]].shape[2] == program[program[fresh[1]].operands[0]].shape[2];
    for (std::size_t side = 0; side < 2 && (adopts || has_own_cache); ++side) {
        past[side] = adopts ? program[fresh[side]].operands[0] : in.in(past_input + side);
        fresh[side] = adopts ? program[fresh[side]].operands[1] : fresh[side];
    }
    const Sizes shape = program[query].shape, keys = program[fresh[0]].shape;
    const Size length = past[0] == no_tensor ? 0 : program[past[0]].shape[2];
    const Size outputs = program[fresh[1]].shape[3];
    const auto fitted = [&](TensorId tensor, const Size& positions, std::size_t side) {
        return program.fit(tensor, {shape[0], keys[1], positions, side == 0 ? shape[3] : outputs});
    };

    Primitive anchor{.kind = Kind::attention, .shape = {shape[0], shape[2], shape[1], outputs}};
    Attention& form = anchor.attention;
    form.scale = in.attributes.get_float("scale", static_cast<float>(1 / std::sqrt(shape[3].value())));
    form.softcap = in.attributes.get_float("softcap", 0);
    form.has_mask = in.has(mask_input) || in.has(lengths_input);
    form.has_cache = past[0] != no_tensor;
    if (in.attributes.get_int("is_causal", 0) != 0)
        form.horizon = has_own_cache ? length : 0;
    const auto& uses = in.graph()[in.node.outputs[0]].uses;
    form.zeroes_lost_rows = uses.size() == 1 && in.graph()[uses[0].node].op == markers::guarded();
    const Size total = length + keys[2];
    anchor.operands = {query, fitted(fresh[0], keys[2], 0), fitted(fresh[1], keys[2], 1),
                       form.has_mask ? bias_of(in, {shape[0], shape[1], shape[2], total}) : in.number(0, DType::f32)};
    if (form.has_cache)
        anchor.operands.insert(anchor.operands.end(), {fitted(past[0], length, 0), fitted(past[1], length, 1)});
    const TensorId result = program.add(anchor);

    for (std::size_t side = 0; side < 2; ++side) {
        TensorId present = fresh[side];
        if (form.has_cache)
            present = program.add({.kind = Kind::result,
                                   .shape = {shape[0], keys[1], total, side == 0 ? shape[3] : outputs},
                                   .operands = {result},
                                   .axis = static_cast<Int>(side)});
        if (adopts)
            in.replace(1 + side, in.fit(present, in.shape(1 + side)));
        if (present_output + side < in.node.outputs.size() && in.is_used(present_output + side))
            in.give(present, present_output + side);
    }
    return in.give(in.shape(0).size() == 4 ? program.transpose(result, {0, 2, 1, 3}) : result);
}

} // namespace

bool is_plain_attention(const ir::Graph& graph, const ir::Node& node) {
    // Longer heads would make the code long, since their vectors are unrolled.
    constexpr Int longest_head = 1024;
    std::array<Int, 3> heads{}, sizes{};
    for (std::size_t input = 0; input < 3; ++input) {
        const ir::Facts& facts = graph[node.input(input)].facts;
        const std::size_t rank = facts.shape.rank();
        if (facts.dtype != DType::f32 || rank < 3 || rank > 4 || !facts.shape[rank - 1].is_known() ||
            (rank == 4 && !facts.shape[1].is_known()))
            return false;
        heads[input] = rank == 4 ? facts.shape[1].value()
                                 : node.attributes.get_int(input == 0 ? "q_num_heads" : "kv_num_heads", 0);
        sizes[input] = facts.shape[rank - 1].value() / (rank == 4 ? 1 : std::max<Int>(heads[input], 1));
        if (heads[input] < 1 || sizes[input] < 1 || sizes[input] > longest_head)
            return false;
    }
    if (const ir::ValueId mask = node.input(mask_input)) {
        const ir::Facts& facts = graph[mask].facts;
        if ((facts.dtype != DType::f32 && facts.dtype != DType::boolean) || facts.shape.rank() == 0 ||
            facts.shape.rank() > 4)
            return false;
    }
    const bool gives_scores = node.outputs.size() > 3 && graph[node.outputs[3]].is_used();
    return heads[0] % heads[1] == 0 && !node.input(past_input) == !node.input(past_input + 1) && !gives_scores &&
           node.attributes.get_float("softcap", 0) >= 0 && node.attributes.get_float("scale", 1) >= 0;
}

void add_attention(Lowerers& table) {
    table.emplace("Attention", LowererEntry(attention, 0, 0x7F));
}

} // namespace reweave::fusion
