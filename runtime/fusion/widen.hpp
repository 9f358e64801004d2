// Takes the arithmetic of a graph out of the 16-bit floats.
//
//     a = Add(x, y)     ->    a' = Add(Cast(x), Cast(y))
//     b = Relu(a)             b = Cast(Relu(a'))
//
// A result goes on to its readers as `f32`, unrounded, unless the numerics are exact or its last bit could move an
// integer. What is only moved stays narrow, and so do the weights of products.
#pragma once

#include "graph/graph.hpp"

#include <reweave/numerics.hpp>

namespace reweave::fusion {

void widen(ir::Graph& graph, Numerics numerics);

} // namespace reweave::fusion
