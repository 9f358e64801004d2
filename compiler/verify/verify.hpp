// Holds rules and laws to their numerics levels, by testing and, where it can, by proof.
#pragma once

#include "compiler/verify/solver.hpp"
#include "match/compiled.hpp"

#include <map>

namespace reweave::verify {

struct Options {
    /// How many instances each rule is tested on, if that many can be found.
    int instances = 400;
    std::uint64_t seed = 0;
    /// Whether a counterexample is made small, which may take longer than finding it.
    bool shrinks = true;
};

struct Verdict {
    /// Best first. `untestable` is a rule with an `extern fn`, or one whose graphs cannot be run.
    enum class Kind : std::uint8_t { proved, tested, never_fired, untestable, refuted };

    Kind kind = Kind::proved;
    std::size_t instances = 0;
    /// One line on what went wrong.
    std::string reason = {};
    /// Of a refuted rule: the two graphs, their inputs and both results.
    std::string counterexample = {};
    /// A new overflow that the rule's level allows.
    std::string remark = {};
    /// Of a `lossy` rule: its largest `Loss::error`.
    std::optional<double> worst_error = {};

    [[nodiscard]] bool passed() const { return kind <= Kind::tested; }
};

std::string_view to_string(Verdict::Kind kind);

/// The rules with other defaults for those of their parameters that `values` names, as `--param` gives them.
matching::Compiled with_parameters(matching::Compiled rules, const std::map<std::string, std::string>& values);

/// The one verdict on the rule `name`, or on all the directions of that law. Deterministic.
Verdict verify(const matching::Compiled& rules, std::string_view name, const Options& options, Solver& solver);

} // namespace reweave::verify
