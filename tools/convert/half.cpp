#include "tools/convert/half.hpp"

#include "io/forms.hpp"
#include "io/opset.hpp"
#include "ops/evaluate.hpp"
#include "ops/infer.hpp"
#include "ops/traits.hpp"
#include "support/text.hpp"
#include "tools/convert/magnitudes.hpp"
#include "tools/convert/purposes.hpp"

#include <algorithm>
#include <unordered_set>

namespace reweave::converting {
namespace {

using ir::NodeId;
using ir::ValueId;
using Names = std::unordered_set<std::string>;

/// A constant of up to this many elements is stored in both types, if it is read in both.
constexpr std::size_t most_copied = 64;

/// It gives the same result for either type.
bool takes_either(const ir::Node& node) {
    static const OpSet readers{"Shape", "Size", "Cast", "ArgMax", "ArgMin"};
    return readers.has(node.op) && !node.legacy;
}

bool shares_type(const ir::Node& node, std::size_t operand) {
    return operand == 0 || !node.op.is("Resize");
}

/// A legacy node has the form of the model's opset.
const schema::Schema* schema_of(const ir::Node& node, std::int64_t opset) {
    return node.callee ? nullptr : node.legacy ? schema::find(node.op, opset) : schema::find(node.op);
}

/// The results that change type with the operands.
std::vector<ValueId> followers(const ir::Graph& graph, const ir::Node& node, std::int64_t opset) {
    const schema::Schema* schema = schema_of(node, opset);
    std::vector<ValueId> results;
    for (std::size_t slot = 0; slot < node.outputs.size(); ++slot) {
        const schema::Parameter* result = schema != nullptr ? io::parameter_at(schema->outputs, slot) : nullptr;
        const bool is_statistic = (slot == 1 || slot == 2) && node.op.name().ends_with("LayerNormalization") &&
                                  !node.op.name().starts_with("Embed");
        const bool follows = result == nullptr ? is_runtime_layer(node) && !is_statistic
                                               : !result->type_variable.empty() &&
                                                     std::ranges::count(schema->inputs, result->type_variable,
                                                                        &schema::Parameter::type_variable) > 0;
        if (follows && is_single(graph, node.outputs[slot]))
            results.push_back(node.outputs[slot]);
    }
    return results;
}

/// Tries the types, and restores them.
bool has_half_form(ir::Graph& graph, NodeId id, std::int64_t opset) {
    const ir::Node& node = graph[id];
    std::vector<ValueId> changed = followers(graph, node, opset);
    if (changed.empty())
        return false;
    const schema::Schema* schema = schema_of(node, opset);
    if (schema == nullptr) {
        const auto is_untyped = [&](ValueId value) {
            return value && graph[value].is_used() && graph[value].facts.dtype == DType::undefined;
        };
        return std::ranges::none_of(node.operands, is_untyped) && std::ranges::none_of(node.outputs, is_untyped);
    }
    for (std::size_t i = 0; i < node.inputs().size(); ++i) {
        if (!node.input(i) || !shares_type(node, i))
            continue;
        const ir::Facts& facts = graph[node.input(i)].facts;
        const schema::Parameter* parameter = io::parameter_at(schema->inputs, i);
        if (facts.kind != ir::Facts::Kind::tensor || facts.dtype == DType::undefined || parameter == nullptr ||
            (facts.dtype == DType::f32 && (parameter->types & schema::type_bit(DType::f16)) == 0))
            return false;
        if (facts.dtype == DType::f32)
            changed.push_back(node.input(i));
    }
    for (const ValueId value : changed)
        graph[value].facts.dtype = DType::f16;
    const bool fits = io::expressible(graph, id, opset);
    for (const ValueId value : changed)
        graph[value].facts.dtype = DType::f32;
    return fits;
}

/// Runtimes fuse it with its neighbours into an integer kernel, and only in `f32`.
bool is_quantised(const ir::Graph& graph, const ir::Node& node) {
    const auto is_dequantised = [&](ValueId value) {
        const ir::Node* source = graph.producer(value);
        if (source != nullptr && source->op.is("Cast"))
            source = graph.producer(source->input(0));
        return source != nullptr && (source->op.is("DequantizeLinear") || source->op.is("DynamicQuantizeLinear") ||
                                     source->op.name().ends_with("Integer"));
    };
    const auto quantises = [&](ir::Use use) { return graph[use.node].op.is("QuantizeLinear"); };
    return node.op.name().ends_with("uantizeLinear") || node.op.name().starts_with("QLinear") ||
           std::ranges::any_of(node.inputs(), is_dequantised) ||
           ((node.op.is("Relu") || node.op.is("Clip")) && std::ranges::any_of(graph[node.outputs[0]].uses, quantises));
}

class Planner {
  public:
    Planner(ir::Model& model, const Selection& selection, const ByName<double>& measured)
        : opset_(model.opset()), selection_(selection), purposes_(find_purposes(model.graph)),
          misfits_(find_misfits(model.graph, measured)) {
        plan(model.graph);
    }

