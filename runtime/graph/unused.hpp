// Dropping what an edit has left unused, in time proportional to that.
#pragma once

#include "graph/graph.hpp"

namespace reweave::ir {

/// Drops the values in `doubtful` that are unused, and all that only they used. Leaves it empty.
void remove_unused(Graph& graph, std::vector<ValueId>& doubtful);

} // namespace reweave::ir
