#include "graph/attributes.hpp"
#include "graph/dim.hpp"
#include "graph/op.hpp"
#include "match/refusal.hpp"
#include "support/hash.hpp"

#include <reweave/detail/term.hpp>
#include <reweave/tensor.hpp>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

namespace reweave::detail {
namespace {

using Kind = Term::Kind;

const char* kind_name(Kind kind) {
    constexpr std::array names{
        "an absent input", "a bool",  "an integer", "a symbolic dimension", "a float",         "a string", "a dtype",
        "a list",          "a table", "a tensor",   "an operator",          "a stored tensor", "a graph"};
    return names.at(static_cast<std::size_t>(kind));
}

const std::string& entry_name(const Term& entry) {
    return entry.as_list().at(0).as_string();
}

template <class T> int three_way(const T& a, const T& b) {
    return a < b ? -1 : b < a ? 1 : 0;
}

std::string string_literal(const std::string& text) {
    std::string out = "\"";
    for (const char c : text) {
        const std::size_t special = std::string_view("\"\\\n\r\t").find(c);
        out += special == std::string_view::npos ? std::string(1, c) : cat('\\', "\"\\nrt"[special]);
    }
    return out + '"';
}

} // namespace

Term Term::real(double value) {
    return {Kind::real, std::bit_cast<std::int64_t>(value)};
}

Term Term::single(float value) {
    Term term = real(value);
    term.single_ = true;
    return term;
}

Term Term::string(std::string value) {
    const std::int64_t words = std::ssize(value) / 4;
    return {Kind::string, words, std::make_shared<const std::string>(std::move(value))};
}

Term Term::list(List items) {
    // Items are shared, so the sum can double at each level. It stops far above all that can be read.
    std::int64_t weight = 0;
    for (const Term& item : items)
        weight = std::min(weight + item.weight(), std::int64_t{1} << 40);
    const bool sorted = !items.empty() &&
                        std::ranges::all_of(items, [](const Term& item) { return item.is(Kind::string); }) &&
                        std::ranges::is_sorted(items, {}, &Term::as_string);
    Term term(Kind::list, weight, std::make_shared<const List>(std::move(items)));
    term.sorted_ = sorted;
    return term;
}

Term Term::table(List entries) {
    std::ranges::sort(entries, {}, entry_name);
    return {Kind::table, 0, std::make_shared<const List>(std::move(entries))};
}

Term Term::dim(const ir::Dim& value) {
    return value.is_known() ? integer(value.value()) : Term(Kind::symbolic, 0, std::make_shared<const ir::Dim>(value));
}

Term Term::op(const ir::Op& value) {
    return {Kind::op, 0, std::make_shared<const ir::Op>(value)};
}

Term Term::stored(const Tensor& value) {
    return {Kind::stored, 0, std::make_shared<const Tensor>(value)};
}

void Term::expect(Kind kind) const {
    if (kind_ != kind)
        fail<matching::Refusal>("it needs ", kind_name(kind), " but has ", kind_name(kind_));
}

bool Term::as_bool() const {
    expect(Kind::boolean);
    return bits_ != 0;
}

std::int64_t Term::as_int() const {
    expect(Kind::integer);
    return bits_;
}

double Term::as_real() const {
    if (is(Kind::integer))
        return static_cast<double>(bits_);
    expect(Kind::real);
    return std::bit_cast<double>(bits_);
}

const std::string& Term::as_string() const {
    expect(Kind::string);
    return payload<std::string>();
}

DType Term::as_dtype() const {
    expect(Kind::dtype);
    return static_cast<DType>(bits_);
}

const Term::List& Term::as_list() const {
    expect(Kind::list);
    return payload<List>();
}

std::uint32_t Term::as_value() const {
    expect(Kind::value);
    return static_cast<std::uint32_t>(bits_);
}

ir::Dim Term::as_dim() const {
    return is(Kind::symbolic) ? payload<ir::Dim>() : ir::Dim(as_int());
}

const ir::Op& Term::as_op() const {
    expect(Kind::op);
    return payload<ir::Op>();
}

const Tensor& Term::as_stored() const {
    expect(Kind::stored);
    return payload<Tensor>();
}

std::pair<std::uint32_t, std::uint32_t> Term::as_graph() const {
    expect(Kind::graph);
    return {static_cast<std::uint32_t>(bits_), static_cast<std::uint32_t>(bits_ >> 32)};
}

const Term* Term::find(std::string_view name) const {
    expect(Kind::table);
    const List& entries = payload<List>();
    const auto at = std::ranges::lower_bound(entries, name, {}, entry_name);
    return at != entries.end() && entry_name(*at) == name ? &at->as_list().at(1) : nullptr;
}

int compare(const Term& a, const Term& b) {
    if (a.kind_ != b.kind_)
        return three_way(a.kind_, b.kind_);
    switch (a.kind_) {
    case Kind::symbolic: return a.as_dim() == b.as_dim() ? 0 : a.hash() < b.hash() ? -1 : 1;
    case Kind::string: return three_way(a.as_string(), b.as_string());
    case Kind::op: return three_way(a.hash(), b.hash());
    case Kind::stored:
        return a.as_stored() == b.as_stored()                                    ? 0
               : ir::sample_hash(a.as_stored()) < ir::sample_hash(b.as_stored()) ? -1
                                                                                 : 1;
    case Kind::list:
    case Kind::table: {
        const auto& x = a.payload<Term::List>();
        const auto& y = b.payload<Term::List>();
        for (std::size_t i = 0; i < std::min(x.size(), y.size()); ++i)
            if (const int order = compare(x[i], y[i]))
                return order;
        return three_way(x.size(), y.size());
    }
    default: return three_way(a.bits_, b.bits_);
    }
}

std::uint64_t Term::hash() const {
    switch (kind_) {
    case Kind::symbolic: return as_dim().hash();
    case Kind::string: return hash_text(as_string());
    case Kind::op: return as_op().hash();
    case Kind::list:
    case Kind::table: {
        std::uint64_t hash = 0;
        for (const Term& item : payload<List>())
            hash = mix(hash, item.hash());
        return hash;
    }
    default: return mix(static_cast<std::uint64_t>(kind_), static_cast<std::uint64_t>(bits_));
    }
}

std::string to_string(const Term& term) {
    switch (term.kind()) {
    case Kind::absent: return "absent";
    case Kind::boolean: return term.as_bool() ? "true" : "false";
    case Kind::integer:
    case Kind::symbolic: return cat(term.as_dim());
    case Kind::real: {
        const std::string text = cat(term.as_real());
        return text.find_first_of(".en") == std::string::npos ? text + ".0" : text;
    }
    case Kind::string: return string_literal(term.as_string());
    case Kind::dtype: return cat(term.as_dtype());
    case Kind::list: return cat('[', join(term.as_list()), ']');
    case Kind::table: return "table";
    case Kind::value: return cat('%', term.as_value());
    case Kind::op: return term.as_op().name();
    case Kind::stored: return "tensor";
    case Kind::graph: return "graph";
    }
    return {};
}

} // namespace reweave::detail
