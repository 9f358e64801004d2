// Running the guards of a law at a match, and adding its target to the e-graph.
#pragma once

#include "laws/match.hpp"

namespace reweave::laws {

/// Whether every `where` of a named pattern holds.
bool passes(EGraph& egraph, const matching::Setting& setting, const core::Definition& definition,
            std::span<const Binding> bindings);

/// The class of the law's target; `none` if a guard fails or it cannot be built. It is merged with nothing.
ClassId instantiate(EGraph& egraph, const Law& law, const Match& match);

} // namespace reweave::laws
