#include "naive_expressions.hpp"

#include "graph/model.hpp"
#include "naive_attributes.hpp"
#include "ops/traits.hpp"
#include "support/text.hpp"

#include <algorithm>

namespace reweave::naive {
namespace {

using compiler::Declaration;
using compiler::Syntax;
using detail::Term;
using ir::ValueId;
using Kind = Syntax::Kind;

/// A string's are its letters.
Term::List items_of(const Term& term) {
    if (term.is(Term::Kind::list))
        return term.as_list();
    Term::List letters;
    for (const char letter : term.as_string())
        letters.push_back(Term::string({letter}));
    return letters;
}

Term joined(const Term::List& texts, const std::string& separator) {
    return Term::string(join(texts, separator, [](const Term& text) { return text.as_string(); }));
}

Term item_at(const Term::List& items, std::int64_t index) {
    if (index < -std::ssize(items) || index >= std::ssize(items))
        throw Failure();
    return items[index < 0 ? index + std::ssize(items) : index];
}

Term part_of(const std::string& text, const Term& from, const Term& to) {
    const std::int64_t size = std::ssize(text);
    const auto place = [&](const Term& bound, std::int64_t fallback) {
        const std::int64_t index = bound == Term() ? fallback : bound.as_int();
        return std::clamp<std::int64_t>(index < 0 ? index + size : index, 0, size);
    };
    return Term::string(text.substr(place(from, 0), std::max<std::int64_t>(place(to, size) - place(from, 0), 0)));
}

Term pieces_of(std::string text, const std::string& separator) {
    Term::List pieces;
    for (std::size_t end = 0; (end = text.find(separator)) != std::string::npos; text.erase(0, end + separator.size()))
        pieces.push_back(Term::string(text.substr(0, end)));
    pieces.push_back(Term::string(text));
    return Term::list(std::move(pieces));
}

/// Nothing if `name` needs the graph.
std::optional<Term> on_data(const std::string& name, const Term::List& x) {
    if (name == "split")
        return pieces_of(x[0].as_string(), x[1].as_string());
    if (name == "join")
        return joined(x[0].as_list(), x[1].as_string());
    if (name == "+")
        return joined(x, "");
    if (name == "reverse")
        return Term::list({x[0].as_list().rbegin(), x[0].as_list().rend()});
    if (name == "len")
        return Term::integer(std::ssize(items_of(x[0])));
    if (name == "in")
        return Term::boolean(x[1].is(Term::Kind::string) ? x[1].as_string().find(x[0].as_string()) != std::string::npos
                                                         : std::ranges::count(x[1].as_list(), x[0]) > 0);
    if (name == "all")
        return Term::boolean(std::ranges::all_of(x[0].as_list(), &Term::as_bool));
    if (name == "==" || name == ">")
        return Term::boolean(name == "==" ? x[0] == x[1] : x[0].as_real() > x[1].as_real());
    if (name == "!" || name == "present")
        return Term::boolean(name == "!" ? !x[0].as_bool() : x[0] != Term());
    return std::nullopt;
}

/// Whether `to` is computed from `from`; gives the nodes on the way.
bool leads_to(const ir::Graph& graph, ValueId from, ValueId to, std::set<ir::NodeId>& region) {
    bool leads = false;
    if (const ir::Node* node = from != to ? graph.producer(to) : nullptr)
        for (const ValueId input : node->inputs())
            leads |= leads_to(graph, from, input, region);
    if (leads)
        region.insert(graph[to].producer);
    return leads || from == to;
}

template <class Values> Term list_of(const Values& values) {
    Term::List items;
    for (const ValueId value : values)
        items.push_back(Term::value(value.index));
    return Term::list(std::move(items));
}

} // namespace

const Declaration* find(const File& file, Declaration::Kind kind, const std::string& name) {
    const auto at = std::ranges::find_if(
        file, [&](const Declaration& other) { return other.kind == kind && other.name.text == name; });
    return at == file.end() ? nullptr : &*at;
}

Term read(const Row& row, const std::string& name) {
    return row.contains(name) ? row.at(name) : Term();
}

bool stays_inside(const ir::Graph& graph, const std::set<ir::NodeId>& region, ValueId top, ValueId root) {
    std::vector<ValueId> inner{top};
    for (const ir::NodeId node : region)
        if (node != graph[root].producer)
            inner.insert(inner.end(), graph[node].outputs.begin(), graph[node].outputs.end());
    return std::ranges::all_of(inner, [&](ValueId value) {
        return !graph[value].is_output() &&
               std::ranges::all_of(graph[value].uses, [&](ir::Use use) { return region.contains(use.node); });
    });
}

Tensor host_function(const Tensor& constant, std::int64_t term) {
    std::vector<double> numbers = constant.to_doubles();
    for (double& number : numbers)
        number = 2 * number + static_cast<double>(term);
    return Tensor::from_doubles(constant.dtype(), constant.shape(), numbers);
}

bool Evaluator::holds(const Declaration& declaration, Row& row) {
    try {
        for (const compiler::Clause& clause : declaration.clauses)
            if (!clause.name.text.empty())
                row[clause.name.text] = evaluate(clause.value, row);
            else if (!evaluate(clause.value, row).as_bool())
                return false;
    } catch (const Failure&) {
        return false;
    }
    return true;
}

Term Evaluator::evaluate(const Syntax& syntax, const Row& row) {
    const auto part = [&](std::size_t i) { return evaluate(syntax[i], row); };
    Term::List items;
    switch (syntax.kind) {
    case Kind::omitted: return {};
    case Kind::literal: return syntax.literal;
    case Kind::variable: return read(row, syntax.name);
    case Kind::capitalised: return Term::op(ir::Op(syntax.name));
    case Kind::conditional: return part(part(0).as_bool() ? 1 : 2);
    case Kind::index: return item_at(items_of(part(0)), part(1).as_int());
    case Kind::slice: return part_of(part(0).as_string(), part(1), part(2));
    case Kind::call: return call(syntax, row);
    case Kind::comprehension:
        for (const Term& item : items_of(part(1))) {
            Row inner = row;
            inner[syntax[0][0].name] = item;
            items.push_back(evaluate(syntax[2], inner));
        }
        return Term::list(std::move(items));
    default: break;
    }
    if (syntax.name == "||")
        return Term::boolean(part(0).as_bool() || part(1).as_bool());
    if (syntax.name == "in" && syntax[1].name == "Unary")
        return Term::boolean(ops::traits(part(0).as_op()).unary);
    for (const Syntax& child : syntax.children)
        items.push_back(evaluate(child, row));
    const std::optional<Term> result = on_data(syntax.name, items);
    return result ? *result : on_graphs(syntax.name, items);
}

Term Evaluator::call(const Syntax& syntax, const Row& row) {
    if (syntax[0].is(Kind::capitalised))
        return make_node(syntax, row);
    const std::string& name = syntax[0].name;
    Term::List operands;
    for (const Syntax& argument : std::span(syntax.children).subspan(1))
        operands.push_back(evaluate(argument, row));
    if (const Declaration* function = find(file_, Declaration::Kind::function, name)) {
        Row arguments;
        for (const compiler::Formal& formal : function->formals)
            arguments.emplace(formal.name.text, operands[arguments.size()]);
        return evaluate(function->results[0], arguments);
    }
    if (find(file_, Declaration::Kind::external, name) != nullptr) {
        const Tensor constant = graph_[ValueId{operands[0].as_value()}].facts.constant;
        return Term::value(target_->add_constant(host_function(constant, operands[1].as_int())).index);
    }
    const std::optional<Term> result = on_data(name, operands);
    return result ? *result : on_graphs(name, operands);
}

Term Evaluator::on_graphs(const std::string& name, const Term::List& operands) {
    if (name == "nodes" || name == "inline") {
        const ir::Node owner = graph_[ir::NodeId{operands[0].as_graph().first}];
        const ir::Graph& body = owner.bodies[operands[0].as_graph().second].graph;
        if (name == "inline")
            return list_of(ir::splice(*target_, body, {}, owner.captures(), position_));
        // The cases ask a body's nodes only for their operators, so those stand for them.
        Term::List operators;
        for (const ir::NodeId id : body.order())
            operators.push_back(Term::op(body[id].op));
        return Term::list(std::move(operators));
    }
    if (operands[0].is(Term::Kind::op))
        return operands[0];
    const ValueId id{operands[0].as_value()};
    const ir::Value& value = graph_[id];
    std::set<ValueId> readers;
    for (const ir::Use use : value.uses)
        readers.insert(graph_[use.node].outputs[0]);
    if (name == "users")
        return list_of(readers);
    if (name == "uses")
        return Term::integer(std::ssize(value.uses) + value.output_count);
    if (name == "is_output")
        return Term::boolean(value.is_output());
    const ValueId top{operands.at(1).as_value()}; // of `sealed`
    std::set<ir::NodeId> region;
    return Term::boolean(id == top || (leads_to(graph_, top, id, region) && stays_inside(graph_, region, top, id)));
}

Row Evaluator::arguments_of(const Declaration& op, ir::NodeId node) const {
    Row row;
    for (const compiler::Formal& formal : op.formals)
        row.emplace(formal.name.text, formal.type ? attribute_of(graph_, graph_[node], formal.name.text)
                                                  : Term::value(graph_[node].input(row.size()).index));
    return row;
}

Term Evaluator::expand(const Declaration& op, ir::NodeId node) {
    return evaluate(op.results[0], arguments_of(op, node));
}

Term Evaluator::make_node(const Syntax& syntax, const Row& row) {
    std::vector<ValueId> inputs;
    ir::Attributes attributes;
    for (const Syntax& argument : std::span(syntax.children).subspan(1)) {
        const Term term = evaluate(argument.is(Kind::attribute) ? argument[0] : argument, row);
        if (!argument.is(Kind::attribute))
            inputs.push_back({term.as_value()});
        else if (term.is(Term::Kind::string))
            attributes.set(argument.name, term.as_string());
        else
            attributes.set(argument.name, static_cast<float>(term.as_real()));
    }
    const Declaration* declared = find(file_, Declaration::Kind::op, syntax[0].name);
    const ir::Op op(syntax[0].name, declared != nullptr ? declared->domain.text : "");
    const ir::NodeId node = target_->add_node(op, inputs, 1, attributes, position_);
    if (declared != nullptr)
        if (Row arguments = arguments_of(*declared, node); !holds(*declared, arguments))
            throw Failure();
    return Term::value(graph_[node].outputs[0].index);
}

} // namespace reweave::naive
