#include "ops/fragility.hpp"

#include "graph/model.hpp"
#include "ops/infer.hpp"
#include "ops/traits.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace reweave::ops {
namespace {

using ir::NodeId;
using ir::ValueId;

enum class Role : std::uint8_t {
    none,
    /// Jumps as its inputs vary.
    step,
    /// Gives a few round numbers, such as its bounds, for whole ranges of its inputs.
    plateau,
    /// A sum of products with its weights, or a choice among them.
    product,
    /// Terms of both signs can cancel.
    sum,
};

Role role_of(ir::Op op) {
    static const std::vector<Role> table = [] {
        std::vector<Role> roles;
        const auto add = [&](Role role, std::initializer_list<std::string_view> names) {
            for (const std::string_view name : names) {
                const std::size_t index = ir::Op(name).index();
                roles.resize(std::max(roles.size(), index + 1));
                roles[index] = role;
            }
        };
        add(Role::step, {"Floor", "Ceil", "Round", "Sign", "Mod", "Range", "OneHot", "NonZero", "Unique", "BitCast"});
        add(Role::step, {"Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual", "ThresholdedRelu", "Shrink"});
        add(Role::step, {"ArgMax", "ArgMin", "Hardmax", "TopK", "NonMaxSuppression", "QuantizeLinear"});
        add(Role::plateau, {"Relu", "Clip", "Max", "Min", "Where", "Concat", "Pad"});
        add(Role::plateau, {"Sigmoid", "HardSigmoid", "Tanh", "Erf", "Softmax"});
        add(Role::product, {"Conv", "ConvTranspose", "MatMul", "Gemm", "Einsum", "LSTM", "GRU", "RNN", "Gather"});
        add(Role::sum, {"Add", "Sub", "Sum", "Mean", "ReduceSum", "ReduceMean", "CumSum"});
        return roles;
    }();
    return op.index() < table.size() ? table[op.index()] : Role::none;
}

bool may_be_float(const ir::Value& value) {
    return value.facts.dtype == DType::undefined || is_float(value.facts.dtype);
}

/// Numbers of both signs, not all of them round. Counting, averaging and edge filters are not so.
bool looks_trained(const Tensor& tensor) {
    constexpr std::size_t fewest = 16, samples = 64;
    if (!tensor || !is_float(tensor.dtype()) || tensor.size() < fewest)
        return false;
    bool positive = false, negative = false, rough = false;
    // Spread out, since a table may start with a row of zeros.
    const std::size_t stride = (tensor.size() / 4) | 1U;
    for (std::size_t i = 0; i < std::min(tensor.size(), samples) && !(positive && negative && rough); ++i) {
        const double x = tensor.double_at(tensor.size() <= samples ? i : (i % 4 * stride + i / 4) % tensor.size());
        positive |= x > 0;
        negative |= x < 0;
        rough |= x * 256 != std::floor(x * 256);
    }
    return positive && negative && rough;
}

/// Looks through the few Casts and Transposes that may stand between stored weights and their use.
bool is_trained(const ir::Graph& graph, ValueId value) {
    for (int step = 0; step < 4 && value; ++step) {
        const ir::Node* node = graph.producer(value);
        if (node == nullptr)
            return looks_trained(graph[value].facts.constant) || looks_trained(graph[value].fallback);
        if (!traits(node->op).layout && !node->op.is("Cast") && !node->op.is("Identity"))
            break;
        value = node->input(0);
    }
    return false;
}

bool is_step(const ir::Graph& graph, const ir::Node& node, std::size_t operand) {
    if (node.op.is("Cast") || node.op.is("CastLike"))
        return operand == 0 && !may_be_float(graph[node.outputs[0]]);
    if (node.op.is("Resize") || node.op.is("Upsample") ||
        node.op.is("Pow")) // sizes are floored; (-1)^y needs a whole y
        return operand > 0;
    if (node.op.is("GridSample"))
        return operand == 1 && node.attributes.get_string("mode", "") == "nearest";
    if (node.op.is("MaxPool"))
        return node.outputs.size() > 1 && graph[node.outputs[1]].is_used();
    if (node.op.is("Acos") || node.op.is("Asin") || node.op.is("Atanh") || node.op.is("Acosh"))
        return true;
    return role_of(node.op) == Role::step || node.op.domain() == "ai.onnx.ml" ||
           (node.op.domain() == "reweave.engine" && node.op.name() == "Step");
}

/// Whether the operator is infinite or undefined at zero, or just below.
bool has_edge_at_zero(const ir::Graph& graph, const ir::Node& node, std::size_t operand) {
    if (node.op.is("Pow")) {
        const Range exponent = value_range(graph, node.input(1));
        return !exponent.integral || exponent.min < 0;
    }
    return node.op.is("Div") ? operand == 1
                             : node.op.is("Log") || node.op.is("Sqrt") || node.op.is("Reciprocal") ||
                                   (node.op.is("ReduceLogSum") && operand == 0);
}

/// Whether a sum has terms of both signs, here or in the sums below that could be merged into it.
bool may_cancel(const ir::Graph& graph, const ir::Node& node, int depth = 4) {
    const bool is_sum = role_of(node.op) == Role::sum || role_of(node.op) == Role::product;
    const bool is_scale = node.op.is("Neg") || ((node.op.is("Mul") || node.op.is("Div")) &&
                                                std::ranges::any_of(node.operands, [&](ValueId value) {
                                                    return static_cast<bool>(graph[value].facts.constant);
                                                }));
    bool positive = false, negative = false;
    for (std::size_t i = 0; i < node.inputs().size() && (is_sum || is_scale) && !(positive && negative); ++i) {
        if (!node.input(i) || !may_be_float(graph[node.input(i)]))
            continue;
        const ir::Node* below = graph.producer(node.input(i));
        if (depth > 0 && below != nullptr && below->operands.size() <= 2 && may_cancel(graph, *below, depth - 1))
            return true;
        if (!is_sum)
            continue;
        const Range range = value_range(graph, node.input(i));
        const bool negated = i == 1 && node.op.is("Sub");
        (negated ? negative : positive) |= range.max > 0;
        (negated ? positive : negative) |= range.min < 0;
    }
    return positive && negative;
}

} // namespace

