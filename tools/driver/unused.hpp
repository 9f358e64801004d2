// Why a user's rules never fired, and the gate `--expect`.
#pragma once

#include "graph/model.hpp"
#include "match/compiled.hpp"

#include <reweave/report.hpp>

namespace reweave::driver {

/// From each rule's name to a sentence.
using Unused = std::map<std::string, std::string>;

/// The selected rules of `own` that `report` does not count; imported ones that are shipped do not count as own.
/// `start` is the model before the run. If one of them matches there, `rewrite` repeats the run, to see what took its
/// nodes.
Unused find_unused(ir::Model start, std::span<const matching::Compiled> own, const Options& options,
                   const Report& report, const std::function<void(ir::Model&, const Options&)>& rewrite);

struct Expectation {
    std::string rule;
    /// Any but 0, if unset.
    std::optional<std::size_t> times;
};

/// Throws `Error` if one names no rule of `sets`.
void require_known_rules(std::span<const Expectation> expected, std::span<const matching::Compiled* const> sets);
/// Throws an `Error` that names those which do not hold.
void require_fired(std::span<const Expectation> expected, const Report& report, const Unused& unused);

} // namespace reweave::driver
