// Some operators have a usual case that is much faster than the general one, and only the data can tell which it is.
// `std.contrib` states such a case as an operator of its own, whose last result says whether it applies.
#pragma once

#include "graph/graph.hpp"

namespace reweave::fusion {

/// Puts each usual case in its operator's place, under a `markers::assumed`.
void guess_usual_forms(ir::Graph& graph);

} // namespace reweave::fusion
