// Greedy rewriting to a fixed point.
#pragma once

#include "graph/model.hpp"
#include "match/compiled.hpp"

#include <reweave/report.hpp>

namespace reweave::rewriting {

/// `once` rules apply only in the first pass over a model.
enum class Pass : std::uint8_t { first, later };

/// Adds what it did to `report`.
void rewrite_greedily(ir::Model& model, std::span<const matching::Compiled* const> sets, const Options& options,
                      Pass pass, Report& report);

} // namespace reweave::rewriting
