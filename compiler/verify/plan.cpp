#include "compiler/verify/plan.hpp"

#include <algorithm>

namespace reweave::verify {
namespace {

using core::Input;
using core::Pattern;
using Kind = Pattern::Kind;

bool contains(const Pattern& pattern, Kind kind) {
    return pattern.kind == kind ||
           std::ranges::any_of(pattern.inputs, [&](const Input& input) { return contains(input.pattern, kind); });
}

std::size_t count_inputs(const Pattern& node, Input::Arity arity) {
    return std::ranges::count(node.inputs, arity, &Input::arity);
}

} // namespace

ir::ValueId Plan::bound() const {
    for (const Variable* variable : variables)
        if (variable->term.is(Term::Kind::value))
            return {variable->term.as_value()};
    return {};
}

const Term* Plan::pinned(Pin::Aspect aspect, std::string_view attribute) const {
    const Term* latest = nullptr;
    for (const Pin* pin : pins)
        if (pin->aspect == aspect && pin->attribute == attribute)
            latest = &pin->term;
    return latest;
}

Arity arity_of(std::span<const Goal> nodes) {
    Arity arity;
    for (const Goal& goal : nodes) {
        const Pattern& node = *goal.pattern;
        const std::size_t repeated = count_inputs(node, Input::Arity::repeated);
        std::size_t written = node.inputs.size();
        while (written > 0 && node.inputs[written - 1].arity == Input::Arity::optional)
            --written;
        arity.least = std::max(arity.least, written - repeated);
        if (!node.open_inputs && repeated == 0)
            arity.most = std::min(arity.most, node.inputs.size());
    }
    return arity;
}

Planner::Planner(Subject& subject, Choices& choices, std::span<const Pin> pins)
    : subject_(subject), choices_(choices), pins_(pins), max_depth_(choices.between(1, 6)) {}

std::vector<Goal> Planner::roots() {
    const core::Definition& definition = subject_.setting.rules->program.definitions[subject_.rule.definition];
    const std::size_t frame = open(definition, nullptr);
    std::vector<Goal> goals;
    for (const Input& root : definition.roots) {
        if (root.arity != Input::Arity::repeated)
            goals.push_back({&root.pattern, frame});
        else
            for (std::int64_t members = choices_.between(2, 4); members > 0; --members)
                goals.push_back(repetition(root, frame));
    }
    return goals;
}

std::size_t Planner::open(const core::Definition& definition, const Goal* call) {
    Frame frame{&definition, 0, 0, {}};
    if (call != nullptr) {
        frame.depth = frames_[call->frame].depth + 1;
        frame.key = mix(choices_.key(), frame.depth);
    }
    for (core::Slot slot = 0; slot < definition.row_width; ++slot) {
        const bool is_argument = call != nullptr && slot < call->pattern->inputs.size();
        const Pattern* argument = is_argument ? &call->pattern->inputs[slot].pattern : nullptr;
        const bool is_alias = is_argument && argument->kind == Kind::variable;
        Variable& made = is_alias ? variable(*call, argument->slot) : variables_.emplace_back();
        if (is_argument && !is_alias)
            made.goals.push_back({argument, call->frame});
        for (const Pin& pin : pins_) {
            if (pin.frame != frame.key || pin.slot != slot)
                continue;
            if (definition.variables[slot].type.base == core::Type::Base::tensor)
                made.pins.push_back(&pin);
            else
                made.term = pin.term;
        }
        frame.variables.push_back(&made);
    }
    frames_.push_back(std::move(frame));
    for (const Input& root : definition.roots)
        attach(root.pattern, frames_.size() - 1);
    return frames_.size() - 1;
}

/// In `Add(r, r @ Relu(_))` the first `r` must already be a Relu.
void Planner::attach(const Pattern& pattern, std::size_t frame) {
    if (pattern.kind == Kind::either)
        return;
    for (const Input& input : pattern.inputs) {
        if (pattern.kind == Kind::both && input.pattern.kind == Kind::variable)
            frames_[frame].variables[input.pattern.slot]->goals.push_back({&pattern, frame});
        if (input.arity != Input::Arity::repeated)
            attach(input.pattern, frame);
    }
}

Goal Planner::repetition(const Input& input, std::size_t frame) {
    if (input.collects.empty())
        return {&input.pattern, frame};
    Frame copy = frames_[frame];
    copy.definition = nullptr;
    for (const core::Slot slot : input.collects) {
        auto& items = copy.variables[slot]->items;
        if (!items)
            items.emplace();
        items->push_back(copy.variables[slot] = &variables_.emplace_back());
    }
    frames_.push_back(std::move(copy));
    return {&input.pattern, frames_.size() - 1};
}

Plan Planner::plan(std::vector<Goal> goals) {
    Plan plan;
    for (std::size_t next = 0; next < goals.size(); ++next) {
        // A pattern that is too large is mostly so at every try, and then few tries are worth making.
        subject_.goals += --fuel_ > 0 ? 1 : 10 * max_goals;
        require(fuel_ > 0);
        const Goal goal = goals[next];
        const auto same = [&](const Goal& other) { return other.pattern == goal.pattern && other.frame == goal.frame; };
        if (std::ranges::none_of(std::span(goals).first(next), same))
            expand(goal, plan, goals);
    }
    return plan;
}

void Planner::expand(const Goal& goal, Plan& plan, std::vector<Goal>& pending) {
    const Pattern& pattern = *goal.pattern;
    switch (pattern.kind) {
    case Kind::negation: // the matcher turns away an instance that fits it
    case Kind::any: break;
    case Kind::outputs: plan.outputs.push_back(goal); break;
    case Kind::variable: {
        Variable& named = variable(goal, pattern.slot);
        plan.variables.push_back(&named);
        plan.pins.insert(plan.pins.end(), named.pins.begin(), named.pins.end());
        if (named.term.is(Term::Kind::absent))
            pending.insert(pending.end(), named.goals.begin(), named.goals.end());
        break;
    }
    case Kind::constraint:
        plan.constant |= pattern.constant || pattern.scalar;
        plan.scalar |= pattern.scalar;
        if (pattern.types != 0)
            plan.types &= pattern.types;
        if (pattern.dims)
            plan.shapes.push_back(goal);
        break;
    case Kind::literal:
        plan.constant = true;
        plan.literal = pattern.literal;
        break;
    case Kind::node: plan.nodes.push_back(goal); break;
    case Kind::both:
        for (const Input& input : pattern.inputs)
            pending.push_back({&input.pattern, goal.frame});
        break;
    case Kind::either: pending.push_back({&alternative(goal), goal.frame}); break;
    case Kind::regrouped: pending.push_back({&regroup(pattern), goal.frame}); break;
    case Kind::call: {
        const core::Definition& callee = subject_.setting.rules->program.definitions[pattern.definition];
        pending.push_back({&callee.roots[0].pattern, open(callee, &goal)});
        break;
    }
    }
}

const Pattern& Planner::alternative(const Goal& goal) {
    std::vector<const Pattern*> all, ways_out;
    for (const Input& input : goal.pattern->inputs) {
        const Pattern& option = input.pattern;
        const bool calls = contains(option, Kind::call);
        // Twice the weight for a call: chains grow long, and `(Chain(x) | _: const)...` reaches `x`.
        all.insert(all.end(), calls ? 2 : 1, &option);
        if (!calls || !contains(option, Kind::node))
            ways_out.insert(ways_out.end(), calls ? 2 : 1, &option);
    }
    require(!all.empty());
    return *choices_.pick(frames_[goal.frame].depth > max_depth_ && !ways_out.empty() ? ways_out : all);
}

const Pattern& Planner::regroup(const Pattern& pattern) {
    std::vector<Input> parts = pattern.inputs;
    for (std::size_t i = 0; !pattern.swappable.empty() && i < parts.size(); ++i)
        std::swap(parts[i], parts[i + choices_.below(parts.size() - i)]);
    while (parts.size() > 1) {
        const auto left = parts.begin() + choices_.below(parts.size() - 1);
        Pattern node{.kind = Kind::node, .ops = pattern.ops};
        node.inputs.push_back(std::move(left[0]));
        node.inputs.push_back(std::move(left[1]));
        left[0] = {std::move(node)};
        parts.erase(left + 1);
    }
    return regrouped_.emplace_back(std::move(parts[0].pattern));
}

void Planner::distribute(const Goal& goal, ir::Op op, std::vector<Operand>& operands) {
    const Pattern& node = *goal.pattern;
    std::size_t repeats = count_inputs(node, Input::Arity::repeated);
    std::size_t spare = operands.size() - std::min(operands.size(), node.inputs.size() - repeats);
    const bool swapped =
        repeats == 0 && operands.size() == 2 && std::ranges::count(node.swappable, op) > 0 && choices_.one_in(3);
    std::size_t at = 0;
    for (const Input& input : node.inputs) {
        if (input.arity == Input::Arity::repeated) {
            const std::size_t count = --repeats == 0 ? spare : choices_.below(spare + 1);
            spare -= count;
            for (const core::Slot slot : input.collects)
                if (!variable(goal, slot).items)
                    variable(goal, slot).items.emplace();
            for (std::size_t i = 0; i < count; ++i)
                operands[at++].goals.push_back(repetition(input, goal.frame));
        } else if (at < operands.size()) {
            Operand& operand = operands[swapped ? 1 - at : at];
            operand.goals.push_back({&input.pattern, goal.frame});
            operand.required |= input.arity == Input::Arity::one;
            ++at;
        }
    }
}

std::vector<std::optional<Plan>> Planner::inputs(std::span<const Goal> nodes, ir::Op op) {
    const schema::Schema* form = schema::find(op);
    Arity arity = arity_of(nodes);
    std::vector<Input::Arity> arities;
    if (form != nullptr) {
        arity.least = std::max(arity.least, form->min_inputs);
        arity.most = std::min({arity.most, form->max_inputs, std::max(arity.least + 3, form->inputs.size())});
    } else {
        for (const core::CustomOp& custom : subject_.setting.rules->program.ops)
            if (custom.op == op)
                arities =
                    custom.foreign ? custom.foreign->arities : std::vector(custom.inputs.size(), Input::Arity::one);
        const auto last_needed = std::find(arities.rbegin(), arities.rend(), Input::Arity::one);
        const bool is_variadic = !arities.empty() && arities.back() == Input::Arity::repeated;
        arity.least = std::max<std::size_t>(arity.least, arities.rend() - last_needed);
        arity.most = std::min(arity.most, is_variadic ? arity.least + 3 : arities.size());
    }
    require(arity.least <= arity.most && arity.most != SIZE_MAX);
    std::vector<Operand> operands(choices_.between(arity.least, arity.most));
    for (const Goal& node : nodes)
        distribute(node, op, operands);

    std::vector<std::optional<Plan>> plans(operands.size());
    for (std::size_t i = 0; i < operands.size(); ++i) {
        const Choices::Place place(choices_, hash_text("plan") + i);
        const bool is_optional =
            form != nullptr ? i < form->inputs.size() && form->inputs[i].arity == schema::Parameter::Arity::optional
                            : i < arities.size() && arities[i] == Input::Arity::optional;
        const bool may_be_absent = !operands[i].required && i + 1 < operands.size() && is_optional;
        if (!may_be_absent || choices_.below(3) != 0)
            plans[i] = plan(std::move(operands[i].goals));
    }
    return plans;
}

std::vector<Binding> Planner::bindings() const {
    std::vector<Binding> found;
    for (const Frame& frame : frames_) {
        if (frame.definition == nullptr || frame.definition->steps.empty())
            continue;
        Binding binding{frame.definition, frame.key, {}};
        bool complete = true;
        for (const Variable* variable : frame.variables) {
            Term term = variable->term;
            if (variable->items) {
                Term::List items;
                for (const Variable* item : *variable->items)
                    items.push_back(item->term);
                term = Term::list(std::move(items));
            }
            complete &= !term.is(Term::Kind::absent) || !frame.definition->variables[binding.terms.size()].required;
            binding.terms.push_back(std::move(term));
        }
        if (complete)
            found.push_back(std::move(binding));
    }
    return found;
}

} // namespace reweave::verify
