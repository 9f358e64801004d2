#include "compiler/check/scope.hpp"

#include "compiler/check/core_patterns.hpp"
#include "compiler/check/widen.hpp"
#include "compiler/syntax/limits.hpp"

namespace reweave::compiler {

Scope::~Scope() {
    std::vector<Variable>& all = context.variables[{span.source, span.begin}];
    for (auto& [slot, variable] : declared_) {
        variable.type = std::move(locals[slot].type);
        all.push_back(std::move(variable));
    }
}

Slot Scope::add(const std::string& name, Local local) {
    if (locals.size() == limits::variables) {
        error(span, cat("this declaration has more than ", limits::variables, " variables"));
        throw Abandoned{};
    }
    local.element_class = element_classes.fresh();
    definition.variables.push_back(
        {.name = name, .type = local.type, .hidden = local.generated || name.starts_with('_')});
    locals.push_back(std::move(local));
    return locals.size() - 1;
}

Slot Scope::declare(const Name& name, const StaticType& type) {
    const Slot slot = add(name.text, {type, name.span});
    this->name(slot, name);
    return slot;
}

void Scope::name(Slot slot, const Name& name) {
    names[name.text] = slot;
    declared_.emplace_back(slot, Variable{name.text, name.span});
}

Slot Scope::generate(const std::string& name, const StaticType& type) {
    return add(name, {.type = type, .span = span, .generated = true});
}

std::optional<Slot> Scope::find(const std::string& name) const {
    const auto at = names.find(name);
    return at == names.end() ? std::nullopt : std::optional(at->second);
}

void Scope::require(Slot slot, Span use) {
    core::Variable& variable = definition.variables[slot];
    if (slot >= definition.row_width || variable.optional || variable.required)
        return;
    if (!always_bound_.contains(slot) && bound_if_present_.contains(slot)) {
        variable.optional = true;
        return;
    }
    if (!always_bound_.contains(slot) && locals[slot].may_stay_unbound) {
        variable.optional = true;
        core::Expression present{.kind = core::Expression::Kind::builtin, .fn = core::Fn::present};
        present.operands.push_back({.kind = core::Expression::Kind::variable, .index = slot});
        definition.steps.insert(definition.steps.begin(),
                                {core::no_slot, std::move(present), cat("present(", variable.name, ')')});
        return;
    }
    variable.required = true;
    if (always_bound_.contains(slot) || incomplete)
        return;
    bool anywhere = false;
    for (const core::Input& root : definition.roots)
        anywhere |= slots_of(root.pattern).contains(slot);
    if (anywhere)
        error(use, cat(quote(variable.name), " is bound in only some alternatives"),
              cat("bind it in each, or write '", variable.name, "?' to let it be absent"));
    else
        error(use, cat("the parameter ", quote(variable.name), " is never bound"),
              "use it in the pattern, or remove it");
}

/// "The leftmost fit wins" is a preference for rows in which such an input took fewer.
void Scope::count_repeats(core::Input& input, bool followed, std::vector<core::Input*>& enclosing) {
    const bool repeated = input.arity == core::Input::Arity::repeated;
    if (repeated && followed) {
        input.count = generate("_count", {Base::integer, static_cast<std::uint32_t>(enclosing.size())});
        counts_.push_back(input.count);
        for (core::Input* outer : enclosing)
            outer->collects.push_back(input.count);
    }
    if (repeated)
        enclosing.push_back(&input);
    for (core::Input& inner : input.pattern.inputs)
        count_repeats(inner, &inner != &input.pattern.inputs.back(), enclosing);
    if (repeated)
        enclosing.pop_back();
}

void Scope::close_patterns() {
    for (core::Input& root : definition.roots) {
        if (!in_law && !widen(root.pattern, context, file)) {
            error(span, "this pattern grows too large when sums and products may regroup",
                  "name a part of it with 'pattern'");
            throw Abandoned{};
        }
        std::vector<core::Input*> enclosing;
        count_repeats(root, false, enclosing);
        always_bound_.merge(bound_by(root.pattern, false));
        bound_if_present_.merge(bound_by(root.pattern, true));
    }
    definition.row_width = locals.size();
    for (Local& local : locals)
        if (!local.collected)
            local.type.elements = element_classes.elements(local.element_class);
    for (Slot slot = 0; slot < definition.parameter_count; ++slot)
        require(slot, locals[slot].span);
}

void Scope::make_names_unique() {
    std::set<std::string> taken;
    for (Slot slot = 0; slot < locals.size(); ++slot)
        if (!locals[slot].generated)
            taken.insert(definition.variables[slot].name);
    for (Slot slot = 0; slot < locals.size(); ++slot) {
        std::string& name = definition.variables[slot].name;
        const std::string wish = name;
        for (std::size_t suffix = slot; locals[slot].generated && !taken.insert(name).second; ++suffix)
            name = cat(wish, '_', suffix);
    }
}

void Scope::rank_variables() {
    const std::set<Slot> counts(counts_.begin(), counts_.end());
    std::map<std::pair<bool, std::string>, Slot> ranked;
    for (Slot slot = 0; slot < definition.row_width; ++slot)
        if (!counts.contains(slot))
            ranked[{definition.variables[slot].hidden, definition.variables[slot].name}] = slot;
    definition.preference = counts_;
    for (const auto& entry : ranked)
        definition.preference.push_back(entry.second);
}

void Scope::finish(std::uint32_t index) {
    make_names_unique();
    rank_variables();
    context.program.definitions[index] = std::move(definition);
    context.origins[index].each = first_each;
    context.origins[index].faulty = incomplete;
}

core::Routine Scope::finish(std::vector<core::Expression> results) {
    make_names_unique();
    core::Routine routine{{}, std::move(definition.steps), std::move(results)};
    for (const core::Variable& variable : definition.variables)
        routine.variables.push_back(variable.name);
    return routine;
}

} // namespace reweave::compiler
