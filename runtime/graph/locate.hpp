// A value or a node that a user names on the command line.
#pragma once

#include "graph/graph.hpp"

namespace reweave::ir {

/// The value with this name, or else the first result of the node with it, in `graph` or a body inside it.
/// Throws an `Error` that suggests a name if there is neither.
std::pair<Graph*, ValueId> locate(Graph& graph, std::string_view name);

} // namespace reweave::ir
