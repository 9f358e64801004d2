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

Pattern call(Context& context, std::uint32_t definition, Span span) {
    context.call_sites.push_back(span);
    return {.kind = Kind::call,
            .definition = definition,
            .text = span.summary(),
            .item = static_cast<std::uint32_t>(context.call_sites.size() - 1)};
}

/// `Any((Path(top) | _: const)...)`.
Pattern inputs_lead_to(Context& context, std::uint32_t path, Pattern top, Span span) {
    Pattern step = call(context, path, span);
    step.inputs.push_back({std::move(top)});
    Pattern node{.kind = Kind::node,
                 .ops = {{}, {core::OpClass::any}},
                 .output = Pattern::any_output,
                 .open_attributes = true,
                 .text = step.text};
    const Pattern constant{.kind = Kind::constraint, .constant = true, .text = "_: const"};
    node.inputs.push_back({pair(Kind::either, std::move(step), constant, node.text), Input::Arity::repeated});
    return node;
}

bool has_repeats(const Pattern& pattern) {
    for (const Input& input : pattern.inputs)
        if (input.arity == Input::Arity::repeated || has_repeats(input.pattern))
            return true;
    return false;
}

/// A definition whose parameters are the variables of the patterns that move into it.
class Helper {
  public:
    Helper(Scope& outer, const Dominator& dominator)
        : outer_(outer), inner_(outer.context, outer.file, dominator.span), repeats_(dominator.repeats) {
        inner_.in_law = outer.in_law;
        inner_.incomplete = outer.incomplete;
    }

    Scope& scope() { return inner_; }

    void adopt(Pattern& pattern) {
        for_each_slot(pattern, [&](Slot& slot) {
            const auto [at, is_new] = parameters_.emplace(slot, inner_.locals.size());
            if (is_new)
                add_parameter(slot);
            slot = at->second;
        });
    }

    /// Gives the call that stands for `body`.
    Pattern finish(const std::string& stem, Pattern body) {
        Context& context = outer_.context;
        const std::uint32_t index = context.reserve_definition(inner_.span);
        const std::set<Slot> bound = bound_by(body, false);
        Pattern out = call(context, index, inner_.span);
        out.inputs.resize(parameters_.size());
        for (const auto& [outer, inner] : parameters_) {
            core::Variable& parameter = inner_.definition.variables[inner];
            parameter.optional |= !bound.contains(inner);
            out.inputs[inner] = {variable_pattern(outer, parameter.name),
                                 parameter.optional ? Input::Arity::optional : Input::Arity::one};
        }
        inner_.definition.name = context.helper_name(stem);
        inner_.definition.parameter_count = parameters_.size();
        inner_.definition.roots.push_back({std::move(body)});
        inner_.close_patterns();
        inner_.finish(index);
        return out;
    }

  private:
    void add_parameter(Slot slot) {
        const core::Variable& variable = outer_.definition.variables[slot];
        StaticType type = variable.type;
        if (outer_.locals[slot].collected)
            type.lists -= std::min(type.lists, repeats_);
        const Slot parameter = inner_.declare({variable.name, outer_.locals[slot].span}, type);
        inner_.definition.variables[parameter].optional = variable.optional;
    }

    Scope& outer_;
    Scope inner_;
    std::uint32_t repeats_;
    std::map<Slot, Slot> parameters_;
};

std::uint32_t define_path(Scope& outer, Span span, const std::function<Pattern(Scope&)>& lower_path) {
    Context& context = outer.context;
    const std::uint32_t index = context.reserve_definition(span);
    Scope scope(context, outer.file, span);
    scope.in_law = outer.in_law;
    scope.definition.name = context.helper_name("Path");
    scope.definition.parameter_count = 1;
    const Pattern top = variable_pattern(scope.generate("_top", Base::tensor), "the top");
    Pattern path = lower_path(scope);
    const std::string text = path.text;
    Pattern step = pair(Kind::both, std::move(path), inputs_lead_to(context, index, top, span), text);
    scope.definition.roots.push_back({pair(Kind::either, top, std::move(step), text)});
    scope.close_patterns();
    scope.finish(index);
    return index;
}

/// A variable that holds the value which `pattern` matches: one that it has, or else a new one.
Slot hold(Scope& scope, Pattern& pattern, const std::string& wish) {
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
    return slot;
}

Pattern region(Scope& scope, Dominator& dominator, std::uint32_t path) {
    core::Expression sealed{.kind = core::Expression::Kind::builtin, .fn = core::Fn::sealed};
    for (const Slot slot : {hold(scope, dominator.bottom, "_bottom"), hold(scope, dominator.top, "_top")})
        sealed.operands.push_back({.kind = core::Expression::Kind::variable, .index = slot});
    const std::string text = dominator.span.summary();
    scope.definition.steps.push_back(
        {core::no_slot, std::move(sealed), cat("nothing inside ", text, " is used outside it")});
    return pair(Kind::both, std::move(dominator.bottom),
                inputs_lead_to(scope.context, path, std::move(dominator.top), dominator.span), text);
}

} // namespace

Pattern lower_dominator(Scope& scope, Dominator dominator, const std::function<Pattern(Scope&)>& path) {
    const std::uint32_t index = define_path(scope, dominator.span, path);
    // The top is about to stand under `|` and `...`, where its own `...` would mean something else.
    if (has_repeats(dominator.top)) {
        Helper helper(scope, dominator);
        helper.adopt(dominator.top);
        dominator.top = helper.finish("Top", std::move(dominator.top));
    }
    if (dominator.at_root)
        return region(scope, dominator, index);
    Helper helper(scope, dominator);
    helper.adopt(dominator.top);
    helper.adopt(dominator.bottom);
    return helper.finish("Region", region(helper.scope(), dominator, index));
}

} // namespace reweave::compiler
