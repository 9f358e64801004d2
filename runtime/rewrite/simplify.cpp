#include "rewrite/simplify.hpp"

#include "graph/model.hpp"
#include "ops/constants.hpp"
#include "ops/infer.hpp"
#include "ops/traits.hpp"
#include "support/hash.hpp"

#include <reweave/error.hpp>

#include <algorithm>

namespace reweave::rewriting {
namespace {

using ir::NodeId;
using ir::ValueId;

/// Widening f16 to f32 folds; dequantising i8 by Cast and Mul does not.
constexpr std::size_t max_growth = 2;
constexpr std::size_t most_copied_into_a_body = 32768;

std::size_t stored_bytes(const ir::Graph& graph) {
    std::size_t total = 0;
    for (std::uint32_t i = 0; i < graph.value_limit(); ++i)
        if (const ir::Value& value = graph[ValueId{i}]; value.kind == ir::Value::Kind::constant && value.facts.constant)
            total += value.facts.constant.bytes().size();
    return total;
}

bool same_node(const ir::Node& a, const ir::Node& b) {
    return a.op == b.op && a.operands == b.operands && a.outputs.size() == b.outputs.size() && a.legacy == b.legacy &&
           a.callee == b.callee && a.attributes == b.attributes;
}

/// The entries under `hash`, less those that `is_gone`, which are erased so that no later search meets them.
template <class Table, class Gone> auto live_range(Table& table, std::uint64_t hash, Gone is_gone) {
    for (auto [at, end] = table.equal_range(hash); at != end;)
        at = is_gone(at->second) ? table.erase(at) : std::next(at);
    return table.equal_range(hash);
}

} // namespace

FoldBudget fold_budget(const ir::Graph& graph) {
    const std::size_t stored = stored_bytes(graph);
    return {32768 + 0.75 * static_cast<double>(stored), static_cast<double>(stored) / 32, stored / 128};
}

void Simplifier::start_sweep() {
    nodes_.clear();
    shape_values_.clear();
    shape_sources_.clear();
}

bool Simplifier::simplify(NodeId node) {
    if (fold_shapes(node) || fold_constants(node) || fold_branch(node)) {
        ++report_.folded;
        return true;
    }
    learn_rank(node);
    const bool rewired = drop_zero_states(node) || read_earlier_shape(node);
    const bool shared = share_constants(node) || rewired;
    if (!graph_[node].is_copy && (merge_duplicate(node) || merge_equal_elements(node))) {
        ++report_.merged;
        return true;
    }
    return shared;
}

bool Simplifier::finish_folding(NodeId node) {
    const auto is_stored = [&](ValueId value) { return value && graph_[value].facts.constant; };
    return std::ranges::any_of(graph_[node].operands, is_stored) && fold_constants(node);
}

/// A Transpose tells the rank of what an unknown operator has made, and rules need to know it.
void Simplifier::learn_rank(NodeId id) {
    const ir::Node& node = graph_[id];
    if (!node.op.is("Transpose") || !node.input(0) || node.outputs.empty())
        return;
    ir::Value& input = graph_[node.input(0)];
    const ir::Shape& shape = graph_[node.outputs[0]].facts.shape;
    const ir::Ints order = node.attributes.get_ints("perm");
    if (!input.producer || input.facts.shape.has_rank() || !shape.has_rank() || order.size() != shape.rank())
        return;
    std::vector<ir::Dim> dims(order.size());
    for (std::size_t i = 0; i < order.size(); ++i)
        dims.at(static_cast<std::size_t>(order[i] < 0 ? order[i] + std::ssize(order) : order[i])) = shape[i];
    input.facts.shape = std::move(dims);
}

/// Rules move a Shape towards the inputs one node at a time. Far down a chain it goes at once to where an earlier
/// one has arrived, or the chain would cost its length squared.
bool Simplifier::read_earlier_shape(NodeId id) {
    constexpr std::uint32_t far = 32;
    const ValueId value = graph_[id].input(0);
    if (!graph_[id].op.is("Shape") || !value)
        return false;
    const auto position = [&](ValueId of) { return graph_[of].producer ? graph_.producer(of)->position + 1 : 0; };
    ValueId& source = shape_sources_.try_emplace(graph_[value].facts.shape.hash(), value).first->second;
    if (!graph_[source].is_used() || graph_[source].facts.shape != graph_[value].facts.shape ||
        position(value) < position(source))
        source = value;
    if (position(value) < position(source) + far)
        return false;
    editor_.set_operand(id, 0, source);
    return true;
}

/// A first state of zeros is what a recurrent operator starts from anyway. Exporters build it from the batch size.
bool Simplifier::drop_zero_states(NodeId id) {
    if (graph_[id].legacy || !(graph_[id].op.is("LSTM") || graph_[id].op.is("GRU") || graph_[id].op.is("RNN")))
        return false;
    bool changed = false;
    for (const std::size_t state : {5, 6}) {
        const ValueId value = graph_[id].input(state);
        if (!value)
            continue;
        if (const ops::Range range = ops::value_range(graph_, value);
            range.min == 0 && range.max == 0 && !range.may_be_nan) {
            editor_.set_operand(id, state, {});
            changed = true;
        }
    }
    return changed;
}

bool Simplifier::share_constants(NodeId node) {
    bool changed = false;
    is_listed_.resize(graph_.value_limit());
    // ONNX Runtime updates the running statistics of a training normalisation in place, so they stay its own.
    const bool trains = graph_[node].op.is("BatchNormalization") && graph_[node].outputs.size() > 1;
    const std::size_t shareable = std::min(graph_[node].operands.size(), trains ? std::size_t{3} : SIZE_MAX);
    for (std::size_t i = 0; i < shareable; ++i) {
        const ValueId value = graph_[node].operands[i];
        if (!value || graph_[value].kind != ir::Value::Kind::constant || is_listed_[value.index])
            continue;
        const Tensor& tensor = graph_[value].facts.constant;
        const std::uint64_t hash = ir::sample_hash(tensor);
        const auto [first, last] = constants_.equal_range(hash);
        const auto twin =
            std::find_if(first, last, [&](const auto& entry) { return graph_[entry.second].facts.constant == tensor; });
        if (twin == last) {
            constants_.emplace(hash, value);
            is_listed_[value.index] = true;
        } else {
            editor_.set_operand(node, i, twin->second);
            changed = true;
        }
    }
    return changed;
}

/// Shape arithmetic whose elements inference has worked out.
bool Simplifier::fold_shapes(NodeId node) {
    if (graph_[node].outputs.size() != 1)
        return false;
    const ValueId output = graph_[node].outputs[0];
    const ir::Facts& facts = graph_[output].facts;
    if (!facts.elements || !facts.shape.is_static() || !std::ranges::all_of(*facts.elements, &ir::Dim::is_known))
        return false;
    const Tensor tensor = Tensor::from_ints(facts.dtype, facts.shape.sizes(), ir::Shape(*facts.elements).sizes());
    const auto start = graph_.checkpoint();
    const ValueId constant = graph_.add_constant(tensor);
    editor_.replace({&output, 1}, {&constant, 1}, start);
    return true;
}

std::size_t Simplifier::origin(ValueId constant) const {
    const auto at = origins_.find(constant.index);
    return at != origins_.end() ? at->second : graph_[constant].facts.constant.bytes().size();
}

/// Whether `value` is a constant, or is made from some for one reader, but was too large to be stored: the
/// product in `w + a b`. Adds those constants to `sources`.
bool Simplifier::may_fold_through(ValueId value, int depth, std::vector<ValueId>& sources) const {
    if (graph_[value].facts.constant) {
        sources.push_back(value);
        return true;
    }
    const ir::Node* node = graph_.producer(value);
    return node != nullptr && depth > 0 && graph_[value].uses.size() == 1 && !graph_[value].is_output() &&
           node->outputs.size() == 1 && node->operands.size() <= 3 && !node->op.is("Cast") &&
           graph_[value].facts.shape.is_static() && std::ranges::all_of(node->operands, [&](ValueId operand) {
               return !operand || may_fold_through(operand, depth - 1, sources);
           });
}

/// The results of a node whose operands `may_fold_through`; none if any on the way is too large.
std::vector<Tensor> Simplifier::evaluate_through(NodeId id, std::size_t max_bytes) {
    std::vector<ValueId> operands = graph_[id].operands;
    const auto is_stored = [&](ValueId value) { return !value || graph_[value].facts.constant; };
    if (std::ranges::all_of(operands, is_stored))
        return ops::evaluate_constant(graph_, id, max_bytes);
    if (!graph_[id].bodies.empty())
        return {};
    const auto start = graph_.checkpoint();
    for (ValueId& operand : operands) {
        if (is_stored(operand))
            continue;
        const std::vector<Tensor> made = evaluate_through(graph_[operand].producer, max_bytes);
        if (made.empty())
            break;
        operand = graph_.add_constant(made[0]);
    }
    const NodeId copy = graph_.add_copy(graph_[id], std::move(operands), graph_[id].position);
    for (std::size_t slot = 0; slot < graph_[id].outputs.size(); ++slot)
        graph_[graph_[copy].outputs[slot]].facts = graph_[graph_[id].outputs[slot]].facts;
    std::vector<Tensor> tensors = ops::evaluate_constant(graph_, copy, max_bytes);
    graph_.roll_back(start);
    return tensors;
}

bool Simplifier::fold_constants(NodeId node) {
    constexpr int most_unstored = 3;
    std::vector<ValueId> inputs;
    for (const ValueId operand : graph_[node].operands)
        if (operand && !may_fold_through(operand, most_unstored, inputs))
            return false;
    std::ranges::sort(inputs);
    inputs.erase(std::unique(inputs.begin(), inputs.end()), inputs.end());
    std::size_t source = 0;
    double freed = 0;
    for (const ValueId input : inputs) {
        const ir::Value& value = graph_[input];
        // Another branch may read the same weight, and a runtime moves it when it loads the model.
        if (value.kind == ir::Value::Kind::capture && ops::traits(graph_[node].op).layout &&
            value.facts.constant.bytes().size() > most_copied_into_a_body)
            return false;
        source += origin(input);
        if (value.kind == ir::Value::Kind::constant && !value.is_output() &&
            std::ranges::all_of(value.uses, [&](ir::Use use) { return use.node == node; }))
            freed += static_cast<double>(value.facts.constant.bytes().size());
    }
    std::vector<Tensor> tensors = evaluate_through(node, max_growth * source);
    // Dequantising is no table, however small the layer.
    const bool is_table = tensors.empty() && max_growth * source < budget_.largest_table && !graph_[node].op.is("Cast");
    if (is_table)
        tensors = ops::evaluate_constant(graph_, node, budget_.largest_table);
    double growth = -freed;
    for (const Tensor& tensor : tensors)
        growth += static_cast<double>(tensor.bytes().size());
    // A few bytes cost less than the node that they replace.
    if (tensors.empty() || growth > std::max(is_table ? budget_.tables : budget_.total, 64.0))
        return false;
    budget_.total -= growth > 64 ? growth : 0;
    budget_.tables -= is_table ? growth : 0;

    const auto start = graph_.checkpoint();
    std::vector<ValueId> constants;
    for (const Tensor& tensor : tensors) {
        constants.push_back(graph_.add_constant(tensor));
        if (tensor.bytes().size() > source && !is_table)
            origins_[constants.back().index] = source;
    }
    editor_.replace(std::vector(graph_[node].outputs), constants, start);
    return true;
}

bool Simplifier::fold_branch(NodeId id) {
    const ir::Node& node = graph_[id];
    if (!node.op.is("If") || !node.input(0))
        return false;
    const Tensor& condition = graph_[node.input(0)].facts.constant;
    if (!condition || condition.size() != 1)
        return false;
    const auto chosen =
        std::ranges::find(node.bodies, condition.int_at(0) != 0 ? "then_branch" : "else_branch", &ir::Body::attribute);
    if (chosen == node.bodies.end() || chosen->graph.outputs().size() != node.outputs.size())
        return false;
    const ir::Graph body = chosen->graph;
    const std::vector<ValueId> captures(node.captures().begin(), node.captures().end());
    const std::vector<ValueId> roots = node.outputs;
    const auto start = graph_.checkpoint();
    const std::vector<ValueId> results = ir::splice(graph_, body, {}, captures, node.position);
    const std::vector<NodeId> originals = body.order();
    try {
        for (std::size_t i = 0; i < originals.size(); ++i) {
            const NodeId copy{static_cast<std::uint32_t>(start.nodes + i)};
            for (std::size_t slot = 0; slot < graph_[copy].outputs.size(); ++slot) { // what the model declared
                ir::Facts& facts = graph_[graph_[copy].outputs[slot]].facts;
                const std::uint64_t identity = facts.identity;
                facts = body[body[originals[i]].outputs[slot]].facts;
                facts.identity = identity;
            }
            ops::infer(graph_, copy);
        }
    } catch (const TypeError&) {
        graph_.roll_back(start);
        return false;
    }
    for (const ValueId result : results)
        if (result.index >= start.values)
            graph_[result].name.clear(); // so that it takes the name of the If's output
    editor_.replace(roots, results, start);
    branch_results_ = results;
    return true;
}

bool Simplifier::merge_duplicate(NodeId id) {
    const ir::Node& node = graph_[id];
    // A quantiser gives each consumer its own pair on purpose: runtimes fuse the pair with the consumer.
    if (!node.bodies.empty() || node.op.name() == "QuantizeLinear" || node.op.name() == "DequantizeLinear" ||
        !ops::is_pure(graph_, id))
        return false;
    std::uint64_t hash = mix(node.op.hash(), node.attributes.hash());
    for (const ValueId operand : node.operands)
        hash = mix(hash, operand.index);
    const auto [first, last] = live_range(nodes_, hash, [&](NodeId other) { return graph_[other].removed; });
    const auto twin = std::find_if(
        first, last, [&](const auto& entry) { return entry.second != id && same_node(graph_[entry.second], node); });
    if (twin == last) {
        nodes_.emplace(hash, id);
        return false;
    }
    editor_.replace(std::vector(node.outputs), std::vector(graph_[twin->second].outputs), graph_.checkpoint());
    return true;
}

/// Two ways to compute the same symbolic numbers, such as the batch size from two tensors.
bool Simplifier::merge_equal_elements(NodeId id) {
    if (graph_[id].outputs.size() != 1)
        return false;
    const ValueId value = graph_[id].outputs[0];
    const ir::Facts& facts = graph_[value].facts;
    if (!facts.elements || !facts.shape.is_static())
        return false;
    const std::uint64_t hash = mix(facts.shape.hash(), ir::Shape(*facts.elements).hash());
    const auto [first, last] =
        live_range(shape_values_, hash, [&](ValueId other) { return graph_.producer(other)->removed; });
    const auto twin = std::find_if(first, last, [&](const auto& entry) {
        const ir::Facts& other = graph_[entry.second].facts;
        return other.dtype == facts.dtype && other.shape == facts.shape && other.elements &&
               *other.elements == *facts.elements && !graph_.depends_on(entry.second, id);
    });
    if (twin == last) {
        shape_values_.emplace(hash, value);
        return false;
    }
    editor_.replace({&value, 1}, {&twin->second, 1}, graph_.checkpoint());
    return true;
}

} // namespace reweave::rewriting
