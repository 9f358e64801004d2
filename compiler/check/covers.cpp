// One-way matching of one pattern against another, greedy where there is a choice.
#include "compiler/check/covers.hpp"

#include "compiler/check/core_patterns.hpp"
#include "support/hash.hpp"

#include <algorithm>
#include <map>

namespace reweave::compiler {
namespace {

using core::Input;
using core::Operand;
using core::Pattern;
using core::Slot;
using core::Term;
using Kind = Pattern::Kind;
using Arity = Input::Arity;

template <class T> bool includes(const std::vector<T>& all, const std::vector<T>& some) {
    for (const T& item : some)
        if (std::find(all.begin(), all.end(), item) == all.end())
            return false;
    return true;
}

bool includes(const core::OpSet& all, const core::OpSet& some) {
    for (const ir::Op op : some.ops)
        if (!all.contains(op))
            return false;
    return includes(all.classes, some.classes) || includes(all.classes, {core::OpClass::any});
}

const Operand* find_attribute(const Pattern& node, const std::string& name) {
    for (const Pattern::Attribute& attribute : node.attributes)
        if (attribute.name == name)
            return &attribute.operand;
    return nullptr;
}

/// The variable that names the value which `pattern` matches.
Operand name_of(const Pattern& pattern) {
    if (pattern.kind == Kind::both)
        for (const Input& part : pattern.inputs)
            if (part.pattern.kind == Kind::variable)
                return {part.pattern.slot};
    return {pattern.slot};
}

class Cover {
  public:
    explicit Cover(std::size_t& budget) : budget_(budget) {}

    bool covers(const Pattern& general, const Pattern& specific) {
        if (budget_ == 0)
            return false;
        --budget_;
        switch (general.kind) {
        case Kind::any: return true;
        case Kind::variable: return operand({general.slot}, name_of(specific));
        case Kind::both:
            return std::all_of(general.inputs.begin(), general.inputs.end(),
                               [&](const Input& part) { return covers(part.pattern, specific); });
        default: break;
        }
        if (specific.kind == Kind::either)
            return each_alternative(general, specific);
        const bool split_general = general.kind == Kind::either;
        if (!split_general && specific.kind != Kind::both)
            return same_kind(general, specific);
        for (const Input& part : split_general ? general.inputs : specific.inputs)
            if (attempt([&] { return split_general ? covers(part.pattern, specific) : covers(general, part.pattern); }))
                return true;
        return false;
    }

  private:
    bool attempt(const std::function<bool()>& step) {
        const std::map<Slot, Operand> before = bound_;
        if (step())
            return true;
        bound_ = before;
        return false;
    }

    /// The variables of `general` that are new since `before` stand for something with no name.
    void forget(const Pattern& general, const std::map<Slot, Operand>& before) {
        bound_ = before;
        for (const Slot slot : slots_of(general))
            bound_.emplace(slot, Operand{});
    }

    bool each_alternative(const Pattern& general, const Pattern& specific) {
        const std::map<Slot, Operand> before = bound_;
        for (const Input& alternative : specific.inputs) {
            bound_ = before;
            if (!covers(general, alternative.pattern))
                return false;
        }
        forget(general, before);
        return true;
    }

    bool operand(const Operand& general, const Operand& specific) {
        const auto certainly = [&](const Operand& needed) {
            return needed.slot != core::no_slot
                       ? needed.slot == specific.slot
                       : !needed.literal.is(Term::Kind::absent) && needed.literal == specific.literal;
        };
        if (general.slot == core::no_slot)
            return general.literal.is(Term::Kind::absent) || certainly(general);
        const auto [at, is_new] = bound_.emplace(general.slot, specific);
        return is_new || certainly(at->second);
    }

    bool same_kind(const Pattern& general, const Pattern& specific) {
        if (general.kind == Kind::constraint && specific.kind == Kind::literal)
            return !general.scalar && general.types == 0 && !general.dims;
        if (general.kind != specific.kind)
            return false;
        switch (general.kind) {
        case Kind::literal: return general.literal == specific.literal;
        case Kind::constraint: return constraint(general, specific);
        case Kind::call: return general.definition == specific.definition && inputs(general, specific);
        case Kind::negation:
        case Kind::outputs: return false;
        default: return node(general, specific);
        }
    }

