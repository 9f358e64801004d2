#include "match/replacement.hpp"

#include "match/attributes.hpp"
#include "match/builtins.hpp"
#include "match/refusal.hpp"
#include "match/routines.hpp"
#include "ops/constants.hpp"
#include "ops/infer.hpp"
#include "ops/traits.hpp"
#include "schema/schema.hpp"

#include <algorithm>
#include <map>
#include <utility>

namespace reweave::matching {
namespace {

using ir::NodeId;
using ir::ValueId;
using Kind = Term::Kind;

/// A replacement may pad a weight from 3 channels to 16; it may not spell out a broadcast.
constexpr std::size_t max_growth = 16;
/// A meaning folds shapes and scales, and no more.
constexpr std::size_t max_folded_in_meaning = 1024;

bool is_whole(const Term& term) {
    return term.is(Kind::list) ? std::ranges::all_of(term.as_list(), is_whole) : !term.is(Kind::real);
}

/// The element type for a number or list that stands as input `index`.
DType type_beside(const Site& site, ir::Op op, const Term::List& inputs, std::size_t index) {
    const schema::Schema* definition = schema::find(op);
    const auto parameter = [&](std::size_t i) -> const schema::Parameter* {
        if (definition == nullptr || definition->inputs.empty())
            return nullptr;
        return &definition->inputs[std::min(i, definition->inputs.size() - 1)];
    };
    const schema::Parameter* own = parameter(index);
    const auto allowed = [&](DType type) { return own == nullptr || (own->types & schema::type_bit(type)) != 0; };
    const bool whole = is_whole(inputs[index]);

    DType first = DType::undefined;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
        if (!inputs[i].is(Kind::value))
            continue;
        const DType type = site.value(inputs[i]).facts.dtype;
        if (own != nullptr && !own->type_variable.empty() && parameter(i)->type_variable == own->type_variable)
            return type;
        if (first == DType::undefined && type != DType::boolean)
            first = type;
    }
    if (inputs[index].is(Kind::boolean))
        return DType::boolean;
    if (whole && inputs[index].is(Kind::list) && allowed(DType::i64))
        return DType::i64;
    for (const DType type : {first, DType::i64, DType::f32, DType::i32, DType::boolean})
        if (type != DType::undefined && allowed(type) && (whole || is_float(type)))
            return type;
    return first;
}

/// Whether a size may be 0 although no input is empty, as after a Slice or a NonZero.
bool may_become_zero(const ir::Dim& dim) {
    const ir::Dim filled = ir::substitute(dim, [](std::string_view name) { return ir::Dim::symbol(name) + 1; });
    return !ir::is_less(0, filled).value_or(false);
}

/// A Reshape's target with symbolic dimensions as 0 (copy it) or, once, as -1 (what is left).
Term reshape_target(const Site& site, const ir::Shape& input, const Term& target) {
    Term::List items = target.as_list();
    bool inferred = std::ranges::count(items, Term::integer(-1)) > 0;
    bool copies = false;
    bool may_be_empty = false;
    for (std::size_t i = 0; i < items.size(); ++i) {
        if (!items[i].is(Kind::symbolic))
            continue;
        const ir::Dim dim = items[i].as_dim();
        if (i < input.rank() && input[i] == dim) {
            items[i] = Term::integer(0);
            copies = true;
            may_be_empty |= may_become_zero(dim);
        } else if (std::exchange(inferred, true)) {
            fail<Refusal>("the shape ", target, " cannot be written with 0 and one -1");
        } else {
            items[i] = Term::integer(-1);
        }
    }
    // Beside a size of 0, a -1 could stand for anything. An empty input is allowed for where the model only
    // squeezes or flattens; where it has a Reshape of its own, that is taken to rule one out.
    const auto is_reshape = [&](NodeId id) { return site.graph[id].op.is("Reshape"); };
    const bool is_asked_for = std::ranges::count(target.as_list(), Term::integer(-1)) > 0;
    if (inferred && copies && (may_be_empty || (!is_asked_for && std::ranges::none_of(site.matched(), is_reshape))))
        fail<Refusal>("the shape ", target, " may be empty, so it cannot be written with -1");
    return Term::list(std::move(items));
}

ValueId input_value(Site& site, ir::Op op, const Term::List& inputs, std::size_t index) {
    const Term& term = inputs[index];
    if (term.is(Kind::absent))
        return {};
    if (term.is(Kind::value))
        return {term.as_value()};
    site.work().spend(Work::item * term.weight());
    const bool is_target = index == 1 && op.is("Reshape") && term.is(Kind::list) && inputs[0].is(Kind::value);
    return site.graph.add_constant(
        term_tensor(is_target ? reshape_target(site, site.value(inputs[0]).facts.shape, term) : term,
                    type_beside(site, op, inputs, index)));
}

/// `..c`: its attributes, and its inputs past those given.
void copy_rest(const Site& site, NodeId source, ir::Node& node, Term::List& inputs) {
    const ir::Node& original = site.graph[source];
    if (!original.bodies.empty())
        fail<Refusal>("a rule cannot copy the bodies of ", original.op);
    const schema::Schema* definition = schema::find(node.op);
    const core::CustomOp* foreign = find_foreign(site.setting.rules->program, node.op);
    const auto is_known = [&](const std::string& name) {
        return foreign != nullptr ? std::ranges::count(foreign->attributes, name, &core::Parameter::name) > 0
                                  : definition == nullptr || definition->attribute(name) != nullptr;
    };
    for (const auto& [name, value] : copied_attributes(site, source))
        if (original.op == node.op || is_known(name) ||
            !has_default(site.graph, site.setting.rules->program, source, name))
            node.attributes.set(name, value);
    for (std::size_t i = inputs.size(); i < original.inputs().size(); ++i)
        inputs.push_back(original.input(i) ? Term::value(original.input(i).index) : Term());
}

/// ONNX allows `pads` or `auto_pad`, not both. Pads that the rule gives replace a copied `auto_pad`.
void settle_padding(const detail::NewNode& spec, ir::Node& node) {
    if (!node.op.domain().empty() || !node.attributes.has("pads") ||
        node.attributes.get_string("auto_pad", "NOTSET") == "NOTSET")
        return;
    const auto gives = [&](std::string_view name) {
        return std::ranges::count(spec.attributes, name, &detail::NamedTerm::name) > 0;
    };
    if (gives("auto_pad"))
        node.attributes.erase("pads");
    else if (gives("pads"))
        node.attributes.erase("auto_pad");
}

/// Inference opens every call, so a call costs what its function does.
void pay_for(Work& work, const ir::Node& node) {
    work.spend(Work::node + Work::item * std::ssize(node.operands));
    if (node.callee)
        for (const NodeId inner : node.callee->body.order())
            pay_for(work, node.callee->body[inner]);
}

/// The constants that a node of constants evaluates to; none if it is better left as it is.
std::vector<Tensor> fold(Site& site, NodeId id) {
    if (site.is_meaning && ops::constant_bytes(site.graph, id) > max_folded_in_meaning)
        return {};
    std::size_t old_bytes = 0;
    for (const ValueId operand : site.graph[id].operands)
        if (operand && operand.index < site.start.values)
            old_bytes += site.graph[operand].facts.constant.bytes().size();
    const std::size_t limit = std::min(max_growth * ops::constant_bytes(site.graph, id), site.work().room(old_bytes));
    std::vector<Tensor> tensors = ops::evaluate_constant(site.graph, id, limit);
    for (const Tensor& tensor : tensors)
        site.work().store(tensor.bytes().size());
    if (!tensors.empty())
        site.work().spend(static_cast<std::int64_t>(ops::cost(site.graph, id).flops) / Work::elements_per_step);
    return tensors;
}

void check_attributes(const ir::Node& node) {
    const schema::Schema* definition = schema::find(node.op);
    if (definition == nullptr || node.legacy)
        return;
    for (const auto& entry : node.attributes)
        if (definition->attribute(entry.name) == nullptr)
            fail<Refusal>(node.op, " has no attribute ", quote(entry.name));
    for (const schema::AttributeSchema& attribute : definition->attributes)
        if (attribute.required && attribute.kind != ir::AttributeKind::graph && !node.attributes.has(attribute.name))
            fail<Refusal>(node.op, " needs the attribute ", quote(attribute.name));
}

std::size_t output_count(const Site& site, const ir::Node& node, std::span<const ValueId> operands) {
    if (const schema::Schema* definition = schema::find(node.op); definition != nullptr && definition->max_outputs == 1)
        return 1;
    std::vector<const ir::Facts*> facts;
    facts.reserve(operands.size());
    for (const ValueId operand : operands)
        facts.push_back(operand ? &site.graph[operand].facts : nullptr);
    try {
        return std::max<std::size_t>(1, ops::implied_outputs(node.op, node.attributes, facts));
    } catch (const TypeError& error) {
        fail<Refusal>("the new ", node.op, " is ill-typed: ", error.what());
    }
}

void copy_facts(ir::Graph& graph, ValueId from, ValueId to) {
    const ir::Facts& source = graph[from].facts;
    ir::Facts& facts = graph[to].facts;
    facts.kind = source.kind;
    facts.dtype = source.dtype;
    facts.shape = source.shape;
}

/// Adds the node where the root is, and pays for it.
NodeId place(Site& site, ir::Node node, std::vector<ValueId> operands) {
    std::optional<std::uint32_t> position;
    if (const ir::Node* root = site.roots.empty() ? nullptr : site.graph.producer(site.roots[0]))
        position = root->position;
    const NodeId id = site.graph.add_copy(std::move(node), std::move(operands), position);
    pay_for(site.work(), site.graph[id]);
    return id;
}

void infer_new(ir::Graph& graph, NodeId id) {
    try {
        ops::infer(graph, id);
    } catch (const TypeError& error) {
        fail<Refusal>("the new ", graph[id].op, " is ill-typed: ", error.what());
    }
}

/// The node's outputs, or the constants that they evaluate to.
std::vector<ValueId> settle(Site& site, NodeId id) {
    ir::Graph& graph = site.graph;
    std::vector<ValueId> outputs = graph[id].outputs;
    const auto is_computed = [&](ValueId operand) { return operand && !graph[operand].facts.constant; };
    if (std::ranges::any_of(graph[id].operands, is_computed))
        return outputs;
    const std::vector<Tensor> tensors = fold(site, id);
    if (tensors.empty())
        return outputs;
    graph.remove(id);
    for (std::size_t i = 0; i < outputs.size(); ++i)
        outputs[i] = graph.add_constant(tensors[i]);
    if (outputs.size() > 1)
        site.evaluated.push_back(outputs);
    return outputs;
}

/// It gets every output. Saving leaves out the optional ones that nothing reads.
Term make_foreign(Site& site, const core::CustomOp& custom, ir::Node node, std::vector<ValueId> operands) {
    if (custom.op.domain() == core::early_domain)
        fail<Refusal>("ONNX has an operator ", custom.op.name(), " of its own, so no rule can make ", custom.name());
    const auto is_namesake = [&](const auto& function) { return function->op == custom.op && function->source; };
    if (!site.is_meaning && site.setting.model != nullptr &&
        std::ranges::any_of(site.setting.model->functions, is_namesake))
        fail<Refusal>("the model has a function named ", custom.op, ", which would become the new node's meaning");
    node.callee = nullptr;
    node.meaning = meaning_of(site.setting);
    node.outputs.resize(std::max<std::size_t>(custom.foreign->meaning.results.size(), custom.foreign->least_outputs));
    const NodeId id = place(site, std::move(node), std::move(operands));
    const ops::Expansion expansion = expand_new(site, custom, id);
    if (!expansion)
        fail<Refusal>("the new ", custom.name(), " has no meaning: ", expansion.refusal);
    ops::take_facts(site.graph, id, expansion);
    return Term::value((site.is_meaning ? site.graph[id].outputs : settle(site, id))[0].index);
}

Term make_custom(Site& site, const core::CustomOp& custom, ir::Node node, const std::vector<ValueId>& operands) {
    if (operands.size() != custom.inputs.size() || std::ranges::count(operands, ValueId{}) > 0)
        fail<Refusal>(custom.op, " takes ", custom.inputs.size(), " inputs");
    const auto is_variant = [&](const auto& function) { return is_numbered(function->op, custom.op); };
    if (custom.body)
        node.callee = define_function(site, custom, node, operands);
    else if (!node.callee && std::ranges::any_of(*site.setting.functions, is_variant))
        fail<Refusal>("the model has several functions for ", custom.op, "; '..' says whose to call");
    node.outputs.resize(1);
    const ValueId result = add_node(site, std::move(node), operands)[0];
    if (!custom.body)
        copy_facts(site.graph, operands[custom.like], result);
    return Term::value(result.index);
}

} // namespace

