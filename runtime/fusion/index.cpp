#include "fusion/index.hpp"

#include <numeric>

namespace reweave::fusion {
namespace {

Int floor_quotient(Int a, Int b) {
    return a / b - (a % b < 0 ? 1 : 0);
}

struct Division {
    Index whole, rest;
};

/// `index` as `whole * divisor + rest`, term by term.
Division split(const Index& index, Int divisor) {
    Division parts{floor_quotient(index.constant, divisor), 0};
    parts.rest.constant = index.constant - parts.whole.constant * divisor;
    for (const Index::Term& term : index.terms) {
        if (term.scale % divisor == 0)
            parts.whole.terms.push_back({term.atom, term.scale / divisor});
        else
            parts.rest.terms.push_back(term);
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
            term.scale += a.terms[i++].scale;
        if (term.scale != 0)
            sum.terms.push_back(term);
    }
    while (i < a.terms.size())
        sum.terms.push_back(a.terms[i++]);
    return sum;
}

Index operator*(Index a, Int scale) {
    if (scale == 0)
        return 0;
    a.constant *= scale;
    for (Index::Term& term : a.terms)
        term.scale *= scale;
    return a;
}

Index dot(const Coordinates& at, const Dims& strides) {
    Index sum;
    for (std::size_t axis = 0; axis < at.size(); ++axis)
        sum = sum + at[axis] * strides[axis];
    return sum;
}

Index IndexSpace::variable(Int count) {
    if (count == 1)
        return 0;
    atoms_.push_back({.bounds = {0, count - 1}});
    return of_atom(atoms_.size() - 1);
}

IndexSpace::Bounds IndexSpace::bounds(const Index& index) const {
    Bounds result{index.constant, index.constant};
    for (const Index::Term& term : index.terms) {
        const Bounds atom = atoms_[term.atom].bounds;
        result.low += term.scale * (term.scale > 0 ? atom.low : atom.high);
        result.high += term.scale * (term.scale > 0 ? atom.high : atom.low);
    }
    return result;
}

Index IndexSpace::quotient(const Index& dividend, Int divisor) {
    for (std::size_t atom = 0; atom < atoms_.size(); ++atom)
        if (atoms_[atom].divisor == divisor && atoms_[atom].dividend == dividend)
            return of_atom(atom);
    const Bounds range = bounds(dividend);
    atoms_.push_back({{range.low / divisor, range.high / divisor}, divisor, dividend});
    return of_atom(atoms_.size() - 1);
}

// Each recursion is on a proper factor of the divisor, so there are at most 63.
Index IndexSpace::divide(const Index& dividend, Int divisor) {
    const auto [whole, rest] = split(dividend, divisor);
    const Bounds range = bounds(rest);
    const Int least = floor_quotient(range.low, divisor);
    if (least == floor_quotient(range.high, divisor))
        return whole + least;
    // (g*a + b) / (g*c) is a / c where 0 <= b < g: this takes a vector's lanes out of a quotient.
    for (const Index::Term& term : rest.terms) {
        const Int factor = std::gcd(term.scale, divisor);
        if (factor == 1)
            continue;
        const Division parts = split(rest, factor);
        if (const Bounds small = bounds(parts.rest); small.low >= 0 && small.high < factor)
            return whole + divide(parts.whole, divisor / factor);
    }
    return whole + least + quotient(rest - least * divisor, divisor);
}

Coordinates IndexSpace::unflatten(Index flat, std::span<const Int> shape) {
    Coordinates at(shape.size());
    for (std::size_t axis = shape.size(); axis-- > 0;) {
        if (shape[axis] == 1)
            continue;
        const Index above = product(shape.first(axis)) == 1 ? Index(0) : divide(flat, shape[axis]);
        at[axis] = flat - above * shape[axis];
        flat = above;
    }
    return at;
}

Coordinates IndexSpace::source(const Program& program, TensorId view, const Coordinates& at) {
    const Primitive& primitive = program[view];
    const Dims& from = program[primitive.operands[0]].shape;
    if (primitive.kind == Kind::reshape)
        return unflatten(dot(at, dense_strides(primitive.shape)), from);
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
