// Whether the inferred sizes may be written down.
//
// ONNX's own inference is wrong for a few nodes (a padded pooling with `ceil_mode`, STFT), and fails
// on a branch that could not run at the sizes that it is told of. The checker and runtimes reject a
// model in which it contradicts a declaration, so such a model must not say more than it did.
#pragma once

#include "graph/graph.hpp"

namespace reweave::io {

/// Whether ONNX's inference at `opset` accepts each node on its inputs' facts, and contradicts none of its outputs'.
bool library_agrees(const ir::Graph& graph, std::int64_t opset);

} // namespace reweave::io
