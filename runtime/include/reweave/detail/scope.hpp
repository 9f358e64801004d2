// The steps that guards and replacements are made of, for generated code and the interpreter alike.
// A step that cannot be taken throws, and the rule then does not apply. Programs need not include this.
#pragma once

#include <reweave/detail/builtins.hpp>
#include <reweave/detail/matcher.hpp>

#include <functional>

namespace reweave::matching {
struct Site;
}

namespace reweave::detail {

/// An item of a list, or an input of a node; if `spread`, a list that stands for several.
struct Part {
    Term term;
    bool spread = false;
};

struct NamedTerm {
    std::string_view name;
    Term term;
};

/// One aggregate, so that C++ evaluates the members in order.
struct NewNode {
    Term op;
    /// The node after `..`, if any.
    Term like = {};
    std::vector<Part> inputs = {};
    std::vector<NamedTerm> attributes = {};
};

/// The variables of one match, and the place in the graph where it is.
class Scope {
  public:
    using Thunk = std::function<Term()>;

    Scope(matching::Site& site, std::size_t slots) : site_(&site), slots_(slots) {}

    Term& operator[](Slot slot) { return slots_[slot]; }
    [[nodiscard]] matching::Site& site() const { return *site_; }

    [[nodiscard]] Term parameter(std::uint32_t index) const;
    Term apply(Fn fn, std::span<const Term> operands);
    Term operator()(Fn fn, std::initializer_list<Term> operands) { return apply(fn, operands); }
    /// A `fn` of the rule file.
    Term call(std::uint32_t function, Term::List arguments);
    Term node(const NewNode& node);
    /// `[element for slots in source if filter]`; the filter may be empty.
    Term comprehension(const Term& source, std::span<const Slot> slots, const Thunk& element, const Thunk& filter);
    Term list(const std::vector<Part>& parts);

    static Term op(std::string_view name, std::string_view domain = "");
    static Term otherwise(const Term& first, const Thunk& second);
    static Term provable(const Thunk& condition);

  private:
    matching::Site* site_;
    std::vector<Term> slots_;
};

} // namespace reweave::detail
