#include "match/builtins.hpp"
#include "match/refusal.hpp"
#include "match/replacement.hpp"
#include "match/routines.hpp"

namespace reweave::detail {
namespace {

using matching::Work;

/// The operands that a built-in may read whole. In the others it only looks something up.
std::span<const Term> read_whole(Fn fn, std::span<const Term> operands) {
    if (fn == Fn::contains && operands[0].is(Term::Kind::string) && operands[1].is_sorted_strings())
        return operands.first(1);
    return operands.subspan(fn == Fn::index || fn == Fn::slice || fn == Fn::len || fn == Fn::present ? 1 : 0);
}

/// Pays for a new list or string. It must also be possible to read it, if only for a message.
Term paid(Work& work, Term term) {
    if (term.weight() > Work::step_limit)
        work.spend(term.weight());
    work.spend(term.is(Term::Kind::list) ? Work::item * std::ssize(term.as_list()) : term.weight());
    return term;
}

} // namespace

Term Scope::parameter(std::uint32_t index) const {
    const Term& value = site_->setting.parameters[index];
    if (value.is(Term::Kind::absent)) {
        const std::string& name = site_->setting.rules->program.parameters[index].name;
        fail("the parameter ", quote(name), " has no value; give it one with --param ", name, "=VALUE");
    }
    return value;
}

Term Scope::apply(Fn fn, std::span<const Term> operands) {
    std::int64_t reads = Work::call;
    for (const Term& operand : read_whole(fn, operands))
        reads += operand.weight();
    site_->work().spend(fn == Fn::zip ? 2 * Work::item * reads : reads);
    if ((fn == Fn::index || fn == Fn::slice || fn == Fn::len) &&
        operands[0].is(Term::Kind::string)) // characters differ in length
        site_->work().spend(Work::item * operands[0].weight());
    if (fn == Fn::index)
        return matching::apply_builtin(*site_, fn, operands);
    return paid(site_->work(), matching::apply_builtin(*site_, fn, operands));
}

Term Scope::call(std::uint32_t function, Term::List arguments) {
    return matching::call_function(*site_, site_->setting.rules->program.functions[function], std::move(arguments));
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
        site_->work().spend(Work::call);
        if (!filter || filter().as_bool())
            items.push_back(element());
    }
    return paid(site_->work(), Term::list(std::move(items)));
}

Term Scope::op(std::string_view name, std::string_view domain) {
    return Term::op(ir::Op(name, domain));
}

Term Scope::list(const std::vector<Part>& parts) {
    return paid(site_->work(), Term::list(matching::flatten(parts)));
}

Term Scope::otherwise(const Term& first, const Thunk& second) {
    return first.is(Term::Kind::absent) ? second() : first;
}

Term Scope::provable(const Thunk& condition) {
    try {
        return condition();
    } catch (const matching::OutOfWork&) {
        throw;
    } catch (const matching::Refusal&) {
        return Term::boolean(false);
    }
}

} // namespace reweave::detail