    /// The nodes, by `key_of`.
    Names narrow;
    ByName<std::string> reasons;

  private:
    void plan(ir::Graph& graph) {
        const std::vector<NodeId> order = graph.order();
        std::vector<bool> is_free_move(graph.node_limit());
        for (const NodeId id : order) {
            for (ir::Body& body : graph[id].bodies)
                plan(body.graph);
            const auto single = [&](ValueId value) { return is_single(graph, value); };
            if (std::ranges::none_of(graph[id].outputs, single) && std::ranges::none_of(graph[id].operands, single))
                continue;
            if (std::string reason = objection(graph, id); !reason.empty())
                hold(graph, id, reason);
            else if (copies_elements(graph[id].op) && !selection_.force.contains(key_of(graph, id)))
                is_free_move[id.index] = true;
            else
                narrow.insert(key_of(graph, id));
        }
        plan_moves(graph, order, is_free_move);
    }

    void hold(const ir::Graph& graph, NodeId id, const std::string& reason) {
        for (const ValueId output : graph[id].outputs)
            if (graph[output].is_used())
                reasons[graph[output].name] = reason;
    }

    std::string objection(ir::Graph& graph, NodeId id) const {
        static const OpSet squaring{"ReduceL2", "LpNormalization", "LpPool", "GlobalLpPool",
                                    "MeanVarianceNormalization"};
        const ir::Node& node = graph[id];
        const std::string& key = key_of(graph, id);
        if (selection_.keep.contains(key))
            return "it was asked to be kept";
        if (is_quantised(graph, node))
            return "it is part of a quantised layer";
        if (!is_runtime_layer(node) && schema_of(node, opset_) == nullptr)
            return node.callee ? "local functions are not converted" : "its operator is not known to take f16";
        if (!selection_.force.contains(key)) {
            if (const auto at = purposes_.find(key); at != purposes_.end())
                return reason_for(at->second);
            if (const auto at = misfits_.find(key); at != misfits_.end())
                return at->second;
            if (squaring.has(node.op))
                return "it sums squares, which may not fit";
        }
        if (!node.bodies.empty())
            return "values cross the border of a body in f32";
        if (node.op.is("Cast") || node.op.is("CastLike") || (!is_runtime_layer(node) && !ops::is_pure(graph, id)) ||
            !has_half_form(graph, id, opset_))
            return cat("its type does not follow operands of f16 in opset ", opset_);
        return {};
    }

    /// A move is made in `f16` if its data are so already, or if all its readers would narrow them anyway.
    void plan_moves(const ir::Graph& graph, const std::vector<NodeId>& order, const std::vector<bool>& is_free_move) {
        std::vector<bool> is_wanted(graph.node_limit());
        const auto wants = [&](ir::Use use) {
            const ir::Node& reader = graph[use.node];
            return is_wanted[use.node.index] || reader.op.is("Shape") || reader.op.is("Size") ||
                   (narrow.contains(key_of(graph, use.node)) && shares_type(reader, use.operand));
        };
        for (auto id = order.rbegin(); id != order.rend(); ++id)
            is_wanted[id->index] =
                is_free_move[id->index] && std::ranges::all_of(graph[*id].outputs, [&](ValueId value) {
                    return !graph[value].is_output() && std::ranges::all_of(graph[value].uses, wants);
                });
        for (const NodeId id : order) {
            if (!is_free_move[id.index])
                continue;
            std::size_t halves = 0, singles = 0;
            for (const ValueId value : graph[id].inputs())
                if (is_single(graph, value) && !graph[value].facts.constant)
                    ++(graph[value].producer && narrow.contains(key_of(graph, graph[value].producer)) ? halves
                                                                                                      : singles);
            const bool is_table = weights_of(graph, graph[id]) == Weights::learned;
            if (singles == 0 ? halves > 0 || is_wanted[id.index] || is_table : halves > 0 && is_wanted[id.index])
                narrow.insert(key_of(graph, id));
            else
                hold(graph, id, "it only moves numbers that are in f32");
        }
    }

    std::int64_t opset_;
    const Selection& selection_;
    ByName<Purpose> purposes_;
    ByName<std::string> misfits_;
};

Tensor narrowed(const Tensor& tensor) {
    return ops::evaluate(ir::Op("Cast"), {{"to", static_cast<std::int64_t>(DType::f16)}}, {&tensor, 1}, 1)[0];
}

/// Changes one graph, and its bodies.
class Retyper {
  public:
    Retyper(ir::Graph& graph, const Names& narrow, std::int64_t opset)
        : graph_(graph), narrow_(narrow), opset_(opset), is_half_(graph.value_limit()), twins_(graph.value_limit()) {}

