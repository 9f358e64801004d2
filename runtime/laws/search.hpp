// The search over laws: each region of the model is saturated, and replaced by the cheapest graph found.
#pragma once

#include "graph/model.hpp"
#include "match/compiled.hpp"

#include <reweave/report.hpp>

namespace reweave::laws {

/// Sets the `search_` members of `report`. Throws `Error`, before it changes anything, on a law that cannot be
/// searched.
void search(ir::Model& model, std::span<const matching::Compiled* const> sets, const Options& options, Report& report);

} // namespace reweave::laws
