// Elementwise formulas, written as arithmetic.
#pragma once

#include "fusion/program.hpp"

namespace reweave::fusion {

/// A tensor in a formula.
struct Term {
    Program* program;
    TensorId id;

    [[nodiscard]] DType type() const { return (*program)[id].dtype; }
    [[nodiscard]] Term number(double value) const {
        return {program, program->constant(Tensor::scalar(type(), value))};
    }
    [[nodiscard]] Term apply(Scalar function) const { return {program, program->map(function, {id})}; }
    [[nodiscard]] Term apply(Scalar function, Term other) const {
        return {program, program->map(function, {id, other.id})};
    }
    [[nodiscard]] Term apply(Scalar function, double other) const { return apply(function, number(other)); }
    [[nodiscard]] Term as(DType to) const { return {program, program->cast(id, to)}; }

    template <class T> Term operator+(T other) const { return apply(Scalar::add, other); }
    template <class T> Term operator-(T other) const { return apply(Scalar::sub, other); }
    template <class T> Term operator*(T other) const { return apply(Scalar::mul, other); }
    template <class T> Term operator/(T other) const { return apply(Scalar::div, other); }
    template <class T> Term operator<(T other) const { return apply(Scalar::less, other); }
};

inline Term select(Term condition, Term yes, Term no) {
    return {yes.program, yes.program->map(Scalar::select, {condition.id, yes.id, no.id})};
}

} // namespace reweave::fusion