Fragility::Fragility(const ir::Graph& graph, bool outputs_are_read)
    : Fragility(graph, outputs_are_read, std::make_shared<Summaries>()) {}

Fragility::Fragility(const ir::Graph& graph, bool outputs_are_read, std::shared_ptr<Summaries> summaries)
    : graph_(graph), summaries_(std::move(summaries)), states_(graph.value_limit()), known_nodes_(graph.node_limit()) {
    const std::vector<NodeId> order = graph.order();
    for (const NodeId id : order)
        scatter(id);
    if (outputs_are_read)
        for (const ir::Graph::Output& output : graph.outputs())
            if (State& state = states_[output.value.index]; may_be_float(graph[output.value]))
                state = {state.scattered, Need::bits, state.scattered ? Need::none : Need::bits};
    for (auto id = order.rbegin(); id != order.rend(); ++id)
        pass_needs_on(*id);
}

void Fragility::replace(std::span<const ValueId> roots, std::span<const ValueId> results) {
    const std::uint32_t first = std::exchange(known_nodes_, graph_.node_limit());
    states_.resize(graph_.value_limit());
    for (NodeId id{first}; id.index < known_nodes_; ++id.index)
        if (!graph_[id].removed)
            scatter(id);
    for (std::size_t i = 0; i < roots.size(); ++i)
        if (State& state = states_[results[i].index]; roots[i] != results[i]) {
            state.read = std::max(state.read, at(roots[i]).read);
            state.kept = state.scattered ? Need::none : std::max(state.kept, at(roots[i]).kept);
        }
    for (NodeId id{known_nodes_}; id.index-- > first;)
        if (!graph_[id].removed)
            pass_needs_on(id);
}

bool Fragility::is_trained_product(const ir::Node& node) const {
    if (role_of(node.op) != Role::product)
        return false;
    const auto is_weight = [&](ValueId value) { return is_trained(graph_, value); };
    if (node.op.is("Gather"))
        return is_weight(node.input(0));
    return std::ranges::any_of(node.inputs().first(std::min<std::size_t>(node.inputs().size(), 2)), [&](ValueId value) {
        const ir::Node* source = graph_.producer(value);
        return is_weight(value) || (source != nullptr && source->op.is("DequantizeLinear"));
    });
}

