// Calls of local functions that cannot stay calls.
#pragma once

#include "graph/model.hpp"

namespace reweave::io {

/// Replaces a call by its function's nodes, and gives the values that stand for its outputs. A graph
/// that it passes as an attribute becomes the body of each node that refers to it. The new nodes have
/// ids from the old `node_limit()` up, in dependency order, and no facts yet.
std::vector<ir::ValueId> inline_call(ir::Graph& graph, ir::NodeId call);

/// The body of a call, inferred on the facts of its operands. Throws `TypeError` if they do not fit.
ir::Graph called_body(const ir::Graph& graph, const ir::Node& call);

} // namespace reweave::io
