// Greedy rewriting to a fixed point.
#pragma once

#include "graph/model.hpp"
#include "match/compiled.hpp"

#include <reweave/report.hpp>

namespace reweave::rewriting {

/// `once` rules apply only in the first pass over a model.
/// A `lowering` is a first pass whose rules define their operators, and so apply to fragile values too.
enum class Pass : std::uint8_t { first, later, lowering };

/// Which rules a pass applies, and where.
struct Stage {
    /// Null for the rules outside any phase.
    const core::Phase* phase = nullptr;
    /// Whether it goes on into the model's own local functions.
    bool enters_functions = false;
};

/// Adds what it did to `report`.
void rewrite_greedily(ir::Model& model, std::span<const matching::Compiled* const> sets, const Options& options,
                      Pass pass, Report& report, Stage stage = {});

} // namespace reweave::rewriting
