// Comparing two graphs without running them.
#pragma once

#include "graph/graph.hpp"

namespace reweave::comparing {

/// The same nodes in the same order, joined alike, on equal constants. Names, and sizes that are open
/// in both, play no part. Linear in the graphs and the constants that they do not share.
bool same_structure(const ir::Graph& a, const ir::Graph& b);

} // namespace reweave::comparing
