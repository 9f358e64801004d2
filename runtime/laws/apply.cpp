#include "laws/apply.hpp"

#include "match/attributes.hpp"
#include "match/interpreter.hpp"
#include "match/refusal.hpp"

namespace reweave::laws {
namespace {

using core::Expression;
using core::Term;

Term term_of(EGraph& egraph, const Binding& binding) {
    if (binding.kind == Binding::Kind::list) {
        Term::List items;
        for (const Binding& item : binding.items)
            items.push_back(term_of(egraph, item));
        return Term::list(std::move(items));
    }
    if (binding.kind != Binding::Kind::value)
        return binding.data;
    const ir::ValueId value =
        binding.node != none ? egraph.value_of_node(binding.node) : egraph.value_of_class(binding.id);
    if (!value)
        fail<matching::Refusal>("the value is ill-typed");
    return Term::value(value.index);
}

bool run_steps(EGraph& egraph, const core::Definition& definition, std::span<const Binding> bindings,
               matching::Scope& scope) {
    for (core::Slot slot = 0; slot < bindings.size(); ++slot)
        scope[slot] = term_of(egraph, bindings[slot]);
    for (const core::Step& step : definition.steps)
        if (!matching::run_step(step, scope))
            return false;
    return true;
}

ClassId build_plain(EGraph& egraph, const Expression& expression, const Match& match) {
    if (expression.kind == Expression::Kind::variable)
        return match.bindings[expression.index].id;
    const std::span<const Expression> operands = plain_operands(expression);
    Classes children(operands.size(), none);
    ClassId tensor = none;
    for (std::size_t i = 0; i < operands.size(); ++i) {
        if (operands[i].kind == Expression::Kind::literal)
            continue;
        tensor = children[i] = build_plain(egraph, operands[i], match);
        if (tensor == none)
            return none;
    }
    for (std::size_t i = 0; i < operands.size(); ++i)
        if (operands[i].kind == Expression::Kind::literal)
            children[i] = egraph.add_constant(matching::term_tensor(operands[i].literal, egraph.type(tensor).dtype));
    return egraph.add_flat(egraph.head_of(*plain_operator(expression), operands.size()), std::move(children));
}

} // namespace

bool passes(EGraph& egraph, const matching::Setting& setting, const core::Definition& definition,
            std::span<const Binding> bindings) {
    if (definition.steps.empty())
        return true;
    matching::Site site{egraph.graph(), setting, egraph.start()};
    matching::Scope scope(site, definition.variables.size());
    try {
        return run_steps(egraph, definition, bindings, scope);
    } catch (const matching::Refusal&) {
        return false;
    }
}

ClassId instantiate(EGraph& egraph, const Law& law, const Match& match) {
    const Expression& target = law.rule->results[0];
    try {
        if (law.plain)
            return passes(egraph, *law.setting, *law.definition, match.bindings) ? build_plain(egraph, target, match)
                                                                                 : none;
        matching::Site site{egraph.graph(), *law.setting, egraph.start()};
        matching::Scope scope(site, law.definition->variables.size());
        if (!run_steps(egraph, *law.definition, match.bindings, scope))
            return none;
        const Term result = matching::evaluate(target, scope);
        if (result.is(Term::Kind::value))
            return egraph.import({result.as_value()});
        if (match.root == none)
            return none;
        // A bare number or list takes its root's element type.
        return egraph.add_constant(matching::term_tensor(result, egraph.type(egraph.node(match.root).owner).dtype));
    } catch (const matching::Refusal&) {
        return none;
    }
}

} // namespace reweave::laws
