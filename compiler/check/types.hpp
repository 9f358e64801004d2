// The static types of expressions, and the sets of element types that tensors may have.
//
// Terms are checked again when a rule runs, so the checker may be unsure: `unknown` fits everything,
// and is also the type of whatever has an error, which keeps one mistake to one message.
#pragma once

#include "match/core.hpp"
#include "schema/schema.hpp"

namespace reweave::compiler {

using Base = core::Type::Base;
using schema::TypeSet;

constexpr TypeSet all_elements = ~TypeSet{0};

/// The element types that "float", "int" or "f32" stands for.
TypeSet element_set(std::string_view name);
/// The name that `element_set` reads; empty if there is none.
std::string element_name(TypeSet set);
/// "f32 or f16".
std::string describe_elements(TypeSet set);
/// A formal parameter's; all, where it also takes what is no tensor.
TypeSet element_set(const schema::Parameter& parameter);

struct StaticType : core::Type {
    /// A `real` that is an integer for some graphs, as `value(c)` is.
    bool whole = false;
    /// Comes out of a table, so any field is one of its entries.
    bool entry = false;
    /// Of a tensor.
    TypeSet elements = all_elements;
    /// Of the tuples that `zip` makes.
    std::vector<core::Type> members;

    StaticType() = default;
    /// Whether a tensor is constant shows only when the rule runs.
    StaticType(Base base, std::uint32_t lists = 0) : core::Type{base == Base::constant ? Base::tensor : base, lists} {}
    StaticType(core::Type type) : StaticType(type.base, type.lists) {}

    [[nodiscard]] bool is(Base other) const { return base == other && lists == 0; }
    [[nodiscard]] bool is_unknown() const { return is(Base::unknown); }
    [[nodiscard]] bool is_number() const { return is(Base::integer) || is(Base::real); }
    /// A number, a bool or a list of numbers, which becomes a constant where a tensor is needed.
    [[nodiscard]] bool makes_constant() const;
    [[nodiscard]] bool may_be_list() const { return lists > 0 || base == Base::unknown; }
    [[nodiscard]] StaticType item() const;
    [[nodiscard]] StaticType list() const;
};

StaticType type_of(const core::Term& literal);
/// Whether `actual` may stand where `expected` is needed. An `int` serves as a `float`.
bool fits(const StaticType& actual, core::Type expected);
/// The type that covers both; nothing if there is none.
std::optional<StaticType> common_type(const StaticType& a, const StaticType& b);
/// "an int", "a list of tensors".
std::string describe(core::Type type);

/// Which values of a pattern share an element type, and what it may be: a union-find that can be
/// wound back, because one alternative tells nothing of another.
class ElementClasses {
  public:
    using Id = std::size_t;

    Id fresh();
    [[nodiscard]] TypeSet elements(Id id) const { return cells_[root(id)].elements; }
    /// Each gives false, and changes nothing, if no element type would be left.
    bool narrow(Id id, TypeSet set);
    bool join(Id a, Id b);
    [[nodiscard]] std::size_t checkpoint() const { return log_.size(); }
    void rewind(std::size_t checkpoint);

  private:
    struct Cell {
        Id parent;
        TypeSet elements;
    };
    [[nodiscard]] Id root(Id id) const;
    void write(Id id, Cell cell);

    std::vector<Cell> cells_;
    std::vector<std::pair<Id, Cell>> log_;
};

} // namespace reweave::compiler
