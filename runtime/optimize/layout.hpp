// Chooses the order of axes for whole regions.
//
// Rules move one Transpose past one node. A model exported from TensorFlow has Transposes around each
// convolution, and between them values with several readers, where no single step gains anything:
//
//     Conv -> T -> Split -> T' -> Conv -> T -> Add        Conv -> Split -> Conv -> Add -> T
//                       \-> T' -> Conv -> T -/       =>                \-> Conv -/
//
// A *region* is a connected set of nodes that work with their axes in any order. Each is tried in the
// orders that the Transposes on its border suggest, and takes one if that leaves fewer Transposes, which
// move no more bytes. O(nodes).
#pragma once

#include "graph/model.hpp"

#include <reweave/report.hpp>

namespace reweave::optimizing {

/// Whether it changed the model. It leaves Transposes of constants for folding to remove.
bool choose_layouts(ir::Model& model, const Options& options);

} // namespace reweave::optimizing
