// Conditions that a result must meet to be written. Each `require` throws an `Error` that names the gate.
#pragma once

#include "tools/compare/comparison.hpp"

namespace reweave::comparing {

/// The flags of the same names.
struct Gates {
    std::vector<std::string> forbid;
    std::optional<double> rtol, atol, min_cosine;

    /// Whether the models must be run.
    [[nodiscard]] bool limits_error() const { return rtol || atol || min_cosine; }
    [[nodiscard]] Tolerance tolerance() const;
};

/// Which tolerance is out of its range; empty if none is.
std::string usage_fault(const Gates& gates);

/// A mistyped operator would forbid nothing, so one that is only near ONNX's or the model's is refused.
void require_known_operators(const Gates& gates, const ir::Model& model);
/// Of the model as it would be saved.
void require_none_forbidden(const Gates& gates, const ir::Model& model);
/// `comparison` was made with `gates.tolerance()`. Does nothing unless they limit the error.
void require_close(const Gates& gates, const Comparison& comparison);
/// "--min-cosine 0.9 fails: the output 'y' has the cosine 0.5"; empty if all hold.
std::string failed_limit(const Gates& gates, const Comparison& comparison);

} // namespace reweave::comparing
