// Scheduling: which laws are tried where, and when to stop.
#pragma once

#include "laws/budget.hpp"
#include "laws/egraph.hpp"

namespace reweave::laws {

/// Applies the laws to all that `roots` lead to, until nothing is new or the budget is spent. Lowers `budget.steps`.
End saturate(EGraph& egraph, const Library& library, std::span<const ClassId> roots, Budget& budget);

} // namespace reweave::laws
