// From a model as it was loaded to a graph of static shapes that can be lowered.
#pragma once

#include "fusion/plan.hpp"
#include "graph/model.hpp"

namespace reweave::fusion {

/// What does not depend on the inputs' shapes: the newest opset, local functions inlined, the
/// standard rules. Throws `Unsupported` for an operator that nothing can run.
void simplify(ir::Model& model, const Options& options);

/// For each input, whether a shape or an axis is computed from its elements.
std::vector<bool> shaping_inputs(const ir::Graph& graph);

/// Gives the inputs these facts; one whose `constant` is set is replaced by it. Then decomposes
/// compound operators. Throws `Unsupported` for a node that nothing can run.
void specialise(ir::Model& model, const std::vector<ir::Facts>& inputs, const Options& options);

/// Throws `Unsupported` if the reference engine cannot run the node.
void require_supported(const ir::Graph& graph, ir::NodeId node);

} // namespace reweave::fusion
