#include "compiler/check/dominators.hpp"

#include "compiler/check/core_patterns.hpp"

namespace reweave::compiler {
namespace {

using core::Input;
using core::Pattern;
using Kind = Pattern::Kind;

Pattern pair(Kind kind, Pattern first, Pattern second, const std::string& text) {
    std::vector<Pattern> parts;
    parts.push_back(std::move(first));
    parts.push_back(std::move(second));
    return combine(kind, std::move(parts), text);
}

Pattern call(Context& context, std::uint32_t definition, Pattern argument, Span span) {
    context.call_sites.push_back(span);
    Pattern out{.kind = Kind::call,
                .definition = definition,
                .text = span.summary(),
                .item = static_cast<std::uint32_t>(context.call_sites.size() - 1)};
    out.inputs.push_back({std::move(argument)});
    return out;
}

/// `Any((Path(top) | _: const)...)`.
Pattern inputs_lead_to(Context& context, std::uint32_t path, Pattern top, Span span) {
    Pattern node{.kind = Kind::node,
                 .ops = {{}, {core::OpClass::any}},
                 .output = Pattern::any_output,
                 .open_attributes = true,
                 .text = span.summary()};
    const Pattern constant{.kind = Kind::constraint, .constant = true, .text = "_: const"};
    node.inputs.push_back(
        {pair(Kind::either, call(context, path, std::move(top), span), constant, node.text), Input::Arity::repeated});
    return node;
}

/// Adds a definition whose one parameter is the top. `body` gets its scope, its index and that parameter.
std::uint32_t define(const Scope& outer, Span span, const std::string& stem,
                     const std::function<Pattern(Scope&, std::uint32_t, Pattern)>& body) {
    const std::uint32_t index = outer.context.reserve_definition(span);
    Scope scope(outer.context, outer.file, span);
    scope.in_law = outer.in_law;
    scope.definition.name = outer.context.helper_name(stem);
    scope.definition.parameter_count = 1;
    Pattern root = body(scope, index, variable_pattern(scope.generate("_top", Base::tensor), "the top"));
    scope.definition.roots.push_back({std::move(root)});
    scope.close_patterns();
    scope.finish(index);
    return index;
}

/// A variable that holds the value which `pattern` matches: one that it has, or else a new one.
core::Expression hold(Scope& scope, Pattern& pattern, const std::string& wish) {
    const auto holds = [&](const Pattern& part) {
        return part.kind == Kind::variable && !scope.definition.variables[part.slot].optional;
    };
    Slot slot = holds(pattern) ? pattern.slot : core::no_slot;
    if (pattern.kind == Kind::both && holds(pattern.inputs[0].pattern))
        slot = pattern.inputs[0].pattern.slot;
    if (slot == core::no_slot) {
        slot = scope.generate(wish, Base::tensor);
        const std::string text = pattern.text;
        pattern = pair(Kind::both, variable_pattern(slot, wish), std::move(pattern), text);
    }
    scope.definition.variables[slot].required = true;
    return {.kind = core::Expression::Kind::variable, .index = slot};
}

core::Expression builtin(core::Fn fn, std::vector<core::Expression> operands) {
    return {.kind = core::Expression::Kind::builtin, .fn = fn, .operands = std::move(operands)};
}

void add_guards(Scope& scope, Pattern& top, Pattern& bottom, Span span) {
    const core::Expression last = hold(scope, bottom, "_bottom");
    const core::Expression first = hold(scope, top, "_top");
    scope.definition.steps.push_back({core::no_slot,
                                      builtin(core::Fn::logical_not, {builtin(core::Fn::is_const, {first})}),
                                      cat("the top of ", span.summary(), " is not a constant")});
    scope.definition.steps.push_back({core::no_slot, builtin(core::Fn::sealed, {last, first}),
                                      cat("nothing inside ", span.summary(), " is used outside it")});
}

} // namespace

Pattern lower_dominator(Scope& scope, Dominator dominator, const std::function<Pattern(Scope&)>& path) {
    const Span span = dominator.span;
    Context& context = scope.context;
    const std::uint32_t chain = define(scope, span, "Path", [&](Scope& inner, std::uint32_t self, const Pattern& top) {
        Pattern step = path(inner);
        const std::string text = step.text;
        return pair(Kind::either, top,
                    pair(Kind::both, std::move(step), inputs_lead_to(context, self, top, span), text), text);
    });
    const std::uint32_t region = define(scope, span, "Region", [&](Scope& inner, std::uint32_t, Pattern top) {
        Pattern inputs = inputs_lead_to(context, chain, top, span);
        if (!dominator.at_root)
            add_guards(inner, top, inputs, span);
        return inputs;
    });
    if (dominator.at_root)
        add_guards(scope, dominator.top, dominator.bottom, span);
    const std::set<Slot> bound = bound_by(dominator.top, true);
    for (const Slot slot : slots_of(dominator.top))
        scope.locals[slot].may_stay_unbound |= !bound.contains(slot);
    return pair(Kind::both, std::move(dominator.bottom), call(context, region, std::move(dominator.top), span),
                span.summary());
}

} // namespace reweave::compiler
