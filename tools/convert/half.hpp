// `convert --fp16`: choosing the nodes that compute in `f16`, and changing their type.
//
// No operator is replaced. Its schema tells which operands share its type, so every operator that takes `f16` is
// covered, and nodes and values keep their names. Time is linear in the graph and its weights.
#pragma once

#include "graph/model.hpp"
#include "tools/convert/flow.hpp"
#include "tools/convert/selection.hpp"

namespace reweave::converting {

/// `name_results` must have run. `measured` has the largest magnitudes that samples gave.
/// Gives the reason for each node that still computes in `f32`, under the name of each of its results.
ByName<std::string> halve(ir::Model& model, const Selection& selection, const ByName<double>& measured);

} // namespace reweave::converting