void Fragility::scatter(NodeId id) {
    const ir::Node& node = graph_[id];
    const Role role = role_of(node.op);
    // A quantised model has given up its last digits, and an operator of another domain is as a rule a layer.
    const bool is_source = node.op.is("DequantizeLinear") || node.op.is("MatMulInteger") || node.op.is("ConvInteger") ||
                           (!node.op.domain().empty() && !node.callee) || is_trained_product(node);
    const bool passes_on = role != Role::step && role != Role::plateau && node.bodies.empty() && !node.callee &&
                           !node.op.is("Shape") && !node.op.is("Size");
    const bool scattered =
        is_source || (passes_on && std::ranges::any_of(node.operands, [&](ValueId v) { return at(v).scattered; }));
    for (const ValueId output : node.outputs)
        states_[output.index].scattered = scattered && (may_be_float(graph_[output]) || is_source);
}

// The reader bounds how deeply bodies and calls nest, and each function is looked at once.
std::vector<bool> Fragility::read_inside(const ir::Node& node) const {
    if (node.callee) {
        if (!summaries_->contains(node.callee.get())) {
            const Fragility inner(node.callee->body, false, summaries_);
            std::vector<bool>& summary = (*summaries_)[node.callee.get()];
            for (const ValueId input : node.callee->body.inputs())
                summary.push_back(inner.is_needed(input));
        }
        return summaries_->at(node.callee.get());
    }
    std::vector<bool> read(node.bodies.empty() ? 0 : node.operands.size());
    for (const ir::Body& body : node.bodies) {
        const Fragility inner(body.graph, false, summaries_);
        // What one turn of a loop reads, the turn before may have made of anything.
        const bool carries = std::ranges::any_of(body.graph.inputs(), [&](ValueId v) { return inner.is_needed(v); });
        for (std::size_t i = 0; i < read.size(); ++i)
            read[i] = read[i] || carries ||
                      (i >= node.inputs().size() && inner.is_needed(body.graph.captures()[i - node.inputs().size()]));
    }
    return read;
}

bool Fragility::reads_outputs_of(NodeId node, const ir::Body& body) const {
    if (std::ranges::any_of(graph_[node].outputs, [&](ValueId output) { return at(output).read != Need::none; }))
        return true;
    if (body.graph.inputs().empty())
        return false;
    const Fragility inner(body.graph, false, summaries_);
    return std::ranges::any_of(body.graph.inputs(), [&](ValueId input) { return inner.is_needed(input); });
}

Fragility::Need Fragility::own_need(const ir::Node& node, std::size_t operand) const {
    if (is_step(graph_, node, operand))
        return Need::bits;
    const ValueId value = node.operands[operand];
    return !at(value).scattered && has_edge_at_zero(graph_, node, operand) ? Need::sign : Need::none;
}

void Fragility::pass_needs_on(NodeId id) {
    const ir::Node& node = graph_[id];
    State passed;
    for (const ValueId output : node.outputs) {
        State& state = states_[output.index];
        if (state.read == Need::sign || state.kept == Need::sign) {
            const Range range = value_range(graph_, output);
            const bool is_clear = range.min > 0 || range.max < 0 || node.op.is("Exp");
            const Need need = may_cancel(graph_, node) ? Need::bits : (is_clear ? Need::none : Need::sign);
            for (Need* own : {&state.read, &state.kept})
                *own = *own == Need::sign ? need : *own;
        }
        passed.read = std::max(passed.read, state.read);
        passed.kept = std::max(passed.kept, state.kept);
    }
    if (passed.read != Need::none && is_trained_product(node))
        passed = {};
    const std::vector<bool> inside = read_inside(node);
    for (std::size_t i = 0; i < node.operands.size(); ++i) {
        const ValueId operand = node.operands[i];
        if (!operand || !may_be_float(graph_[operand]) || graph_[operand].facts.constant)
            continue;
        const Need own = i < inside.size() && inside[i] ? Need::bits : own_need(node, i);
        State& state = states_[operand.index];
        if (const Need need = std::max(own, passed.read); need == Need::bits || !state.scattered)
            state.read = std::max(state.read, need);
        if (!state.scattered)
            state.kept = std::max({state.kept, own, passed.kept});
    }
}

} // namespace reweave::ops
