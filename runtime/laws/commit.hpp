// Putting an extracted graph in the place of its region.
#pragma once

#include "laws/extract.hpp"
#include "laws/regions.hpp"

#include <reweave/report.hpp>

namespace reweave::laws {

Baseline baseline_of(const ir::Graph& graph, const Nodes& nodes);

/// Builds the plan and checks, on the real nodes, what the e-graph has only predicted: types, the opset, a
/// lower price, no cycle, no new overflow. Gives the nodes of the new region; or nothing, and then the graph is as it
/// was.
std::optional<Nodes> commit(ir::Graph& graph, const matching::Setting& setting, const Region& region, const Plan& plan,
                            const Options& options);

} // namespace reweave::laws
