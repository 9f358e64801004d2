// Proofs of rules over elementwise arithmetic.
//
// Such a rule does the same to every element, and the engine guarantees that the shapes agree, so one
// element stands for all. A guard that cannot be stated is left out, which only makes the claim stronger.
#pragma once

#include "compiler/verify/guards.hpp"
#include "compiler/verify/solver.hpp"

namespace reweave::verify {

struct Proof {
    /// It holds for every element type to which it applies.
    bool complete = false;
    /// Values at which the solver thinks that it fails. Only running the rule on them can refute it.
    std::vector<std::vector<Pin>> witnesses;
};

Proof prove(const core::Program& program, const core::Rule& rule, Solver& solver);

} // namespace reweave::verify