    void run() {
        for (ValueId id{0}; id.index < is_half_.size(); ++id.index)
            if (graph_[id].kind == ir::Value::Kind::constant && is_single(graph_, id) && graph_[id].is_used() &&
                is_read_narrow(graph_, id))
                store(id, narrowed(graph_[id].facts.constant));
        for (const NodeId id : graph_.order())
            visit(id);
        for (std::size_t place = 0; place < graph_.outputs().size(); ++place)
            if (const ValueId value = graph_.outputs()[place].value; is_half(value))
                graph_.set_output(place, twin(value));
        graph_.remove_dead();
    }

  private:
    [[nodiscard]] bool is_half(ValueId value) const { return value.index < is_half_.size() && is_half_[value.index]; }

    /// By every reader, in bodies too. Then one copy in `f16` serves them all.
    [[nodiscard]] bool is_read_narrow(const ir::Graph& graph, ValueId value) const {
        return !graph[value].is_output() && std::ranges::all_of(graph[value].uses, [&](ir::Use use) {
            const ir::Node& node = graph[use.node];
            if (use.operand < node.inputs().size())
                return narrow_.contains(key_of(graph, use.node)) && shares_type(node, use.operand);
            return std::ranges::all_of(node.bodies, [&](const ir::Body& body) {
                return is_read_narrow(body.graph, body.graph.captures()[use.operand - node.inputs().size()]);
            });
        });
    }

    void store(ValueId value, const Tensor& tensor) {
        graph_[value].facts.constant = tensor;
        graph_[value].facts.dtype = DType::f16;
        is_half_[value.index] = true;
    }

    void visit(NodeId id) {
        const bool is_narrow = narrow_.contains(key_of(graph_, id));
        const std::size_t inputs = graph_[id].inputs().size();
        for (std::size_t i = 0; i < graph_[id].operands.size() && !takes_either(graph_[id]); ++i) {
            const ValueId value = graph_[id].operands[i];
            const bool wants_half =
                i < inputs ? is_narrow && shares_type(graph_[id], i) : is_half(value) && graph_[value].facts.constant;
            if (is_half(value) ? !wants_half : wants_half && is_single(graph_, value))
                graph_.set_operand(id, i, twin(value));
        }
        for (ir::Body& body : graph_[id].bodies) {
            Retyper inner(body.graph, narrow_, opset_);
            for (std::size_t i = 0; i < body.graph.captures().size(); ++i)
                if (const ValueId outer = graph_[id].captures()[i]; is_half(outer))
                    inner.store(body.graph.captures()[i], graph_[outer].facts.constant);
            inner.run();
        }
        if (!graph_[id].bodies.empty())
            graph_.prune_captures(id);
        if (!is_narrow)
            return;
        for (const ValueId result : followers(graph_, graph_[id], opset_)) {
            graph_[result].facts.dtype = DType::f16;
            is_half_[result.index] = true;
        }
    }

    /// The value in the other of the two types.
    ValueId twin(ValueId value) {
        ValueId& twin = twins_[value.index];
        if (twin)
            return twin;
        const DType type = is_half(value) ? DType::f32 : DType::f16;
        const std::string name = cat(graph_[value].name, '_', type);
        if (const Tensor constant = graph_[value].facts.constant;
            type == DType::f16 && constant && constant.size() <= most_copied)
            return twin = graph_.add_constant(narrowed(constant), name);
        ValueId source = value;
        const ir::Node* producer = graph_.producer(value);
        const std::uint32_t position = producer != nullptr ? producer->position : 0;
        if (producer != nullptr && producer->op.is("Cast") && is_plain(graph_[producer->input(0)].facts.dtype))
            source = producer->input(0);
        if (graph_[source].facts.dtype == type)
            return twin = source;
        const NodeId cast =
            graph_.add_node(ir::Op("Cast"), {source}, 1, {{"to", static_cast<std::int64_t>(type)}}, position);
        ops::infer(graph_, cast);
        twin = graph_[cast].outputs[0];
        graph_[twin].name = name;
        return twin;
    }

    ir::Graph& graph_;
    const Names& narrow_;
    std::int64_t opset_;
    /// Of the values that were there at the start: whether one was `f32`, and is now `f16`.
    std::vector<bool> is_half_;
    std::vector<ValueId> twins_;
};

} // namespace

ByName<std::string> halve(ir::Model& model, const Selection& selection, const ByName<double>& measured) {
    Planner planner(model, selection, measured);
    Retyper(model.graph, planner.narrow, model.opset()).run();
    return std::move(planner.reasons);
}

} // namespace reweave::converting
