#include "laws/egraph.hpp"

#include "io/opset.hpp"
#include "ops/evaluate.hpp"
#include "ops/infer.hpp"
#include "ops/rates.hpp"
#include "ops/traits.hpp"
#include "support/hash.hpp"

#include <reweave/error.hpp>

#include <algorithm>
#include <cmath>

namespace reweave::laws {
namespace {

using ir::ValueId;
using Kind = EClass::Kind;

/// Folding may always make a constant this many bytes larger than its operands.
constexpr double free_bytes = 4096;

std::uint64_t hash_node(HeadId head, const Classes& children) {
    std::uint64_t hash = head;
    for (const ClassId child : children)
        hash = mix(hash, child);
    return hash;
}

} // namespace

bool is_finite(const Tensor& tensor) {
    for (std::size_t i = 0; is_float(tensor.dtype()) && i < tensor.size(); ++i)
        if (!std::isfinite(tensor.double_at(i)))
            return false;
    return true;
}

double price(const ir::Graph& graph, ir::NodeId node) {
    // The same width everywhere, so that a model gives the same bytes on any machine.
    constexpr double dispatch = 3, lanes = 8;
    const ir::Op op = graph[node].op;
    const bool is_product = op.is("MatMul") || op.is("Gemm") || op.is("Conv");
    return ops::cycles(ops::cost(graph, node), is_product, lanes) + dispatch;
}

Classes without(const Classes& all, const Classes& some) {
    Classes rest;
    std::set_difference(all.begin(), all.end(), some.begin(), some.end(), std::back_inserter(rest));
    return rest;
}

EGraph::EGraph(ir::Graph& graph, const Library& library, std::int64_t opset)
    : graph_(graph), library_(library), opset_(opset), start_(graph.checkpoint()) {
    types_.push_back({{}, 0});
    insert({}, 0, Kind::stored); // `absent`
}

ClassId EGraph::find(ClassId id) const {
    while (parents_[id] != id)
        id = parents_[id] = parents_[parents_[id]];
    return id;
}

Tensor EGraph::constant(ClassId id) const {
    const ValueId value = nodes_[(*this)[id].seed].value;
    return value ? graph_[value].facts.constant : Tensor();
}

HeadId EGraph::head_of(const ir::Node& node, std::size_t arity) {
    for (HeadId id = 0; id < heads_.size(); ++id) {
        const ir::Node& known = heads_[id].prototype;
        if (known.op == node.op && heads_[id].arity == arity && known.attributes == node.attributes &&
            known.callee == node.callee)
            return id;
    }
    const auto is_in = [&](const std::vector<ir::Op>& list) {
        return arity == 2 && node.attributes.empty() && std::count(list.begin(), list.end(), node.op) > 0;
    };
    const ops::Traits& traits = ops::traits(node.op);
    Head& head = heads_.emplace_back();
    head.prototype.op = node.op;
    head.prototype.attributes = node.attributes;
    head.prototype.callee = node.callee;
    head.prototype.outputs.resize(1);
    head.arity = arity;
    head.commutative = is_in(library_.commutative);
    head.chain = is_in(library_.chains);
    // An old opset has Clip only with constant bounds.
    head.by_type = arity <= 2 && ((traits.elementwise && !node.op.is("Clip")) || node.op.is("MatMul"));
    head.heavy =
        traits.mapping == ops::Mapping::many_to_many && !node.op.is("Conv") && !node.op.name().ends_with("Pool");
    return static_cast<HeadId>(heads_.size() - 1);
}

HeadId EGraph::head_of(ir::Op op, std::size_t arity) {
    HeadId id = 0;
    for (const Head& head : heads_) {
        if (head.prototype.op == op && head.arity == arity && head.prototype.attributes.empty())
            return id;
        ++id;
    }
    return head_of(ir::Node{.op = op}, arity);
}

TypeId EGraph::type_of(ValueId value) {
    const ir::Facts& facts = graph_[value].facts;
    const std::uint64_t hash = mix(facts.shape.hash(), static_cast<std::uint64_t>(facts.dtype));
    for (auto [at, end] = type_table_.equal_range(hash); at != end; ++at) {
        const ir::Facts& known = graph_[types_[at->second].example].facts;
        if (known.kind == facts.kind && known.dtype == facts.dtype && known.shape == facts.shape)
            return at->second;
    }
    constexpr double typical_size = 64;
    auto bytes = static_cast<double>(size_of(facts.dtype));
    for (const ir::Dim& dim : facts.shape.dims())
        bytes *= dim.is_known() ? static_cast<double>(dim.value()) : typical_size;
    types_.push_back({value, bytes});
    return type_table_.emplace(hash, static_cast<TypeId>(types_.size() - 1))->second;
}

ValueId EGraph::emit(HeadId head, std::vector<ValueId> operands) {
    const ir::NodeId id = graph_.add_copy(heads_[head].prototype, std::move(operands), 0);
    try {
        ops::infer(graph_, id);
    } catch (const TypeError&) {
        return {};
    }
    return graph_[id].outputs[0];
}

EGraph::Typing EGraph::typing_of(ValueId value) {
    if (!value)
        return {};
    const ir::NodeId id = graph_[value].producer;
    if (!graph_[id].callee && !io::expressible(graph_, id, opset_))
        return {};
    return {type_of(value), price(graph_, id)};
}

EGraph::Typing EGraph::typing(HeadId head, TypeId first, TypeId second) {
    // The budget keeps heads and types far below 2^20.
    const auto [at, fresh] = typings_.try_emplace(std::uint64_t{head} << 42U | std::uint64_t{first} << 21U | second);
    if (fresh) {
        std::vector<ValueId> operands{types_[first].example, types_[second].example};
        operands.resize(heads_[head].arity);
        at->second = typing_of(emit(head, std::move(operands)));
    }
    return at->second;
}

EGraph::Typing EGraph::infer(ENode& node) {
    if (!heads_[node.head].by_type || node.children.empty()) {
        std::vector<ValueId> operands;
        operands.reserve(node.children.size());
        for (const ClassId child : node.children)
            operands.push_back(value_of_class(child));
        node.value = emit(node.head, std::move(operands));
        return typing_of(node.value);
    }
    Typing result{classes_[node.children[0]].type};
    if (node.children.size() == 1)
        return typing(node.head, result.type, 0);
    for (std::size_t i = 1; i < node.children.size() && result.type != none; ++i)
        result = typing(node.head, result.type, classes_[node.children[i]].type);
    return result;
}

ValueId EGraph::value_of_node(ENodeId id) {
    ENode& node = nodes_[id];
    if (node.value || node.head == none)
        return node.value;
    std::vector<ValueId> operands;
    for (const ClassId child : node.children) {
        if (operands.size() == heads_[node.head].arity) // only a chain has more
            operands = {emit(node.head, operands)};
        operands.push_back(value_of_class(child));
    }
    node.value = emit(node.head, std::move(operands));
    if (node.value)
        value_classes_[node.value.index] = node.owner;
    return node.value;
}

void EGraph::canonicalise(HeadId head, Classes& children) const {
    for (ClassId& child : children)
        child = find(child);
    if (heads_[head].commutative)
        std::sort(children.begin(), children.end());
}

ENodeId EGraph::lookup(HeadId head, const Classes& children) const {
    Classes key = children;
    canonicalise(head, key);
    for (auto [at, end] = node_table_.equal_range(hash_node(head, key)); at != end; ++at)
        if (nodes_[at->second].head == head && nodes_[at->second].children == key)
            return at->second;
    return none;
}

ClassId EGraph::insert(ENode node, TypeId type, Kind kind) {
    const auto id = static_cast<ENodeId>(nodes_.size());
    const auto owner = node.owner = static_cast<ClassId>(classes_.size());
    if (node.head != none)
        node_table_.emplace(hash_node(node.head, node.children), id);
    if (node.value)
        value_classes_[node.value.index] = owner;
    nodes_.push_back(std::move(node));
    classes_.push_back({{id}, type, kind, id});
    parents_.push_back(owner);
    return owner;
}

ClassId EGraph::add_leaf(ValueId value, bool may_fold) {
    if (!value)
        return absent;
    if (const auto at = value_classes_.find(value.index); at != value_classes_.end())
        return find(at->second);
    const Tensor tensor = graph_[value].facts.constant;
    if (tensor && tensor.size() <= small_constant) {
        const std::uint64_t hash = ir::sample_hash(tensor);
        for (auto [at, end] = constant_table_.equal_range(hash); at != end; ++at)
            if (constant(at->second) == tensor)
                return value_classes_[value.index] = find(at->second);
        constant_table_.emplace(hash, static_cast<ClassId>(classes_.size()));
    }
    return insert({.value = value}, type_of(value), tensor && may_fold ? Kind::stored : Kind::leaf);
}

ClassId EGraph::add_constant(const Tensor& tensor) {
    for (auto [at, end] = constant_table_.equal_range(ir::sample_hash(tensor)); at != end; ++at)
        if (constant(at->second) == tensor)
            return find(at->second);
    return add_leaf(graph_.add_constant(tensor));
}

ENodeId EGraph::add_original(ir::NodeId id) {
    const ValueId value = graph_[id].outputs[0];
    ENode node{.price = price(graph_, id), .value = value, .original = true};
    for (const ValueId operand : graph_[id].operands)
        node.children.push_back(add_leaf(operand));
    while (!node.children.empty() && node.children.back() == absent)
        node.children.pop_back();
    node.head = head_of(graph_[id], node.children.size());
    canonicalise(node.head, node.children);
    const ENodeId twin = lookup(node.head, node.children);
    if (twin == none)
        return classes_[insert(std::move(node), type_of(value), Kind::computed)].seed;
    value_classes_[value.index] = nodes_[twin].owner;
    if (!nodes_[twin].original)
        nodes_[twin].value = value;
    nodes_[twin].original = true;
    return twin;
}

/// Marks the class of a new node as constant if its children are.
void EGraph::fold(ENodeId id) {
    const ENode& node = nodes_[id];
    const ir::Node& prototype = heads_[node.head].prototype;
    double operand_bytes = 0;
    for (const ClassId child : node.children) {
        if (!classes_[child].is_constant())
            return;
        operand_bytes += bytes(child);
    }
    if (prototype.callee || prototype.op.is("DequantizeLinear") || !type(node.owner).shape.is_static() ||
        bytes(node.owner) > operand_bytes + free_bytes)
        return;
    const auto is_small = [&](ClassId of) {
        return of == absent || bytes(of) <= static_cast<double>(small_constant * size_of(type(of).dtype));
    };
    std::vector<Tensor> inputs;
    for (const ClassId child : node.children)
        if (classes_[child].kind == Kind::stored && is_small(child))
            inputs.push_back(constant(child));
    if (inputs.size() < node.children.size() || !is_small(node.owner)) {
        classes_[node.owner].kind = Kind::folded;
        return;
    }
    try {
        const Tensor result = ops::evaluate(prototype.op, prototype.attributes, inputs, 1, {.strict = true}).at(0);
        if (result && is_finite(result))
            merge(node.owner, add_constant(result));
    } catch (const Error&) { // NOLINT(bugprone-empty-catch): it stays a node, at a node's price
    }
}

ClassId EGraph::add(HeadId head, Classes children) {
    if (std::count(children.begin(), children.end(), none) > 0)
        return none;
    canonicalise(head, children);
    if (const ENodeId known = lookup(head, children); known != none)
        return find(nodes_[known].owner);
    const auto is_constant = [&](ClassId child) { return classes_[child].is_constant(); };
    if (children.size() > heads_[head].arity && std::all_of(children.begin(), children.end(), is_constant)) {
        ClassId result = children[0];
        for (std::size_t i = 1; i < children.size(); ++i)
            result = add(head, {result, children[i]});
        return result;
    }
    ENode node{head, std::move(children)};
    const Typing result = infer(node);
    if (result.type == none)
        return none;
    node.price = result.price;
    const ClassId id = insert(std::move(node), result.type, Kind::computed);
    fold(classes_[id].seed);
    return find(id);
}

ClassId EGraph::add_flat(HeadId head, Classes children) {
    if (!heads_[head].chain || std::count(children.begin(), children.end(), none) > 0)
        return add(head, std::move(children));
    if (children.size() == 1)
        return find(children[0]);
    Classes flat;
    for (const ClassId child : children) {
        const EClass& of = (*this)[child];
        const auto first = std::find_if(of.nodes.begin(), of.nodes.end(), [&](ENodeId n) { return !nodes_[n].inert; });
        if (of.kind == Kind::computed && first != of.nodes.end() && nodes_[*first].head == head)
            flat.insert(flat.end(), nodes_[*first].children.begin(), nodes_[*first].children.end());
        else
            flat.push_back(child);
    }
    return add(head, flat.size() <= short_chain ? std::move(flat) : std::move(children));
}

// The depth is that of one replacement.
ClassId EGraph::import(ValueId value) {
    if (!value || value_classes_.count(value.index) > 0 || graph_[value].facts.constant)
        return add_leaf(value);
    const ir::NodeId id = graph_[value].producer;
    if (id.index < start_.nodes || !id || graph_[id].outputs.size() != 1 || !ops::is_pure(graph_, id))
        return none;
    Classes children;
    for (std::size_t i = 0; i < graph_[id].operands.size(); ++i)
        children.push_back(import(graph_[id].operands[i]));
    const HeadId head = head_of(graph_[id], children.size());
    return add_flat(head, std::move(children));
}

void EGraph::unite(ClassId a, ClassId b) {
    if (a > b)
        std::swap(a, b);
    EClass& kept = classes_[a];
    EClass& gone = classes_[b];
    if (gone.kind > kept.kind || (gone.kind == kept.kind && gone.seed < kept.seed)) {
        kept.kind = gone.kind;
        kept.seed = gone.seed;
    }
    kept.nodes.insert(kept.nodes.end(), gone.nodes.begin(), gone.nodes.end());
    gone.nodes.clear();
    parents_[b] = a;
    ++merges_;
}

bool EGraph::merge(ClassId a, ClassId b) {
    if (a == none || b == none || (*this)[a].type != (*this)[b].type)
        return false;
    if (find(a) != find(b))
        unite(find(a), find(b));
    return true;
}

void EGraph::rebuild() {
    while (merges_rebuilt_ != merges_) { // each turn but the last lessens the number of classes
        merges_rebuilt_ = merges_;
        for (ENodeId id = 0; id < nodes_.size(); ++id) {
            ENode& node = nodes_[id];
            const auto is_current = [&](ClassId child) { return parents_[child] == child; };
            if (std::all_of(node.children.begin(), node.children.end(), is_current))
                continue;
            auto [at, end] = node_table_.equal_range(hash_node(node.head, node.children));
            at = std::find_if(at, end, [&](const auto& entry) { return entry.second == id; });
            if (at == end) // dropped earlier, as a twin
                continue;
            node_table_.erase(at);
            canonicalise(node.head, node.children);
            const ENodeId twin = lookup(node.head, node.children);
            if (twin == none || !merge(node.owner, nodes_[twin].owner)) {
                node_table_.emplace(hash_node(node.head, node.children), id);
                continue;
            }
            if (node.original && !nodes_[twin].original) {
                nodes_[twin].original = true;
                nodes_[twin].value = node.value;
            }
            std::erase(classes_[find(node.owner)].nodes, id);
        }
    }
}

Classes EGraph::reachable(std::span<const ClassId> roots, bool through_inert) const {
    Classes order;
    std::vector<bool> seen(classes_.size());
    std::vector<std::pair<ClassId, bool>> stack;
    for (const ClassId root : roots)
        stack.emplace_back(find(root), false);
    while (!stack.empty()) { // each class is opened once
        const auto [id, opened] = stack.back();
        stack.pop_back();
        if (opened)
            order.push_back(id);
        if (seen[id] || classes_[id].kind != Kind::computed)
            continue;
        seen[id] = true;
        stack.emplace_back(id, true);
        for (const ENodeId member : classes_[id].nodes)
            if (through_inert || !nodes_[member].inert)
                for (const ClassId child : nodes_[member].children)
                    stack.emplace_back(find(child), false);
    }
    return order;
}

} // namespace reweave::laws