Term::List flatten(const std::vector<detail::Part>& parts) {
    Term::List items;
    items.reserve(parts.size());
    for (const detail::Part& part : parts) {
        if (part.spread)
            items.insert(items.end(), part.term.as_list().begin(), part.term.as_list().end());
        else
            items.push_back(part.term);
        if (items.size() > max_list)
            fail<Refusal>("a list would have more than ", max_list, " items");
    }
    return items;
}

std::vector<ValueId> add_node(Site& site, ir::Node node, std::vector<ValueId> operands) {
    if (node.callee)
        node.op = node.callee->op;
    check_attributes(node);
    const NodeId id = place(site, std::move(node), std::move(operands));
    infer_new(site.graph, id);
    return settle(site, id);
}

Term make_node(Site& site, const detail::NewNode& spec) {
    ir::Node node{.op = spec.op.as_op()};
    Term::List inputs = flatten(spec.inputs);
    NodeId like;
    if (!spec.like.is(Kind::absent)) {
        like = site.value(spec.like).producer;
        if (!like || site.graph[like].legacy)
            fail<Refusal>("'..' needs a node to copy from");
        copy_rest(site, like, node, inputs);
    }
    for (const auto& [name, term] : spec.attributes)
        write_attribute(site, node.op, name, term, node.attributes);
    settle_padding(spec, node);
    while (!inputs.empty() && inputs.back().is(Kind::absent))
        inputs.pop_back();
    std::vector<ValueId> operands(inputs.size());
    for (std::size_t i = 0; i < inputs.size(); ++i)
        operands[i] = input_value(site, node.op, inputs, i);

    const bool is_like = like && declared_op(site.setting.rules->program, site.graph[like]) == node.op;
    if (is_like)
        node.callee = site.graph[like].callee;
    if (const core::CustomOp* custom = find_custom(site.setting.rules->program, node.op))
        return custom->foreign ? make_foreign(site, *custom, std::move(node), std::move(operands))
                               : make_custom(site, *custom, std::move(node), operands);
    node.outputs.resize(output_count(site, node, operands));
    if (is_like && !node.op.is("Split"))
        node.outputs.resize(site.graph[like].outputs.size());
    return Term::value(add_node(site, std::move(node), std::move(operands))[0].index);
}

