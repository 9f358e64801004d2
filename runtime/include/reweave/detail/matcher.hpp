// The steps that matching a pattern is made of. Generated code and the interpreter of compiled
// rule files both call these, so they cannot disagree. Programs need not include this.
#pragma once

#include <reweave/detail/term.hpp>
#include <reweave/numerics.hpp>

#include <span>

namespace reweave::core {
struct Pattern;
}
namespace reweave::matching {
class Search;
struct RowSet;
} // namespace reweave::matching

namespace reweave::detail {

class Matcher;
/// The index of a value in its graph.
using ValueIndex = std::uint32_t;
using Slot = std::uint32_t;
/// The ways in which a pattern matches a value; null if there is none.
using Rows = const matching::RowSet*;

constexpr ValueIndex absent_value = 0xFFFFFFFF;
constexpr Slot no_slot = 0xFFFFFFFF;

/// A part of a pattern: generated code, or else core IR to interpret.
struct Subpattern {
    Rows (*code)(Matcher&, ValueIndex) = nullptr;
    const core::Pattern* pattern = nullptr;
};

enum class Arity : std::uint8_t { one, optional, repeated };

/// See `core::Input`.
struct InputPattern {
    Subpattern pattern;
    Arity arity = Arity::one;
    std::span<const Slot> collects = {};
    Slot count = no_slot;
};

/// What a call of a named pattern asks of one parameter.
struct Argument {
    Subpattern pattern;
    bool optional = false;
    /// Set if the pattern is a plain variable.
    Slot slot = no_slot;
};

class Matcher {
  public:
    explicit Matcher(matching::Search& search) : search_(&search) {}

    /// Whether the automaton's state at `value` has `item`. For a node pattern that settles the
    /// operator, the output and the number of inputs.
    [[nodiscard]] bool has_item(ValueIndex value, std::uint32_t item) const;
    [[nodiscard]] bool is_const(ValueIndex value) const;
    [[nodiscard]] bool is_scalar(ValueIndex value) const;
    /// Bit n of `types` allows the `DType` numbered n.
    [[nodiscard]] bool has_type(ValueIndex value, std::uint64_t types) const;
    [[nodiscard]] bool has_rank(ValueIndex value, std::size_t rank) const;
    /// A constant filled with the number, or equal to the list.
    [[nodiscard]] bool equals(ValueIndex value, const Term& literal) const;
    [[nodiscard]] Term dim(ValueIndex value, std::size_t axis) const;

    // Of the node that makes `value`.
    [[nodiscard]] bool is_op(ValueIndex value, std::string_view name) const;
    [[nodiscard]] ValueIndex input(ValueIndex value, std::size_t index) const;
    /// Absent if it is left out and has no default.
    [[nodiscard]] Term attribute(ValueIndex value, std::string_view name) const;
    /// Whether a dimension is what a literal says.
    [[nodiscard]] static bool fits(const Term& term, const Term& literal);

    /// One row that assigns nothing.
    [[nodiscard]] static Rows always();
    /// The same, having matched the node that makes `value`.
    Rows node(ValueIndex value);
    /// The same, if every attribute but those `named` means what its default does.
    Rows plain_node(ValueIndex value, std::span<const std::string_view> named);
    /// `rows`, if the attribute means what the literal does.
    Rows with_attribute(Rows rows, ValueIndex value, std::string_view name, const Term& literal);
    Rows bind(Slot slot, ValueIndex value);
    Rows bind(Slot slot, const Term& term);
    Rows match(Subpattern pattern, ValueIndex value);
    Rows both(Rows a, Rows b);
    /// Tries the pattern only if there are `rows`.
    Rows both(Rows rows, Subpattern pattern, ValueIndex value);
    Rows either(Rows a, Rows b);
    /// The inputs of the node that makes `value`, against patterns that may be optional or repeat.
    Rows inputs(ValueIndex value, std::span<const InputPattern> patterns, bool open);
    /// The same for its outputs. One that nothing reads counts as left out, unless a pattern needs it.
    Rows outputs(ValueIndex value, std::span<const InputPattern> patterns);
    /// One row that assigns nothing, if the pattern, whose item is `item`, does not match.
    Rows unless(Subpattern pattern, std::uint32_t item, ValueIndex value);
    /// A tree of `op` nodes, in any grouping, with `leaves` as its operands.
    Rows regrouped(ValueIndex value, std::string_view op, bool commutative, Numerics level,
                   std::span<const Subpattern> leaves);
    /// A named pattern. Tabled, and safe at any depth of recursion.
    Rows call(std::uint32_t definition, ValueIndex value, std::span<const Argument> arguments);

  private:
    matching::Search* search_;
};

} // namespace reweave::detail
