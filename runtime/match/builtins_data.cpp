#include "match/attributes.hpp"
#include "match/builtins.hpp"
#include "match/refusal.hpp"

#include <algorithm>
#include <cmath>

namespace reweave::matching {
namespace {

using core::Fn;
using Kind = Term::Kind;
using List = Term::List;

bool proved(std::optional<bool> answer, const Term& a, const char* relation, const Term& b) {
    if (!answer)
        fail<Refusal>("whether ", a, relation, b, " cannot be proved");
    return *answer;
}

bool equal(const Term& a, const Term& b) {
    return proved(provably_equal(a, b), a, " == ", b);
}

bool either_real(const Term& a, const Term& b) {
    return a.is(Kind::real) || b.is(Kind::real);
}

bool less(const Term& a, const Term& b) {
    if (a.is(Kind::string))
        return a.as_string() < b.as_string();
    if (!either_real(a, b))
        return proved(ir::is_less(a.as_dim(), b.as_dim()), a, " < ", b);
    const bool ordered = !std::isnan(a.as_real()) && !std::isnan(b.as_real());
    return proved(ordered ? std::optional(a.as_real() < b.as_real()) : std::nullopt, a, " < ", b);
}

Term real_arithmetic(Fn fn, double a, double b) {
    switch (fn) {
    case Fn::add: return Term::real(a + b);
    case Fn::subtract: return Term::real(a - b);
    case Fn::multiply: return Term::real(a * b);
    case Fn::divide: return Term::real(a / b);
    default: return Term::real(a - b * std::floor(a / b));
    }
}

Term arithmetic(Fn fn, const Term& a, const Term& b) {
    if (fn == Fn::add && a.is(Kind::string))
        return Term::string(a.as_string() + b.as_string());
    if ((fn == Fn::divide || fn == Fn::remainder) && b.is_number() && b.as_real() == 0)
        fail<Refusal>("it divides by zero");
    if (either_real(a, b))
        return real_arithmetic(fn, a.as_real(), b.as_real());
    const ir::Dim x = a.as_dim();
    const ir::Dim y = b.as_dim();
    const ir::Dim result = fn == Fn::add        ? x + y
                           : fn == Fn::subtract ? x - y
                           : fn == Fn::multiply ? x * y
                           : fn == Fn::divide   ? floor_div(x, y)
                                                : x - y * floor_div(x, y);
    if (x.is_known() && y.is_known() && !result.is_known())
        fail<Refusal>("an integer overflows");
    return Term::dim(result);
}

Term extreme(Fn fn, std::span<const Term> operands) {
    const std::span<const Term> items = operands.size() == 1 ? std::span(operands[0].as_list()) : operands;
    if (items.empty())
        fail<Refusal>("an empty list has no least or greatest item");
    Term best = items[0];
    for (const Term& item : items.subspan(1)) {
        if (!either_real(best, item))
            best = Term::dim(fn == Fn::min ? min(best.as_dim(), item.as_dim()) : max(best.as_dim(), item.as_dim()));
        else
            best = Term::real((less(item, best) == (fn == Fn::min) ? item : best).as_real());
    }
    return best;
}

Term fold(Fn fn, const List& items, std::int64_t start) {
    Term total = Term::integer(start);
    for (const Term& item : items)
        total = arithmetic(fn, total, item);
    return total;
}

std::size_t wrapped(std::int64_t index, std::size_t size) {
    const auto count = static_cast<std::int64_t>(size);
    if (index < -count || index >= count)
        fail<Refusal>("the index ", index, " is out of range for ", size, " items");
    return static_cast<std::size_t>(index < 0 ? index + count : index);
}

Term slice(const List& items, const Term& from, const Term& to) {
    const auto size = static_cast<std::int64_t>(items.size());
    const auto bound = [&](const Term& term, std::int64_t fallback) {
        const std::int64_t index = term.is(Kind::absent) ? fallback : term.as_int();
        return std::clamp<std::int64_t>(index < 0 ? index + size : index, 0, size);
    };
    const std::int64_t begin = bound(from, 0);
    return Term::list({items.begin() + begin, items.begin() + std::max(begin, bound(to, size))});
}

std::size_t list_size(double size) {
    if (size > static_cast<double>(max_list))
        fail<Refusal>("a list would have more than ", max_list, " items");
    return static_cast<std::size_t>(std::max(size, 0.0));
}

template <class Item> Term tabulate(std::size_t size, Item item) {
    List items(size);
    for (std::size_t i = 0; i < size; ++i)
        items[i] = item(i);
    return Term::list(std::move(items));
}

Term range(std::int64_t from, std::int64_t to) {
    std::int64_t size = 0;
    if (to > from && __builtin_sub_overflow(to, from, &size))
        size = max_list + 1;
    return tabulate(list_size(static_cast<double>(size)),
                    [&](std::size_t i) { return Term::integer(from + static_cast<std::int64_t>(i)); });
}

Term concatenate(std::span<const Term> lists) {
    List items;
    for (const Term& list : lists) {
        items.insert(items.end(), list.as_list().begin(), list.as_list().end());
        list_size(static_cast<double>(items.size()));
    }
    return Term::list(std::move(items));
}

Term inverse(const List& permutation) {
    List items(permutation.size());
    for (std::size_t i = 0; i < items.size(); ++i) {
        Term& place = items[wrapped(permutation[i].as_int(), items.size())];
        if (!place.is(Kind::absent))
            fail<Refusal>(Term::list(permutation), " is not a permutation");
        place = Term::integer(static_cast<std::int64_t>(i));
    }
    return Term::list(std::move(items));
}

Term zip(std::span<const Term> lists) {
    const std::size_t size = lists[0].as_list().size();
    for (const Term& list : lists)
        if (list.as_list().size() != size)
            fail<Refusal>("zip needs lists of one length");
    return tabulate(size, [&](std::size_t i) {
        return tabulate(lists.size(), [&](std::size_t k) { return lists[k].as_list()[i]; });
    });
}

/// One provable member is enough, whatever cannot be told of the others.
bool contains(const Term& list, const Term& wanted) {
    const List& items = list.as_list();
    if (list.is_sorted_strings() && wanted.is(Kind::string))
        return std::ranges::binary_search(items, wanted.as_string(), {}, &Term::as_string);
    return std::ranges::any_of(items, [&](const Term& item) { return provably_equal(item, wanted) == true; }) ||
           std::ranges::any_of(items, [&](const Term& item) { return equal(item, wanted); });
}

Term position(const List& items, const Term& wanted) {
    for (std::size_t i = 0; i < items.size(); ++i)
        if (equal(items[i], wanted))
            return Term::integer(static_cast<std::int64_t>(i));
    fail<Refusal>(wanted, " is not in the list");
}

Term axes(const Term& axis, std::int64_t rank) {
    if (axis.is(Kind::list))
        return tabulate(axis.as_list().size(), [&](std::size_t i) { return axes(axis.as_list()[i], rank); });
    return Term::integer(
        static_cast<std::int64_t>(wrapped(axis.as_int(), static_cast<std::size_t>(std::max<std::int64_t>(rank, 0)))));
}

bool known(const Term& term) {
    return term.is(Kind::list) ? std::ranges::all_of(term.as_list(), known) : term.is(Kind::integer);
}

Term floor(double value) {
    if (!(std::abs(value) < 0x1p63))
        fail<Refusal>(value, " is no integer's floor");
    return Term::integer(static_cast<std::int64_t>(std::floor(value)));
}

Term apply_to_list(Fn fn, std::span<const Term> x) {
    const List& items = x[0].as_list();
    switch (fn) {
    case Fn::index: return items[wrapped(x[1].as_int(), items.size())];
    case Fn::slice: return slice(items, x[1], x[2]);
    case Fn::len: return Term::integer(static_cast<std::int64_t>(items.size()));
    case Fn::gather:
        return tabulate(x[1].as_list().size(),
                        [&](std::size_t i) { return items[wrapped(x[1].as_list()[i].as_int(), items.size())]; });
    case Fn::inverse: return inverse(items);
    case Fn::reverse: return Term::list({items.rbegin(), items.rend()});
    case Fn::position: return position(items, x[1]);
    case Fn::zip: return zip(x);
    case Fn::all: return Term::boolean(std::ranges::all_of(items, &Term::as_bool));
    case Fn::any: return Term::boolean(std::ranges::any_of(items, &Term::as_bool));
    case Fn::sum: return fold(Fn::add, items, 0);
    case Fn::product: return fold(Fn::multiply, items, 1);
    case Fn::sort: {
        List sorted = items;
        std::ranges::stable_sort(sorted, less);
        return Term::list(std::move(sorted));
    }
    default:
        fail<InternalError>("the built-in ", core::builtins()[static_cast<std::size_t>(fn)].enumerator,
                            " is not defined");
    }
}

/// With no separator, into characters.
List split(std::string_view text, std::string_view separator) {
    List parts;
    while (!text.empty() || !separator.empty()) {
        const std::size_t end = separator.empty() ? std::max<std::size_t>(utf8_length(text), 1) : text.find(separator);
        parts.push_back(Term::string(std::string(text.substr(0, end))));
        list_size(static_cast<double>(parts.size()));
        if (end == std::string_view::npos)
            break;
        text.remove_prefix(end + separator.size());
    }
    return parts;
}

Term joined(const List& parts, const std::string& separator) {
    list_size(static_cast<double>(parts.size()) * static_cast<double>(separator.size()));
    return Term::string(join(parts, separator, [](const Term& part) { return part.as_string(); }));
}

/// A string is a list of its characters.
Term apply_to_sequence(Fn fn, std::span<const Term> x) {
    if (!x[0].is(Kind::string))
        return apply_to_list(fn, x);
    List operands(x.begin(), x.end());
    operands[0] = Term::list(split(x[0].as_string(), ""));
    const Term result = apply_to_list(fn, operands);
    return fn == Fn::slice ? joined(result.as_list(), "") : result;
}

} // namespace

Term apply_to_data(Fn fn, std::span<const Term> x) {
    const Term zero = Term::integer(0);
    switch (fn) {
    case Fn::equal: return Term::boolean(equal(x[0], x[1]));
    case Fn::not_equal: return Term::boolean(!equal(x[0], x[1]));
    case Fn::less: return Term::boolean(less(x[0], x[1]));
    case Fn::less_equal: return Term::boolean(!less(x[1], x[0]));
    case Fn::greater: return Term::boolean(less(x[1], x[0]));
    case Fn::greater_equal: return Term::boolean(!less(x[0], x[1]));
    case Fn::add:
    case Fn::subtract:
    case Fn::multiply:
    case Fn::divide:
    case Fn::remainder: return arithmetic(fn, x[0], x[1]);
    case Fn::negate: return arithmetic(Fn::subtract, zero, x[0]);
    case Fn::logical_not: return Term::boolean(!x[0].as_bool());
    case Fn::contains:
        return Term::boolean(x[1].is(Kind::string) ? x[1].as_string().find(x[0].as_string()) != std::string::npos
                                                   : contains(x[1], x[0]));
    case Fn::index:
    case Fn::slice:
    case Fn::len: return apply_to_sequence(fn, x);
    case Fn::split: return Term::list(split(x[0].as_string(), x[1].as_string()));
    case Fn::join: return joined(x[0].as_list(), x[1].as_string());
    case Fn::concat: return concatenate(x);
    case Fn::range: return range(x.size() == 1 ? 0 : x[0].as_int(), x.back().as_int());
    case Fn::repeat: return Term::list(List(list_size(static_cast<double>(x[1].as_int())), x[0]));
    case Fn::min:
    case Fn::max: return extreme(fn, x);
    case Fn::abs: return less(x[0], zero) ? arithmetic(Fn::subtract, zero, x[0]) : x[0];
    case Fn::sqrt:
        if (less(x[0], zero))
            fail<Refusal>("it takes the root of a negative number");
        return Term::real(std::sqrt(x[0].as_real()));
    case Fn::floor: return x[0].is(Kind::real) ? floor(x[0].as_real()) : x[0];
    case Fn::to_float: return Term::real(x[0].as_real());
    case Fn::known: return Term::boolean(known(x[0]));
    case Fn::same: return Term::boolean(provably_equal(x[0], x[1]).value_or(false));
    case Fn::axes: return axes(x[0], x[1].as_int());
    case Fn::present: return Term::boolean(!x[0].is(Kind::absent));
    case Fn::is_float: return Term::boolean(is_float(x[0].as_dtype()));
    default: return apply_to_list(fn, x);
    }
}

} // namespace reweave::matching
