// Recursion here follows the nesting of the source, which the compiler and the file reader bound.
#include "match/interpreter.hpp"

#include "match/site.hpp"
#include "support/few.hpp"
#include "support/text.hpp"

#include <algorithm>

namespace reweave::matching {
namespace {

using core::Expression;
using core::Pattern;
using detail::Matcher;
using detail::Subpattern;
using detail::ValueIndex;

Subpattern part(const core::Input& input) {
    return {.pattern = &input.pattern};
}

Rows constrain(Matcher& m, Rows rows, const core::Operand& operand, const Term& term) {
    if (operand.slot != core::no_slot)
        return m.both(rows, m.bind(operand.slot, term));
    return operand.literal.is(Term::Kind::absent) || Matcher::fits(term, operand.literal) ? rows : nullptr;
}

Rows match_constraint(Matcher& m, const Pattern& pattern, ValueIndex value) {
    if ((pattern.constant && !m.is_const(value)) || (pattern.scalar && !m.is_scalar(value)) ||
        (pattern.types != 0 && !m.has_type(value, pattern.types)) ||
        (pattern.dims && !m.has_rank(value, pattern.dims->size())))
        return nullptr;
    Rows rows = Matcher::always();
    for (std::size_t axis = 0; pattern.dims && axis < pattern.dims->size(); ++axis)
        rows = constrain(m, rows, (*pattern.dims)[axis], m.dim(value, axis));
    return rows;
}

std::vector<detail::InputPattern> input_patterns(const Pattern& pattern) {
    std::vector<detail::InputPattern> inputs;
    inputs.reserve(pattern.inputs.size());
    for (const core::Input& input : pattern.inputs)
        inputs.push_back({part(input), static_cast<detail::Arity>(input.arity), input.collects, input.count});
    return inputs;
}

Rows match_inputs(Matcher& m, const Pattern& pattern, ValueIndex value) {
    if (!has_plain_inputs(pattern))
        return m.inputs(value, input_patterns(pattern), pattern.open_inputs);
    Rows rows = Matcher::always();
    for (std::size_t i = 0; i < pattern.inputs.size(); ++i)
        rows = m.both(rows, part(pattern.inputs[i]), m.input(value, i));
    if (pattern.inputs.size() == 2 && m.input(value, 0) != m.input(value, 1) &&
        std::ranges::any_of(pattern.swappable, [&](ir::Op op) { return m.is_op(value, op.name()); }))
        rows = m.either(rows, m.both(m.match(part(pattern.inputs[0]), m.input(value, 1)), part(pattern.inputs[1]),
                                     m.input(value, 0)));
    return rows;
}

Rows match_node(Matcher& m, const Pattern& pattern, ValueIndex value) {
    Rows rows = nullptr;
    if (pattern.open_attributes) {
        rows = m.node(value);
    } else {
        Few<std::string_view> named(pattern.attributes.size());
        std::ranges::transform(pattern.attributes, named.all().begin(), &Pattern::Attribute::name);
        rows = m.plain_node(value, named.all());
    }
    for (const auto& [name, operand] : pattern.attributes) {
        if (operand.slot != core::no_slot)
            rows = m.both(rows, m.bind(operand.slot, m.attribute(value, name)));
        else if (!operand.literal.is(Term::Kind::absent))
            rows = m.with_attribute(rows, value, name, operand.literal);
    }
    return rows == nullptr ? nullptr : m.both(rows, match_inputs(m, pattern, value));
}

Rows match_call(Matcher& m, const Pattern& pattern, ValueIndex value) {
    std::vector<detail::Argument> arguments;
    arguments.reserve(pattern.inputs.size());
    for (const core::Input& input : pattern.inputs)
        arguments.push_back({part(input), input.arity == core::Input::Arity::optional,
                             input.pattern.kind == Pattern::Kind::variable ? input.pattern.slot : core::no_slot});
    return m.call(pattern.definition, value, arguments);
}

Rows match_regrouped(Matcher& m, const Pattern& pattern, ValueIndex value) {
    std::vector<Subpattern> leaves(pattern.inputs.size());
    std::ranges::transform(pattern.inputs, leaves.begin(), part);
    return m.regrouped(value, pattern.ops.ops.at(0).name(), !pattern.swappable.empty(), pattern.level, leaves);
}

std::vector<detail::Part> parts(std::span<const Expression> expressions, Scope& scope) {
    std::vector<detail::Part> result;
    result.reserve(expressions.size());
    for (const Expression& expression : expressions)
        result.push_back({evaluate(expression, scope), expression.spread});
    return result;
}

Term evaluate_node(const Expression& expression, Scope& scope) {
    const std::span<const Expression> operands = expression.operands;
    const std::size_t first_attribute = operands.size() - expression.names.size();
    detail::NewNode node{evaluate(operands[0], scope), evaluate(operands[1], scope),
                         parts(operands.subspan(2, first_attribute - 2), scope)};
    for (std::size_t i = 0; i < expression.names.size(); ++i)
        node.attributes.push_back({expression.names[i], evaluate(operands[first_attribute + i], scope)});
    return scope.node(node);
}

Term evaluate_call(const Expression& expression, Scope& scope) {
    Term::List arguments;
    arguments.reserve(expression.operands.size());
    for (const Expression& operand : expression.operands)
        arguments.push_back(evaluate(operand, scope));
    if (expression.kind == Expression::Kind::function)
        return scope.call(expression.index, std::move(arguments));
    const Compiled& rules = *scope.site().setting.rules;
    if (!rules.code.defines(expression.index))
        fail("the extern fn ", quote(rules.program.externs[expression.index].name),
             " exists only in a C++ program that links these rules, or in Python's 'functions'");
    return rules.code.externs[expression.index](scope, arguments);
}

} // namespace

bool has_plain_inputs(const Pattern& pattern) {
    return std::ranges::all_of(pattern.inputs,
                               [](const core::Input& input) { return input.arity == core::Input::Arity::one; });
}

Rows match_pattern(Matcher& m, const Pattern& pattern, ValueIndex value) {
    if (!m.has_item(value, pattern.item))
        return nullptr;
    Rows rows = nullptr;
    switch (pattern.kind) {
    case Pattern::Kind::any: return Matcher::always();
    case Pattern::Kind::variable: return m.bind(pattern.slot, value);
    case Pattern::Kind::constraint: return match_constraint(m, pattern, value);
    case Pattern::Kind::literal: return m.equals(value, pattern.literal) ? Matcher::always() : nullptr;
    case Pattern::Kind::node: return match_node(m, pattern, value);
    case Pattern::Kind::call: return match_call(m, pattern, value);
    case Pattern::Kind::regrouped: return match_regrouped(m, pattern, value);
    case Pattern::Kind::negation: return m.unless(part(pattern.inputs[0]), pattern.inputs[0].pattern.item, value);
    case Pattern::Kind::outputs: return m.outputs(value, input_patterns(pattern));
    case Pattern::Kind::both:
        rows = Matcher::always();
        for (const core::Input& input : pattern.inputs)
            rows = m.both(rows, part(input), value);
        break;
    case Pattern::Kind::either:
        for (const core::Input& input : pattern.inputs)
            rows = m.either(rows, match_pattern(m, input.pattern, value));
        break;
    }
    return rows;
}

Term evaluate(const Expression& expression, Scope& scope) {
    const auto& operands = expression.operands;
    const auto later = [&](std::size_t index) -> Scope::Thunk {
        if (index >= operands.size())
            return {};
        return [&scope, operand = &operands[index]] { return evaluate(*operand, scope); };
    };
    switch (expression.kind) {
    case Expression::Kind::literal: return expression.literal;
    case Expression::Kind::variable: return scope[expression.index];
    case Expression::Kind::parameter: return scope.parameter(expression.index);
    case Expression::Kind::conditional:
        return evaluate(operands[evaluate(operands[0], scope).as_bool() ? 1 : 2], scope);
    case Expression::Kind::otherwise: return Scope::otherwise(evaluate(operands[0], scope), later(1));
    case Expression::Kind::provable: return Scope::provable(later(0));
    case Expression::Kind::list: return scope.list(parts(operands, scope));
    case Expression::Kind::comprehension:
        return scope.comprehension(evaluate(operands[0], scope), expression.slots, later(1), later(2));
    case Expression::Kind::node: return evaluate_node(expression, scope);
    case Expression::Kind::external:
    case Expression::Kind::function: return evaluate_call(expression, scope);
    case Expression::Kind::builtin: break;
    }
    Few<Term, 3> terms(operands.size());
    for (std::size_t i = 0; i < operands.size(); ++i)
        terms[i] = evaluate(operands[i], scope);
    return scope.apply(expression.fn, terms.all());
}

bool run_step(const core::Step& step, Scope& scope) {
    Term result = evaluate(step.expression, scope);
    if (step.slot == core::no_slot)
        return result.as_bool();
    scope[step.slot] = std::move(result);
    return true;
}

std::vector<detail::Part> run_results(const Compiled& rules, std::size_t rule, Scope& scope) {
    if (rule < rules.code.rules.size())
        return rules.code.rules[rule](scope);
    return parts(rules.program.rules[rule].results, scope);
}

} // namespace reweave::matching
