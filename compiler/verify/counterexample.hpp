// Making a counterexample small, and printing it.
#pragma once

#include "compiler/verify/trial.hpp"

namespace reweave::verify {

/// The smallest refuting trial that simpler decisions lead to, within a bounded number of trials.
Trial shrink(Bench& bench, Trial refuted);

/// Both graphs in ONNX's textual syntax, the inputs, and both results.
std::string to_string(const Counterexample& counterexample);

} // namespace reweave::verify
