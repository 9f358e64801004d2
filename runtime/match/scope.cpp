#include "match/builtins.hpp"
#include "match/refusal.hpp"
#include "match/replacement.hpp"

namespace reweave::detail {

Term Scope::parameter(std::uint32_t index) const {
    const Term& value = site_->setting.parameters[index];
    if (value.is(Term::Kind::absent)) {
        const std::string& name = site_->setting.rules->program.parameters[index].name;
        fail("the parameter ", quote(name), " has no value; give it one with --param ", name, "=VALUE");
    }
    return value;
}

Term Scope::apply(Fn fn, std::span<const Term> operands) {
    return matching::apply_builtin(*site_, fn, operands);
}

Term Scope::node(const NewNode& node) {
    return matching::make_node(*site_, node);
}

Term Scope::comprehension(const Term& source, std::span<const Slot> slots, const Thunk& element, const Thunk& filter) {
    Term::List items;
    for (const Term& item : source.as_list()) {
        if (slots.size() > 1 && item.as_list().size() != slots.size())
            fail<matching::Refusal>(item, " does not have ", slots.size(), " members");
        for (std::size_t i = 0; i < slots.size(); ++i)
            slots_[slots[i]] = slots.size() == 1 ? item : item.as_list()[i];
        if (++site_->steps > 8 * matching::max_list)
            fail<matching::Refusal>("its comprehensions take too many steps");
        if (!filter || filter().as_bool())
            items.push_back(element());
    }
    return Term::list(std::move(items));
}

Term Scope::op(std::string_view name, std::string_view domain) {
    return Term::op(ir::Op(name, domain));
}

Term Scope::list(const std::vector<Part>& parts) {
    return Term::list(matching::flatten(parts));
}

Term Scope::otherwise(const Term& first, const Thunk& second) {
    return first.is(Term::Kind::absent) ? second() : first;
}

Term Scope::provable(const Thunk& condition) {
    try {
        return condition();
    } catch (const matching::Refusal&) {
        return Term::boolean(false);
    }
}

} // namespace reweave::detail
