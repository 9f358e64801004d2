// Between the newest operator forms, which every graph is in, and those of a model's opset.
#pragma once

#include "graph/model.hpp"

#include <functional>

namespace reweave::io {

/// Whether saving can write `node`, with its element types, as one node of `opset`.
/// It is asked of every node that a rule makes, so it is quick.
bool expressible(const ir::Graph& graph, ir::NodeId node, std::int64_t opset);
/// The first opset after `opset` that can express `node`.
std::optional<std::int64_t> opset_needed(const ir::Graph& graph, ir::NodeId node, std::int64_t opset);

/// An opset that every runtime for this IR version has, for a model that imports none.
std::int64_t usual_opset(std::int64_t ir_version);

/// Replaces every call of a local function by its nodes, which are lifted now that their facts are known.
void inline_functions(ir::Model& model);

/// Moves the model to `opset`, spelling each legacy node with several newer ones where it must. `spell` may then
/// replace what the opset lacks. Throws `Error` and names every node that is left which it cannot express.
void convert_opset(ir::Model& model, std::int64_t opset, const std::function<void(ir::Model&)>& spell = {});

} // namespace reweave::io
