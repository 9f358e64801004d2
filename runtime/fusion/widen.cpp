#include "fusion/widen.hpp"

#include "fusion/lower.hpp"
#include "fusion/markers.hpp"
#include "ops/arrays.hpp"
#include "ops/fragility.hpp"
#include "ops/infer.hpp"
#include "schema/schema.hpp"

#include <algorithm>
#include <map>

namespace reweave::fusion {
namespace {

using ir::NodeId;
using ir::ValueId;

class Widener {
  public:
    Widener(ir::Graph& graph, Numerics numerics) : graph_(graph), must_round_(graph.value_limit(), true) {
        const ops::Fragility fragility(graph);
        for (ValueId value{0}; numerics >= Numerics::rounding && value.index < graph.value_limit(); ++value.index)
            must_round_[value.index] = fragility.is_fragile(value);
    }

    void visit(NodeId id) {
        if (!gains(graph_[id]))
            return;
        const ir::Node node = graph_[id];
        std::vector<ValueId> operands = node.operands;
        for (std::size_t slot = 0; slot < operands.size(); ++slot)
            if (is_narrow(operands[slot]))
                operands[slot] = wide(operands[slot], slot == 1 && (node.op.is("MatMul") || node.op.is("Gemm")), node);
        const NodeId copy = graph_.add_copy(node, std::move(operands), node.position);
        if (node.op.is("DequantizeLinear"))
            graph_[copy].attributes.set("output_dtype", static_cast<Int>(DType::f32));
        ops::infer(graph_, copy);
        for (std::size_t slot = 0; slot < node.outputs.size(); ++slot) {
            const ValueId old = node.outputs[slot], made = graph_[copy].outputs[slot];
            if (!graph_[old].is_used())
                continue;
            const DType type = graph_[old].facts.dtype;
            const ValueId result = graph_[made].facts.dtype == type ? made : cast(made, type, node);
            graph_.replace_uses(old, result);
            if (result != made && !must_round_[old.index])
                computed_[result] = made;
        }
    }

  private:
    [[nodiscard]] bool is_narrow(ValueId value) const { return value && is_half(graph_[value].facts.dtype); }

    [[nodiscard]] bool gains(const ir::Node& node) const {
        const auto is_tensor = [&](ValueId value) {
            return !value || !graph_[value].is_used() || graph_[value].facts.kind == ir::Facts::Kind::tensor;
        };
        const bool is_known = schema::find(node.op) != nullptr || is_plain_blocked_matmul(graph_, node);
        // These read the bits of their operand, or divide in its precision.
        const bool is_bitwise = node.op.is("BitCast") || node.op.is("QuantizeLinear");
        if (!is_known || is_bitwise || node.legacy || !node.bodies.empty() ||
            !std::ranges::all_of(node.operands, is_tensor) || !std::ranges::all_of(node.outputs, is_tensor) ||
            node.op.is("CastLike"))
            return false;
        const bool needs_none =
            (ops::only_moves(node.op) && !node.op.name().starts_with("Scatter")) || node.op.is("Cast");
        return std::ranges::any_of(
            node.operands, [&](ValueId value) { return needs_none ? computed_.contains(value) : is_narrow(value); });
    }

    ValueId cast(ValueId value, DType type, const ir::Node& at) {
        const NodeId node = graph_.add_node(ir::Op("Cast"), {value}, 1, {{"to", static_cast<Int>(type)}}, at.position);
        graph_[node].name = at.name;
        ops::infer(graph_, node);
        return graph_[node].outputs[0];
    }

    ValueId wide(ValueId value, bool is_weight, const ir::Node& at) {
        if (const auto found = computed_.find(value); found != computed_.end())
            return found->second;
        const Tensor constant = graph_[value].facts.constant;
        if (constant && is_weight) {
            const ValueId result = graph_[graph_.add_node(markers::widened(), {value}, 1, {}, at.position)].outputs[0];
            graph_[result].facts = ir::Facts::tensor(DType::f32, ir::Shape::of(constant.shape()));
            graph_[result].facts.identity = graph_.identity(result);
            return result;
        }
        if (!converted_.contains(value))
            converted_[value] =
                constant ? graph_.add_constant(ops::cast(constant, DType::f32)) : cast(value, DType::f32, at);
        return converted_[value];
    }

    ir::Graph& graph_;
    /// By a value of the graph as it was.
    std::vector<bool> must_round_;
    /// The `f32` form of a narrow value: what it was rounded from, or else a conversion of it.
    std::map<ValueId, ValueId> computed_, converted_;
};

} // namespace

void widen(ir::Graph& graph, Numerics numerics) {
    bool has_halves = false;
    for (ValueId value{0}; value.index < graph.value_limit(); ++value.index)
        has_halves = has_halves || is_half(graph[value].facts.dtype);
    if (!has_halves)
        return;
    Widener widener(graph, numerics);
    for (const NodeId id : graph.order())
        widener.visit(id);
    graph.remove_dead();
}

} // namespace reweave::fusion
