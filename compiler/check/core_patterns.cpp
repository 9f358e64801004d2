#include "compiler/check/core_patterns.hpp"

#include "compiler/check/operators.hpp"

namespace reweave::compiler {
namespace {

using core::Input;
using core::Pattern;
using core::Slot;
using Kind = Pattern::Kind;

/// Those of the pattern itself, not of its inputs.
void add_own_slots(const Pattern& pattern, std::set<Slot>& out) {
    out.insert(pattern.slot);
    if (pattern.dims)
        for (const core::Operand& dim : *pattern.dims)
            out.insert(dim.slot);
    for (const Pattern::Attribute& attribute : pattern.attributes)
        out.insert(attribute.operand.slot);
    out.erase(core::no_slot);
}

void add_slots(const Pattern& pattern, std::set<Slot>& out) {
    add_own_slots(pattern, out);
    for (const Input& input : pattern.inputs)
        add_slots(input.pattern, out);
}

/// The operators that can have made a value that matches.
std::optional<core::OpSet> root_operators(const Pattern& pattern) {
    if (pattern.kind == Kind::node || pattern.kind == Kind::regrouped)
        return pattern.ops;
    if (pattern.kind != Kind::both && pattern.kind != Kind::either)
        return std::nullopt;
    std::optional<core::OpSet> out;
    for (const Input& input : pattern.inputs) {
        const std::optional<core::OpSet> part = root_operators(input.pattern);
        if (pattern.kind == Kind::both && part && (!out || !out->classes.empty()))
            out = part;
        if (pattern.kind == Kind::either && !part)
            return std::nullopt;
        if (pattern.kind == Kind::either)
            add_to(out ? *out : out.emplace(), *part);
    }
    return out;
}

} // namespace

Pattern variable_pattern(Slot slot, std::string text) {
    return {.kind = Kind::variable, .slot = slot, .text = std::move(text)};
}

Pattern combine(Kind kind, std::vector<Pattern> parts, std::string text) {
    Pattern out{.kind = kind, .text = std::move(text)};
    for (Pattern& part : parts) {
        const bool widened = !part.inputs.empty() && part.inputs.back().pattern.kind == Kind::regrouped;
        if (part.kind == kind && !widened)
            for (Input& input : part.inputs)
                out.inputs.push_back(std::move(input));
        else if (part.kind != Kind::any || kind == Kind::either)
            out.inputs.push_back({std::move(part)});
    }
    if (out.inputs.size() == 1)
        return std::move(out.inputs[0].pattern);
    if (out.inputs.empty())
        out.kind = Kind::any;
    return out;
}

std::set<Slot> slots_of(const Pattern& pattern) {
    std::set<Slot> out;
    add_slots(pattern, out);
    return out;
}

std::set<Slot> bound_by(const Pattern& pattern, bool present) {
    std::set<Slot> out;
    add_own_slots(pattern, out);
    for (const Input& input : pattern.inputs) {
        if (input.arity == Input::Arity::repeated) {
            add_slots(input.pattern, out);
        } else if (pattern.kind == Kind::either && &input != &pattern.inputs.front()) {
            const std::set<Slot> bound = bound_by(input.pattern, present);
            std::erase_if(out, [&](Slot slot) { return !bound.contains(slot); });
        } else if (input.arity == Input::Arity::one || present) {
            out.merge(bound_by(input.pattern, present));
        }
    }
    return out;
}

std::optional<core::OpSet> makers_of(const Pattern& pattern, Slot slot) {
    std::optional<core::OpSet> out;
    for (const Input& input : pattern.inputs) {
        const bool names_it =
            pattern.kind == Kind::both && input.pattern.kind == Kind::variable && input.pattern.slot == slot;
        std::optional<core::OpSet> part = names_it ? root_operators(pattern) : makers_of(input.pattern, slot);
        if (pattern.kind != Kind::either && part)
            return part;
        if (part)
            add_to(out ? *out : out.emplace(), *part);
        else if (pattern.kind == Kind::either && slots_of(input.pattern).contains(slot))
            return std::nullopt;
    }
    return out;
}

} // namespace reweave::compiler
