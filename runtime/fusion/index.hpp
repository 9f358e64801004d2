// Symbolic coordinates: sums of multiples of variables and of quotients, with known bounds.
//
// A remainder is written x - c*(x/c) and equal quotients are shared, so splitting an index and
// joining it again cancels by plain arithmetic. That is how a chain of views turns out to be a
// set of strides, and a vector of addresses turns out to be contiguous.
#pragma once

#include "fusion/program.hpp"

namespace reweave::fusion {

struct Index {
    struct Term {
        std::uint32_t atom;
        Int scale;
        friend bool operator==(const Term&, const Term&) = default;
    };

    Index(Int value = 0) : constant(value) {} // NOLINT(google-explicit-constructor)

    Int constant;
    /// By ascending atom; no scale is 0.
    std::vector<Term> terms;

    friend bool operator==(const Index&, const Index&) = default;
};

Index operator+(const Index& a, const Index& b);
Index operator*(Index a, Int scale);
inline Index operator-(const Index& a, const Index& b) {
    return a + b * -1;
}

using Coordinates = std::vector<Index>;

/// The sum of each coordinate times its stride.
Index dot(const Coordinates& at, const Dims& strides);

class IndexSpace {
  public:
    struct Bounds {
        Int low, high;
    };
    struct Atom {
        Bounds bounds;
        /// 0 for a variable. A dividend is never negative.
        Int divisor = 0;
        Index dividend;
    };

    /// A new variable, whose atom has the next number, from 0 to `count` - 1.
    Index variable(Int count);
    [[nodiscard]] const Atom& operator[](std::uint32_t atom) const { return atoms_[atom]; }
    [[nodiscard]] Bounds bounds(const Index& index) const;
    /// Rounds down.
    Index divide(const Index& dividend, Int divisor);
    /// The coordinates of element number `flat` of a row-major `shape`.
    Coordinates unflatten(Index flat, std::span<const Int> shape);
    /// Where in the operand of a view the element `at` is.
    Coordinates source(const Program& program, TensorId view, const Coordinates& at);

  private:
    Index quotient(const Index& dividend, Int divisor);

    std::vector<Atom> atoms_;
};

} // namespace reweave::fusion