    bool constraint(const Pattern& general, const Pattern& specific) {
        if ((general.constant && !specific.constant) || (general.scalar && !specific.scalar))
            return false;
        if (general.types != 0 && (specific.types == 0 || (specific.types & ~general.types) != 0))
            return false;
        if (!general.dims)
            return true;
        bool fits = specific.dims && specific.dims->size() == general.dims->size();
        for (std::size_t i = 0; fits && i < general.dims->size(); ++i)
            fits = operand((*general.dims)[i], (*specific.dims)[i]);
        return fits;
    }

    bool node(const Pattern& general, const Pattern& specific) {
        if (!includes(general.ops, specific.ops) || !includes(general.swappable, specific.swappable) ||
            general.level > specific.level ||
            (general.output != specific.output && general.output != Pattern::any_output) ||
            !attributes(general, specific))
            return false;
        if (attempt([&] { return inputs(general, specific); }))
            return true;
        const bool may_swap =
            general.kind == Kind::node && specific.ops.classes.empty() && includes(general.swappable, specific.ops.ops);
        return may_swap && specific.inputs.size() == 2 && !specific.open_inputs &&
               input(general.inputs[0], specific.inputs[1]) && input(general.inputs[1], specific.inputs[0]);
    }

    bool attributes(const Pattern& general, const Pattern& specific) {
        for (const Pattern::Attribute& attribute : general.attributes) {
            const Operand* other = find_attribute(specific, attribute.name);
            if (!operand(attribute.operand, other != nullptr ? *other : Operand{}))
                return false;
        }
        const auto named = [&](const Pattern::Attribute& attribute) {
            return find_attribute(general, attribute.name) != nullptr;
        };
        return general.open_attributes || (!specific.open_attributes &&
                                           std::all_of(specific.attributes.begin(), specific.attributes.end(), named));
    }

    bool inputs(const Pattern& general, const Pattern& specific) {
        static const Input unknown{.arity = Arity::optional};
        for (std::size_t i = 0; i < general.inputs.size(); ++i) {
            const Input& own = general.inputs[i];
            const bool last = i + 1 == general.inputs.size();
            if (last && own.arity == Arity::repeated && attempt([&] { return repeated(own, unknown); }))
                return true;
            if (!input(own, i < specific.inputs.size() ? specific.inputs[i] : unknown))
                return false;
        }
        return general.open_inputs || (!specific.open_inputs && specific.inputs.size() <= general.inputs.size());
    }

    bool input(const Input& general, const Input& specific) {
        if (general.arity == Arity::repeated || specific.arity == Arity::repeated)
            return general.arity == specific.arity && repeated(general, specific);
        return general.arity >= specific.arity && covers(general.pattern, specific.pattern);
    }

    /// Only where nothing has to be the same for all the inputs, nor the same as elsewhere.
    bool repeated(const Input& general, const Input& specific) {
        for (const Slot slot : slots_of(general.pattern))
            if (bound_.contains(slot) || !includes(general.collects, {slot}))
                return false;
        const std::map<Slot, Operand> before = bound_;
        const bool fits = covers(general.pattern, specific.pattern);
        forget(general.pattern, before);
        return fits;
    }

    std::size_t& budget_;
    /// What each variable of the general pattern stands for in the specific one.
    std::map<Slot, Operand> bound_;
};

} // namespace

bool covers(const Pattern& general, const Pattern& specific, std::size_t& budget) {
    return Cover(budget).covers(general, specific);
}

std::uint64_t fingerprint(const Pattern& pattern, std::uint64_t depth) {
    const bool node = pattern.kind == Kind::node, either = pattern.kind == Kind::either;
    std::uint64_t bits = either ? ~std::uint64_t{0} : 0;
    const auto add = [&](std::uint64_t hash) { bits |= std::uint64_t{1} << (mix(depth, hash) >> 58U); };
    const auto add_literal = [&](const Term& literal) {
        if (!literal.is(Term::Kind::absent))
            add(literal.hash());
    };
    if (pattern.ops.ops.size() == 1 && pattern.ops.classes.empty())
        add(pattern.ops.ops[0].hash());
    add_literal(pattern.literal);
    for (const Pattern::Attribute& attribute : pattern.attributes)
        add_literal(attribute.operand.literal);
    if (pattern.dims)
        for (const Operand& dim : *pattern.dims)
            add_literal(dim.literal);
    for (const Input& input : pattern.inputs)
        if (either)
            bits &= fingerprint(input.pattern, depth);
        else if (input.arity == Arity::one && (node || pattern.kind == Kind::both))
            bits |= fingerprint(input.pattern, depth + (node ? 1 : 0));
    return bits;
}

} // namespace reweave::compiler
