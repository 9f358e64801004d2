// Comparisons of symbolic integers: interval arithmetic, helped by a few case splits.
#include "graph/dim_form.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

namespace reweave::ir {
namespace {

using Kind = DimAtom::Kind;

constexpr double infinity = std::numeric_limits<double>::infinity();

/// Doubles are exact below 2^53; a larger end is moved outwards, so rounding cannot narrow a bound.
DimBounds widened(double low, double high) {
    constexpr double limit = 0x1p52;
    return {low < -limit ? -infinity : std::min(low, limit), high > limit ? infinity : std::max(high, -limit)};
}

DimBounds of_number(std::int64_t value) {
    return widened(static_cast<double>(value), static_cast<double>(value));
}

DimBounds multiply(DimBounds a, DimBounds b) {
    const auto times = [](double x, double y) { return x == 0 || y == 0 ? 0 : x * y; };
    const auto [low, high] =
        std::minmax({times(a.low, b.low), times(a.low, b.high), times(a.high, b.low), times(a.high, b.high)});
    return widened(low, high);
}

DimBounds divide(DimBounds a, DimBounds b) {
    if (b.low == b.high && b.low > 0)
        return {std::floor(a.low / b.low), std::floor(a.high / b.low)};
    if (b.low >= 0)
        return {std::min(a.low, 0.0), std::max(a.high, 0.0)};
    return {-infinity, infinity};
}

bool is_nonnegative(const Dim& dim, int depth);

/// Whether `rest + scale * atom >= 0` follows from what the atom is.
bool split_proves(const Dim& rest, std::int64_t scale, const DimAtom& atom, int depth) {
    if (atom.kind == Kind::min || atom.kind == Kind::max) {
        const bool either_will_do = (atom.kind == Kind::max) == (scale > 0);
        const bool first = is_nonnegative(rest + atom.arguments[0] * scale, depth);
        return first == either_will_do ? first : is_nonnegative(rest + atom.arguments[1] * scale, depth);
    }
    const Dim& divisor = atom.arguments[1];
    if (atom.kind != Kind::quotient || !divisor.is_known() || divisor.value() < 1)
        return false;
    // x - d + 1 <= d * floor(x/d) <= x; and an integer above -1 is at least 0.
    const Dim scaled = scale > 0 ? atom.arguments[0] - divisor + 1 : atom.arguments[0];
    return is_nonnegative(rest * divisor + scaled * scale + divisor - 1, depth);
}

/// Splits on the first term that it can, so it makes at most 2^depth calls.
bool is_nonnegative(const Dim& dim, int depth) {
    if (dim.is_known())
        return dim.value() >= 0;
    const DimBounds range = bounds(dim);
    if (range.low >= 0 || range.high < 0 || depth == 0)
        return range.low >= 0;
    for (const DimTerm& term : dim.expression()->terms)
        if (term.factors.size() == 1 && !term.factors[0]->arguments.empty() && term.factors[0]->kind != Kind::broadcast)
            return split_proves(dim - *sum_of({term}), term.coefficient, *term.factors[0], depth - 1);
    return false;
}

Dim symmetric_atom(Kind kind, std::vector<Dim> arguments) {
    std::sort(arguments.begin(), arguments.end(), [](const Dim& a, const Dim& b) { return a.hash() < b.hash(); });
    arguments.erase(std::unique(arguments.begin(), arguments.end()), arguments.end());
    return arguments.size() == 1 ? arguments[0] : make_atom(kind, std::move(arguments));
}

/// Whether `a` is `min(b, c)` with `c >= 1`: then it is 1 or `b` wherever the two broadcast.
bool is_clamp_of(const Dim& a, const Dim& b) {
    const DimAtom* atom = as_atom(a);
    if (atom == nullptr || atom->kind != Kind::min)
        return false;
    const std::vector<Dim>& parts = atom->arguments;
    return (parts[0] == b && bounds(parts[1]).low >= 1) || (parts[1] == b && bounds(parts[0]).low >= 1);
}

double estimate(const DimAtom& atom, double size) {
    if (atom.arguments.empty())
        return size;
    const double a = estimate(atom.arguments[0], size);
    const double b = estimate(atom.arguments[1], size);
    if (atom.kind == Kind::quotient)
        return b == 0 ? a : std::floor(a / b);
    return atom.kind == Kind::min ? std::min(a, b) : std::max(a, b);
}

} // namespace

DimBounds atom_bounds(const DimAtom& atom) {
    if (atom.kind == Kind::arbitrary)
        return {-infinity, infinity};
    if (atom.arguments.empty())
        return {0, infinity};
    const DimBounds a = bounds(atom.arguments[0]);
    const DimBounds b = bounds(atom.arguments[1]);
    switch (atom.kind) {
    case Kind::quotient: return divide(a, b);
    case Kind::min: return {std::min(a.low, b.low), std::min(a.high, b.high)};
    case Kind::max: return {std::max(a.low, b.low), std::max(a.high, b.high)};
    default: return {0, infinity};
    }
}

DimBounds bounds(const Dim& dim) {
    if (dim.is_known())
        return of_number(dim.value());
    DimBounds sum{0, 0};
    for (const DimTerm& term : dim.expression()->terms) {
        DimBounds part = of_number(term.coefficient);
        for (const auto& factor : term.factors)
            part = multiply(part, factor->bounds);
        sum = widened(sum.low + part.low, sum.high + part.high);
    }
    return sum;
}

bool is_at_most(const Dim& a, const Dim& b) {
    if (a.is_known() && b.is_known())
        return a.value() <= b.value();
    return a == b || is_nonnegative(b - a, 4);
}

std::optional<bool> is_less(const Dim& a, const Dim& b) {
    if (is_at_most(b, a))
        return false;
    if ((a.is_known() && b.is_known()) || is_at_most(a + 1, b))
        return true;
    return std::nullopt;
}

std::optional<bool> is_equal(const Dim& a, const Dim& b) {
    if (a == b)
        return true;
    if ((a.is_known() && b.is_known()) || is_at_most(a + 1, b) || is_at_most(b + 1, a))
        return false;
    return std::nullopt;
}

Dim min(const Dim& a, const Dim& b) {
    if (is_at_most(a, b))
        return a;
    return is_at_most(b, a) ? b : symmetric_atom(Kind::min, {a, b});
}

Dim max(const Dim& a, const Dim& b) {
    if (is_at_most(a, b))
        return b;
    return is_at_most(b, a) ? a : symmetric_atom(Kind::max, {a, b});
}

std::optional<Dim> broadcast(const Dim& a, const Dim& b) {
    if (a == b || b == 1)
        return a;
    if (a == 1)
        return b;
    if (a.is_known() && b.is_known())
        return std::nullopt;
    if (a.is_known() || b.is_known())
        return a.is_known() ? a : b;
    if (is_clamp_of(b, a) || bounds(a).low > 1)
        return a;
    if (is_clamp_of(a, b) || bounds(b).low > 1)
        return b;
    std::vector<Dim> parts;
    for (const Dim* side : {&a, &b}) {
        const DimAtom* atom = as_atom(*side);
        if (atom != nullptr && atom->kind == Kind::broadcast)
            parts.insert(parts.end(), atom->arguments.begin(), atom->arguments.end());
        else
            parts.push_back(*side);
    }
    return symmetric_atom(Kind::broadcast, std::move(parts));
}

bool zero_implies_zero(const Dim& a, const Dim& b) {
    if (a == b || b == 0 || is_at_most(1, a))
        return true;
    if (a.is_known() || a.expression()->terms.size() != 1)
        return exact_div(b, a).has_value();
    // A product is 0 only if one of its factors is.
    return std::ranges::all_of(a.expression()->terms[0].factors, [&](const auto& factor) {
        return factor->bounds.low >= 1 || exact_div(b, *sum_of({{1, {factor}}})).has_value();
    });
}

double largest_coefficient(const Dim& dim) {
    double largest = 0;
    for (const DimTerm& term : terms_of(dim))
        largest = std::max(largest, std::abs(static_cast<double>(term.coefficient)));
    return largest;
}

double estimate(const Dim& dim, double size) {
    if (dim.is_known())
        return static_cast<double>(dim.value());
    double sum = 0;
    for (const DimTerm& term : dim.expression()->terms) {
        auto part = static_cast<double>(term.coefficient);
        for (const auto& factor : term.factors)
            part *= estimate(*factor, size);
        sum += part;
    }
    return sum;
}

} // namespace reweave::ir