std::vector<ValueId> outputs_of(const Site& site, const Term& term) {
    const ValueId value{term.as_value()};
    if (const ir::Node* node = site.graph.producer(value))
        return node->outputs;
    for (const std::vector<ValueId>& outputs : site.evaluated)
        if (outputs[0] == value)
            return outputs;
    return {value};
}

std::vector<ValueId> outputs_of(Site& site, const Term& term, std::size_t count) {
    const NodeId id = site.value(term).producer;
    const schema::Schema* form = site.is_new(id) && !site.graph[id].callee ? schema::find(site.graph[id].op) : nullptr;
    if (form != nullptr && count > site.graph[id].outputs.size() && count <= form->outputs.size() &&
        form->outputs.back().arity == schema::Parameter::Arity::optional) {
        while (site.graph[id].outputs.size() < count)
            site.graph.add_result(id);
        infer_new(site.graph, id);
    }
    return outputs_of(site, term);
}

std::vector<NodeId> cone(const ir::Graph& graph, std::span<const ValueId> values, std::span<const NodeId> subset) {
    std::vector<NodeId> sorted;
    std::vector<bool> seen(subset.size());
    std::vector<ir::Use> stack;
    const auto visit = [&](ValueId value) {
        const NodeId node = value ? graph[value].producer : NodeId{};
        const auto at = std::ranges::lower_bound(subset, node);
        const auto index = static_cast<std::size_t>(at - subset.begin());
        if (at != subset.end() && *at == node && !seen[index]) {
            seen[index] = true;
            stack.push_back({node, 0});
        }
    };
    for (const ValueId value : values) {
        visit(value);
        while (!stack.empty()) {
            const auto& operands = graph[stack.back().node].operands;
            if (stack.back().operand < operands.size()) {
                visit(operands[stack.back().operand++]);
            } else {
                sorted.push_back(stack.back().node);
                stack.pop_back();
            }
        }
    }
    return sorted;
}

Term rebuild(Site& site, ValueId out, ValueId from, ValueId to) {
    std::map<ValueId, ValueId> copies{{from, to}};
    const std::vector<NodeId> matched = site.matched();
    site.work().spend(Work::item * std::ssize(matched));
    for (const NodeId id : cone(site.graph, {&out, 1}, matched)) {
        ir::Node node = site.graph[id];
        std::vector<ValueId> operands = node.operands;
        for (ValueId& operand : operands)
            if (const auto at = copies.find(operand); at != copies.end())
                operand = at->second;
        if (operands == node.operands)
            continue;
        if (!node.attributes.empty())
            node.attributes = copied_attributes(site, id);
        const std::vector<ValueId> before = node.outputs;
        const std::vector<ValueId> after = add_node(site, std::move(node), std::move(operands));
        for (std::size_t i = 0; i < before.size(); ++i)
            copies.emplace(before[i], after[i]);
    }
    const auto at = copies.find(out);
    if (at == copies.end())
        fail<Refusal>("no matched nodes lead from ", quote(site.graph[from].name), " to ", quote(site.graph[out].name));
    return Term::value(at->second.index);
}

} // namespace reweave::matching
