// Symbolic coordinates: sums of multiples of variables, of quotients and of remainders.
//
// Splitting an index and joining it again cancels:
//
//     i  ->  (i / 6, i % 6)  ->  6 * (i / 6) + i % 6  ->  i
//
// That is how a chain of views turns out to be a set of strides, and a vector of addresses turns
// out to be contiguous. A remainder is an atom with bounds of its own, so no scale and no bound
// exceeds the size of a tensor, however long the chain.
#pragma once

#include "fusion/program.hpp"

namespace reweave::fusion {

struct Index {
    struct Term {
        std::uint32_t atom;
        Size scale;
        friend bool operator==(const Term&, const Term&) = default;
    };

    Index(Size value) : constant(std::move(value)) {} // NOLINT(google-explicit-constructor)
    Index(Int value = 0) : constant(value) {}         // NOLINT(google-explicit-constructor)

    Size constant;
    /// By ascending atom; no scale is 0.
    std::vector<Term> terms;

    friend bool operator==(const Index&, const Index&) = default;
};

Index operator+(const Index& a, const Index& b);
Index operator*(Index a, const Size& scale);
inline Index operator-(const Index& a, const Index& b) {
    return a + b * -1;
}

using Coordinates = std::vector<Index>;

/// Holds only where no axis is empty, which is wherever an element is computed.
class IndexSpace {
  public:
    /// Inclusive.
    struct Bounds {
        Size low, high;
    };
    struct Atom {
        enum class Kind : std::uint8_t { variable, quotient, remainder };
        Kind kind = Kind::variable;
        std::optional<Bounds> bounds;
        /// A quotient rounds down, and its remainder is the next atom.
        Index dividend;
        Size divisor;
    };
    struct Division {
        Index quotient, remainder;
    };

    /// A new variable, whose atom has the next number, from 0 to `count` - 1.
    Index variable(const Size& count);
    [[nodiscard]] const Atom& operator[](std::uint32_t atom) const { return atoms_[atom]; }
    /// Nothing if the sign of a scale cannot be told.
    [[nodiscard]] std::optional<Bounds> bounds(const Index& index) const;
    [[nodiscard]] bool is_at_least(const Index& index, const Size& least) const;
    [[nodiscard]] bool is_below(const Index& index, const Size& limit) const;

    Division divide(const Index& dividend, const Size& divisor);
    /// The sum of each coordinate times its stride.
    Index dot(const Coordinates& at, const Sizes& strides);
    /// The coordinates of element number `flat` of a row-major `shape`.
    Coordinates unflatten(Index flat, std::span<const Size> shape);
    /// Where in the operand of a view the element `at` is.
    Coordinates source(const Program& program, TensorId view, const Coordinates& at);

  private:
    void note_size(const Size& size);
    [[nodiscard]] bool is_nonnegative(Size value) const;
    Division by_atoms(const Index& dividend, const Size& divisor);

    std::vector<Atom> atoms_;
    /// Sizes of axes whose form does not show that they are positive, such as `n - 2`.
    Sizes sizes_;
};

} // namespace reweave::fusion
