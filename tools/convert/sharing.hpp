// Storing a weight once.
#pragma once

#include "graph/graph.hpp"

namespace reweave::converting {

/// A rule sees one graph at a time, so a weight that two branches read is quantised in each. This moves a large
/// constant that several bodies of one node hold to the graph around them.
void share_weights(ir::Graph& graph);

/// Folding, or the exporter, may have given a head its own copy of an embedding table. This makes a large matrix that
/// is another's transpose a `Transpose` of it again.
void tie_transposes(ir::Graph& graph);

} // namespace reweave::converting
