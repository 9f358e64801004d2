#include "fusion/index.hpp"

#include <algorithm>
#include <numeric>

namespace reweave::fusion {
namespace {

using Division = IndexSpace::Division;

/// `index` as `quotient * divisor + remainder`, term by term.
Division split(const Index& index, const Size& divisor) {
    Division parts;
    if (index.constant.is_known() && divisor.is_known())
        parts.quotient = floor_div(index.constant, divisor);
    else
        parts.quotient = exact_div(index.constant, divisor).value_or(0);
    parts.remainder = index.constant - parts.quotient.constant * divisor;
    for (const Index::Term& term : index.terms) {
        if (std::optional<Size> scale = exact_div(term.scale, divisor))
            parts.quotient.terms.push_back({term.atom, std::move(*scale)});
        else
            parts.remainder.terms.push_back(term);
    }
    return parts;
}

Index of_atom(std::size_t atom) {
    Index index;
    index.terms.push_back({static_cast<std::uint32_t>(atom), 1});
    return index;
}

} // namespace

Index operator+(const Index& a, const Index& b) {
    Index sum = a.constant + b.constant;
    std::size_t i = 0;
    for (Index::Term term : b.terms) {
        while (i < a.terms.size() && a.terms[i].atom < term.atom)
            sum.terms.push_back(a.terms[i++]);
        if (i < a.terms.size() && a.terms[i].atom == term.atom)
            term.scale = term.scale + a.terms[i++].scale;
        if (term.scale != 0)
            sum.terms.push_back(std::move(term));
    }
    while (i < a.terms.size())
        sum.terms.push_back(a.terms[i++]);
    return sum;
}

Index operator*(Index a, const Size& scale) {
    if (scale == 0)
        return 0;
    if (a.constant != 0)
        a.constant = a.constant * scale;
    for (Index::Term& term : a.terms)
        term.scale = term.scale * scale;
    return a;
}

void IndexSpace::note_size(const Size& size) {
    if (!size.is_known() && ir::bounds(size).low < 0 && std::ranges::find(sizes_, size) == sizes_.end())
        sizes_.push_back(size);
}

bool IndexSpace::is_nonnegative(Size value) const {
    // Each division lowers the degree.
    for (auto size = sizes_.begin(); !ir::is_at_most(0, value);) {
        if (value.is_known() || size == sizes_.end())
            return false;
        if (std::optional<Size> rest = exact_div(value, *size))
            value = std::move(*rest);
        else
            ++size;
    }
    return true;
}

Index IndexSpace::variable(const Size& count) {
    if (count == 1)
        return 0;
    note_size(count);
    atoms_.push_back({.bounds = Bounds{0, count - 1}});
    return of_atom(atoms_.size() - 1);
}

std::optional<IndexSpace::Bounds> IndexSpace::bounds(const Index& index) const {
    Bounds result{index.constant, index.constant};
    for (const Index::Term& term : index.terms) {
        const std::optional<Bounds>& atom = atoms_[term.atom].bounds;
        const bool rises = is_nonnegative(term.scale);
        if (!atom || (!rises && !is_nonnegative(0 - term.scale)))
            return std::nullopt;
        result.low = result.low + term.scale * (rises ? atom->low : atom->high);
        result.high = result.high + term.scale * (rises ? atom->high : atom->low);
    }
    return result;
}

bool IndexSpace::is_at_least(const Index& index, const Size& least) const {
    const std::optional<Bounds> range = bounds(index);
    return range && is_nonnegative(range->low - least);
}

bool IndexSpace::is_below(const Index& index, const Size& limit) const {
    const std::optional<Bounds> range = bounds(index);
    return range && is_nonnegative(limit - 1 - range->high);
}

Division IndexSpace::by_atoms(const Index& dividend, const Size& divisor) {
    std::size_t atom = 0;
    while (atom < atoms_.size() && (atoms_[atom].divisor != divisor || atoms_[atom].dividend != dividend))
        ++atom;
    if (atom == atoms_.size()) {
        std::optional<Bounds> range = bounds(dividend);
        if (range && divisor.is_known())
            range = {floor_div(range->low, divisor), floor_div(range->high, divisor)};
        else if (range && is_nonnegative(range->low))
            range = {0, exact_div(range->high + 1, divisor).value_or(range->high + 1) - 1};
        else
            range.reset();
        atoms_.push_back({Atom::Kind::quotient, range, dividend, divisor});
        atoms_.push_back({Atom::Kind::remainder, Bounds{0, divisor - 1}, dividend, divisor});
    }
    return {of_atom(atom), of_atom(atom + 1)};
}

// Each recursion is on a proper factor of the divisor, so there are at most 63 and its degree.
Division IndexSpace::divide(const Index& dividend, const Size& divisor) {
    if (divisor == 0)
        return {};
    note_size(divisor);
    const auto [whole, rest] = split(dividend, divisor);
    if (const std::optional<Bounds> range = bounds(rest)) {
        const Size least = range->low.is_known() && divisor.is_known() ? floor_div(range->low, divisor) : 0;
        if (is_nonnegative(range->low - least * divisor) && is_nonnegative((least + 1) * divisor - 1 - range->high))
            return {whole + least, rest - least * divisor};
    }
    // (g*a + b) / (g*c) is a / c where 0 <= b < g: this takes a vector's lanes out of a quotient.
    for (const Index::Term& term : rest.terms) {
        const bool divides = !term.scale.is_known() && is_nonnegative(term.scale) && exact_div(divisor, term.scale);
        const Size factor = divides ? term.scale : std::gcd(ir::common_factor(term.scale), ir::common_factor(divisor));
        if (factor == 1)
            continue;
        const Division parts = split(rest, factor);
        if (is_at_least(parts.remainder, 0) && is_below(parts.remainder, factor)) {
            const Division inner = divide(parts.quotient, *exact_div(divisor, factor));
            return {whole + inner.quotient, inner.remainder * factor + parts.remainder};
        }
    }
    const Division atoms = by_atoms(rest, divisor);
    return {whole + atoms.quotient, atoms.remainder};
}

Index IndexSpace::dot(const Coordinates& at, const Sizes& strides) {
    Index sum;
    for (std::size_t axis = 0; axis < at.size(); ++axis)
        sum = sum + at[axis] * strides[axis];
    // A dividend has only earlier atoms, so one pass from the last joins all that can be.
    for (std::size_t i = sum.terms.size(); i > 1;) {
        const Index::Term last = sum.terms[--i];
        const Atom& atom = atoms_[last.atom];
        if (atom.kind != Atom::Kind::remainder || sum.terms[i - 1].atom + 1 != last.atom ||
            sum.terms[i - 1].scale != last.scale * atom.divisor)
            continue;
        const std::size_t later = sum.terms.size() - i - 1;
        const auto pair = sum.terms.begin() + static_cast<std::ptrdiff_t>(i) - 1;
        sum.terms.erase(pair, pair + 2);
        sum = sum + atom.dividend * last.scale;
        i = sum.terms.size() - later;
    }
    return sum;
}

Coordinates IndexSpace::unflatten(Index flat, std::span<const Size> shape) {
    Coordinates at(shape.size());
    const auto outermost = std::ranges::find_if(shape, [](const Size& size) { return size != 1; }) - shape.begin();
    for (const Size& size : shape)
        note_size(size);
    for (auto axis = std::ssize(shape); axis-- > outermost;) {
        if (axis == outermost) {
            at[axis] = flat;
        } else if (shape[axis] != 1) {
            Division parts = divide(flat, shape[axis]);
            at[axis] = std::move(parts.remainder);
            flat = std::move(parts.quotient);
        }
    }
    return at;
}

Coordinates IndexSpace::source(const Program& program, TensorId view, const Coordinates& at) {
    const Primitive& primitive = program[view];
    const Sizes& from = program[primitive.operands[0]].shape;
    if (primitive.kind == Kind::reshape) {
        for (const Size& size : primitive.shape)
            note_size(size);
        return unflatten(dot(at, dense_strides(primitive.shape)), from);
    }
    Coordinates result(from.size());
    for (std::size_t axis = 0; axis < from.size(); ++axis) {
        if (primitive.kind == Kind::transpose)
            result[primitive.axes[axis]] = at[axis];
        else if (primitive.kind == Kind::slice)
            result[axis] = at[axis] * primitive.steps[axis] + primitive.starts[axis];
        else if (from[axis] != 1)
            result[axis] = at[axis];
    }
    return result;
}

} // namespace reweave::fusion
