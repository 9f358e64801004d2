// Whether a regrouping overflows where the graph as written does not.
//
// Exp(a) / Exp(c) * Exp(b) and Exp(a) * Exp(b) / Exp(c) are one function over the reals, but at
// a = b = c = 50 only the first is finite. Intervals cannot tell the two apart, so both are computed,
// on one number for each tensor, at a few dozen points of ordinary size.
#pragma once

#include "graph/graph.hpp"

namespace reweave::laws {

/// Whether at some point a value of `before` is finite, while its match in `after` meets an overflow, an
/// underflow or a NaN on its way. It follows all of `nodes`, which is sorted, and a few nodes above them.
bool overflows_anew(const ir::Graph& graph, std::span<const ir::ValueId> before, std::span<const ir::ValueId> after,
                    std::span<const ir::NodeId> nodes);

} // namespace reweave::laws
