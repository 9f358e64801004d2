// The normal form of a `Dim`: a polynomial with integer coefficients over atoms. Private to dim*.cpp.
#pragma once

#include "graph/dim_bounds.hpp"

#include <vector>

namespace reweave::ir {

/// What the polynomial arithmetic does not look into.
struct DimAtom {
    /// Unlike `unknown`, `arbitrary` may be negative. It also stands for a result that was given up on.
    enum class Kind : std::uint8_t { symbol, unknown, arbitrary, quotient, min, max, broadcast };

    Kind kind = Kind::unknown;
    std::string name;
    std::vector<Dim> arguments;
    std::uint64_t hash = 0;
    std::size_t weight = 1;
    DimBounds bounds{};
};

struct DimTerm {
    std::int64_t coefficient = 0;
    /// Sorted by hash; a power repeats its atom.
    std::vector<std::shared_ptr<const DimAtom>> factors;
};

struct Dim::Expression {
    /// Highest degree first, then by their factors; no coefficient is 0.
    std::vector<DimTerm> terms;
    std::uint64_t hash = 0;
    /// The size when written out. It is capped, which bounds every recursion over expressions.
    std::size_t weight = 0;
};

std::vector<DimTerm> terms_of(const Dim& dim);
/// The sum of `terms` in normal form; nothing if it overflows or is too long.
std::optional<Dim> sum_of(std::vector<DimTerm> terms);
/// Null unless `dim` is one atom with the coefficient 1.
const DimAtom* as_atom(const Dim& dim);
/// No simplification is tried.
Dim make_atom(DimAtom::Kind kind, std::vector<Dim> arguments);
/// From the bounds of the arguments.
DimBounds atom_bounds(const DimAtom& atom);

} // namespace reweave::ir
