// The normal form and the ring arithmetic. Comparisons and what rests on them are in dim_bounds.cpp.
#include "graph/dim_form.hpp"

#include "support/hash.hpp"
#include "support/text.hpp"

#include <algorithm>
#include <limits>
#include <numeric>

namespace reweave::ir {
namespace {

using Kind = DimAtom::Kind;
using Factor = std::shared_ptr<const DimAtom>;

constexpr std::size_t max_weight = 160;

std::size_t weight_of(const Dim& dim) {
    return dim.is_known() ? 1 : dim.expression()->weight;
}

bool factor_before(const Factor& a, const Factor& b) {
    return a->hash != b->hash ? a->hash < b->hash : a->name < b->name;
}

bool same_factors(const DimTerm& a, const DimTerm& b) {
    return std::equal(a.factors.begin(), a.factors.end(), b.factors.begin(), b.factors.end(),
                      [](const Factor& x, const Factor& y) {
                          return x == y || (x->hash == y->hash && x->name == y->name && x->arguments == y->arguments);
                      });
}

/// Graded lexicographic order. Multiplication keeps it, which long division relies on.
bool term_before(const DimTerm& a, const DimTerm& b) {
    if (a.factors.size() != b.factors.size())
        return a.factors.size() > b.factors.size();
    return std::lexicographical_compare(a.factors.begin(), a.factors.end(), b.factors.begin(), b.factors.end(),
                                        factor_before);
}

Dim from_atom(DimAtom atom) {
    atom.hash = mix(atom.hash, static_cast<std::uint64_t>(atom.kind));
    atom.bounds = atom_bounds(atom);
    return *sum_of({{1, {std::make_shared<const DimAtom>(std::move(atom))}}});
}

Dim given_up(char operation, const Dim& a, const Dim& b) {
    const bool swap = operation != '-' && b.hash() < a.hash();
    const std::uint64_t key =
        mix(mix(static_cast<std::uint64_t>(operation), (swap ? b : a).hash()), (swap ? a : b).hash());
    return arbitrary(key);
}

/// `a + b * c`.
std::optional<Dim> multiply_add(const Dim& a, const Dim& b, const Dim& c) {
    std::vector<DimTerm> terms = terms_of(a);
    const std::vector<DimTerm> right = terms_of(c);
    for (const DimTerm& x : terms_of(b)) {
        for (const DimTerm& y : right) {
            DimTerm& term = terms.emplace_back();
            if (__builtin_mul_overflow(x.coefficient, y.coefficient, &term.coefficient))
                return std::nullopt;
            std::merge(x.factors.begin(), x.factors.end(), y.factors.begin(), y.factors.end(),
                       std::back_inserter(term.factors), factor_before);
        }
    }
    return sum_of(std::move(terms));
}

std::optional<Dim> divide_term(const DimTerm& a, const DimTerm& b) {
    if (a.coefficient == std::numeric_limits<std::int64_t>::min() && b.coefficient == -1)
        return std::nullopt;
    DimTerm quotient{a.coefficient / b.coefficient, {}};
    std::set_difference(a.factors.begin(), a.factors.end(), b.factors.begin(), b.factors.end(),
                        std::back_inserter(quotient.factors), factor_before);
    if (a.coefficient % b.coefficient != 0 || quotient.factors.size() + b.factors.size() != a.factors.size())
        return std::nullopt;
    return sum_of({std::move(quotient)});
}

/// `b` is neither 0 nor -1.
std::int64_t floor_quotient(std::int64_t a, std::int64_t b) {
    return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

/// Takes whole multiples of `divisor` (2 or more) out, so that what stays under the bar is unique.
Dim divide_by_number(const Dim& a, std::int64_t divisor) {
    std::vector<DimTerm> whole = terms_of(a);
    std::vector<DimTerm> rest = whole;
    std::int64_t common = divisor;
    for (std::size_t i = 0; i < rest.size(); ++i) {
        whole[i].coefficient = floor_quotient(whole[i].coefficient, divisor);
        rest[i].coefficient %= divisor;
        rest[i].coefficient += rest[i].coefficient < 0 ? divisor : 0;
        if (!rest[i].factors.empty())
            common = std::gcd(common, rest[i].coefficient);
    }
    for (DimTerm& term : rest)
        term.coefficient /= common;
    divisor /= common;
    const std::int64_t offset = rest.back().factors.empty() ? rest.back().coefficient : 0;
    Dim outside = *sum_of(std::move(whole));
    const Dim inside = *sum_of(std::move(rest));
    if (inside.is_known())
        return outside;
    // (x/m + c)/d is (x + c*m)/(m*d).
    const Dim bare = inside - offset;
    if (const DimAtom* inner = as_atom(bare); inner != nullptr && inner->kind == Kind::quotient) {
        const Dim both = inner->arguments[1] * divisor;
        if (both.is_known() && both.value() > 0)
            return outside + floor_div(inner->arguments[0] + inner->arguments[1] * offset, both);
    }
    return outside + make_atom(Kind::quotient, {inside, divisor});
}

using Sizes = std::function<std::optional<Dim>(std::string_view)>;

Dim substitute_atom(const Factor& atom, const Sizes& size) {
    Dim unchanged = *sum_of({{1, {atom}}});
    if (atom->kind == Kind::symbol)
        return size(atom->name).value_or(unchanged);
    if (atom->arguments.empty())
        return unchanged;
    Dim result = substitute(atom->arguments[0], size);
    for (std::size_t i = 1; i < atom->arguments.size(); ++i) {
        const Dim next = substitute(atom->arguments[i], size);
        if (atom->kind == Kind::quotient)
            result = floor_div(result, next);
        else if (atom->kind == Kind::min)
            result = min(result, next);
        else if (atom->kind == Kind::max)
            result = max(result, next);
        else if (const std::optional<Dim> both = broadcast(result, next))
            result = *both;
        else
            fail<TypeError>("the dimensions ", result, " and ", next, " do not broadcast");
    }
    return result;
}

std::string spell(const DimAtom& atom) {
    const auto operand = [](const Dim& dim) {
        return dim.is_known() || as_atom(dim) != nullptr ? to_string(dim) : cat('(', dim, ')');
    };
    switch (atom.kind) {
    case Kind::symbol: return atom.name;
    case Kind::quotient: return cat("floor(", operand(atom.arguments[0]), '/', operand(atom.arguments[1]), ')');
    case Kind::min: return cat("min(", join(atom.arguments), ')');
    case Kind::max: return cat("max(", join(atom.arguments), ')');
    case Kind::broadcast: return cat("broadcast(", join(atom.arguments), ')');
    default: return cat('?', atom.hash % 1000000);
    }
}

/// Without its sign.
std::string spell(const DimTerm& term) {
    std::vector<std::string> parts;
    parts.reserve(term.factors.size() + 1);
    for (const Factor& factor : term.factors)
        parts.push_back(spell(*factor));
    std::sort(parts.begin(), parts.end());
    if (parts.empty() || (term.coefficient != 1 && term.coefficient != -1))
        parts.insert(parts.begin(), std::to_string(term.coefficient).substr(term.coefficient < 0 ? 1 : 0));
    return join(parts, "*");
}

} // namespace

std::vector<DimTerm> terms_of(const Dim& dim) {
    if (!dim.is_known())
        return dim.expression()->terms;
    return dim.value() == 0 ? std::vector<DimTerm>{} : std::vector<DimTerm>{{dim.value(), {}}};
}

std::optional<Dim> sum_of(std::vector<DimTerm> terms) {
    std::sort(terms.begin(), terms.end(), term_before);
    Dim::Expression sum;
    for (std::size_t i = 0; i < terms.size();) {
        DimTerm term = std::move(terms[i]);
        for (++i; i < terms.size() && same_factors(term, terms[i]); ++i)
            if (__builtin_add_overflow(term.coefficient, terms[i].coefficient, &term.coefficient))
                return std::nullopt;
        if (term.coefficient == 0)
            continue;
        sum.hash = mix(mix(sum.hash, term.factors.size()), static_cast<std::uint64_t>(term.coefficient));
        sum.weight += 1;
        for (const Factor& factor : term.factors) {
            sum.hash = mix(sum.hash, factor->hash);
            sum.weight += factor->weight;
        }
        sum.terms.push_back(std::move(term));
    }
    if (sum.terms.empty() || sum.terms[0].factors.empty())
        return Dim(sum.terms.empty() ? 0 : sum.terms[0].coefficient);
    if (sum.weight > max_weight)
        return std::nullopt;
    return Dim(std::make_shared<const Dim::Expression>(std::move(sum)));
}

const DimAtom* as_atom(const Dim& dim) {
    if (dim.is_known() || dim.expression()->terms.size() != 1)
        return nullptr;
    const DimTerm& term = dim.expression()->terms[0];
    return term.coefficient == 1 && term.factors.size() == 1 ? term.factors[0].get() : nullptr;
}

Dim make_atom(Kind kind, std::vector<Dim> arguments) {
    DimAtom atom{.kind = kind, .hash = static_cast<std::uint64_t>(kind)};
    for (const Dim& argument : arguments) {
        atom.hash = mix(atom.hash, argument.hash());
        atom.weight += weight_of(argument);
    }
    if (atom.weight >= max_weight)
        return from_atom({.kind = kind == Kind::broadcast ? Kind::unknown : Kind::arbitrary, .hash = atom.hash});
    atom.arguments = std::move(arguments);
    return from_atom(std::move(atom));
}

Dim Dim::symbol(std::string_view name) {
    return from_atom({.kind = Kind::symbol, .name = std::string(name), .hash = hash_text(name)});
}

Dim Dim::unknown(std::uint64_t key) {
    return from_atom({.kind = Kind::unknown, .hash = key});
}

Dim arbitrary(std::uint64_t key) {
    return from_atom({.kind = Kind::arbitrary, .hash = key});
}

bool is_arbitrary(const Dim& dim) {
    const DimAtom* atom = as_atom(dim);
    return atom != nullptr && atom->kind == Kind::arbitrary;
}

bool has_unknown(const Dim& dim) {
    for (const DimTerm& term : terms_of(dim))
        for (const Factor& atom : term.factors)
            if (atom->arguments.empty() ? atom->kind != Kind::symbol
                                        : std::ranges::any_of(atom->arguments, has_unknown))
                return true;
    return false;
}

std::optional<std::string> Dim::name() const {
    const DimAtom* atom = as_atom(*this);
    if (atom == nullptr || atom->kind != Kind::symbol)
        return std::nullopt;
    return atom->name;
}

std::uint64_t Dim::hash() const {
    return is_known() ? mix(0, static_cast<std::uint64_t>(value_)) : expression_->hash;
}

bool Dim::same(const Expression& a, const Expression& b) {
    return a.hash == b.hash && std::equal(a.terms.begin(), a.terms.end(), b.terms.begin(), b.terms.end(),
                                          [](const DimTerm& x, const DimTerm& y) {
                                              return x.coefficient == y.coefficient && same_factors(x, y);
                                          });
}

Dim operator+(const Dim& a, const Dim& b) {
    if (std::int64_t sum = 0; a.is_known() && b.is_known() && !__builtin_add_overflow(a.value(), b.value(), &sum))
        return sum;
    if (a == 0 || b == 0)
        return a == 0 ? b : a;
    const std::optional<Dim> sum = multiply_add(a, b, 1);
    return sum ? *sum : given_up('+', a, b);
}

Dim operator-(const Dim& a, const Dim& b) {
    if (std::int64_t rest = 0; a.is_known() && b.is_known() && !__builtin_sub_overflow(a.value(), b.value(), &rest))
        return rest;
    if (b == 0)
        return a;
    const std::optional<Dim> rest = multiply_add(a, b, -1);
    return rest ? *rest : given_up('-', a, b);
}

Dim operator*(const Dim& a, const Dim& b) {
    if (std::int64_t both = 0; a.is_known() && b.is_known() && !__builtin_mul_overflow(a.value(), b.value(), &both))
        return both;
    if (a == 1 || b == 1)
        return a == 1 ? b : a;
    const std::optional<Dim> both = multiply_add(0, a, b);
    return both ? *both : given_up('*', a, b);
}

Dim floor_div(const Dim& a, const Dim& b) {
    if (b == 0)
        fail<TypeError>("a dimension is divided by zero");
    if (b == 1 || b == -1)
        return a * b;
    if (a.is_known() && b.is_known())
        return floor_quotient(a.value(), b.value());
    if (b.is_known() && b.value() > 0)
        return divide_by_number(a, b.value());
    const std::optional<Dim> exact = exact_div(a, b);
    return exact ? *exact : make_atom(Kind::quotient, {a, b});
}

std::optional<Dim> exact_div(const Dim& a, const Dim& b) {
    if (b == 0)
        return std::nullopt;
    if (a.is_known() && b.is_known() && b.value() > 0)
        return a.value() % b.value() == 0 ? std::optional<Dim>(a.value() / b.value()) : std::nullopt;
    // Long division; each step adds a term to the quotient, which cannot hold more than this many.
    const DimTerm lead = terms_of(b)[0];
    std::optional<Dim> rest = a;
    std::optional<Dim> quotient = 0;
    for (std::size_t step = 0; step < max_weight && rest && quotient; ++step) {
        if (*rest == 0)
            return quotient;
        const std::optional<Dim> next = divide_term(terms_of(*rest)[0], lead);
        const std::optional<Dim> negated = next ? multiply_add(0, *next, -1) : std::nullopt;
        if (!negated)
            break;
        quotient = multiply_add(*quotient, *next, 1);
        rest = multiply_add(*rest, *negated, b);
    }
    return std::nullopt;
}

Dim product(std::span<const Dim> dims) {
    Dim result = 1;
    for (const Dim& dim : dims)
        result = result * dim;
    return result;
}

Dim substitute(const Dim& dim, const Sizes& size) {
    if (dim.is_known())
        return dim;
    Dim sum = 0;
    for (const DimTerm& term : dim.expression()->terms) {
        Dim part = term.coefficient;
        for (const Factor& factor : term.factors)
            part = part * substitute_atom(factor, size);
        sum = sum + part;
    }
    return sum;
}

std::string to_string(const Dim& dim) {
    if (dim.is_known())
        return std::to_string(dim.value());
    std::string text;
    for (const DimTerm& term : dim.expression()->terms) {
        if (text.empty())
            text = term.coefficient < 0 ? "-" : "";
        else
            text += term.coefficient < 0 ? " - " : " + ";
        text += spell(term);
    }
    return text;
}

} // namespace reweave::ir
