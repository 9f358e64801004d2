// Exporters read the batch size, or an element type, from a value far above. That is no reason for
// a cut to keep an input, if the new inputs can tell the same:
//
//     a = MaxPool(x)                                              input a
//     t = Concat(Gather(Shape(x), 0), -1)      cut at a:          t = Concat(Gather(Shape(a), 0), -1)
//     y = Reshape(a, t)                                           y = Reshape(a, t)
#pragma once

#include "graph/graph.hpp"

namespace reweave::editing {

/// A new input, and the shape of the value that it replaces.
struct Start {
    ir::ValueId input;
    ir::Shape shape;
};

/// Computes from the starts each size that the graph computes from the old inputs, where it can.
void detach(ir::Graph& graph, std::span<const ir::ValueId> old_inputs, std::span<const Start> starts);

} // namespace reweave::editing
