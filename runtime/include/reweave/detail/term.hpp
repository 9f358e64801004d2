// What guards and replacements compute with. Generated code uses this; programs need not.
#pragma once

#include <reweave/dtype.hpp>

#include <memory>
#include <vector>

namespace reweave {
class Tensor;
}
namespace reweave::ir {
class Dim;
class Op;
} // namespace reweave::ir

namespace reweave::detail {

/// An immutable, dynamically typed value. An accessor of the wrong kind fails the guard.
class Term {
  public:
    enum class Kind : std::uint8_t {
        absent, ///< an optional input that is left out
        boolean,
        integer,
        symbolic, ///< a dimension that is not a number
        real,
        string,
        dtype,
        list,
        table, ///< terms by name
        value, ///< a value of the graph
        op,
        stored, ///< a tensor in a table, which becomes a constant of the graph when it is read
        graph,  ///< a body of a node
    };
    using List = std::vector<Term>;

    Term() = default;
    static Term boolean(bool value) { return {Kind::boolean, value ? 1 : 0}; }
    static Term integer(std::int64_t value) { return {Kind::integer, value}; }
    static Term real(double value);
    /// A real that was stored as a `float`: `==` rounds the other side to match.
    static Term single(float value);
    static Term string(std::string value);
    static Term dtype(DType value) { return {Kind::dtype, static_cast<std::int64_t>(value)}; }
    static Term list(List items);
    /// `entries` holds lists of a name and a term.
    static Term table(List entries);
    static Term value(std::uint32_t id) { return {Kind::value, id}; }
    /// An integer if it is known.
    static Term dim(const ir::Dim& value);
    static Term op(const ir::Op& value);
    static Term stored(const Tensor& value);
    static Term graph(std::uint32_t node, std::uint32_t body) { return {Kind::graph, std::int64_t{body} << 32 | node}; }

    [[nodiscard]] Kind kind() const { return kind_; }
    [[nodiscard]] bool is(Kind kind) const { return kind_ == kind; }
    [[nodiscard]] bool is_number() const { return is(Kind::integer) || is(Kind::real); }
    /// A list of strings in ascending order, which can be searched by halving.
    [[nodiscard]] bool is_sorted_strings() const { return sorted_; }
    [[nodiscard]] bool is_single() const { return single_; }
    /// What it takes to read all of it: 1, and more for a long string and for each item at any depth.
    [[nodiscard]] std::int64_t weight() const { return is(Kind::list) || is(Kind::string) ? 1 + bits_ : 1; }
    [[nodiscard]] bool as_bool() const;
    [[nodiscard]] std::int64_t as_int() const;
    /// An integer converts.
    [[nodiscard]] double as_real() const;
    [[nodiscard]] const std::string& as_string() const;
    [[nodiscard]] DType as_dtype() const;
    [[nodiscard]] const List& as_list() const;
    [[nodiscard]] std::uint32_t as_value() const;
    /// An integer converts.
    [[nodiscard]] ir::Dim as_dim() const;
    [[nodiscard]] const ir::Op& as_op() const;
    [[nodiscard]] const Tensor& as_stored() const;
    /// The node, and which of its bodies.
    [[nodiscard]] std::pair<std::uint32_t, std::uint32_t> as_graph() const;
    /// The entry of a table; null if there is none.
    [[nodiscard]] const Term* find(std::string_view name) const;

    /// A total order that is the same in every run; 0 only for terms of one kind and content.
    friend int compare(const Term& a, const Term& b);
    friend bool operator==(const Term& a, const Term& b) { return compare(a, b) == 0; }
    [[nodiscard]] std::uint64_t hash() const;

  private:
    Term(Kind kind, std::int64_t bits, std::shared_ptr<const void> payload = {})
        : kind_(kind), bits_(bits), payload_(std::move(payload)) {}
    void expect(Kind kind) const;
    template <class T> [[nodiscard]] const T& payload() const { return *static_cast<const T*>(payload_.get()); }

    Kind kind_ = Kind::absent;
    bool single_ = false;
    bool sorted_ = false;
    std::int64_t bits_ = 0;
    std::shared_ptr<const void> payload_;
};

/// As the rule language writes it.
std::string to_string(const Term& term);

} // namespace reweave::detail
