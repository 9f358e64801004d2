// Telling shipped rules about single nodes. Rules know values by name, and take their parameters as JSON.
#pragma once

#include "graph/graph.hpp"

#include <functional>
#include <set>

namespace reweave::optimizing {

using NameSet = std::set<std::string>;

/// Calls `visit` on each node of `graph` and of its bodies.
void for_each_node(const ir::Graph& graph, const std::function<void(const ir::Graph&, ir::NodeId)>& visit);
/// The same for a `visit` that may change the graph that it is given. It does not see the nodes that it adds.
void change_each_node(ir::Graph& graph, const std::function<void(ir::Graph&, ir::NodeId)>& visit);
/// Adds the names of a node's results.
void add_results(const ir::Graph& graph, ir::NodeId node, NameSet& names);

/// Gives each result that is used, in bodies too, a name that is valid UTF-8 and that no other value has.
/// The results that are outputs of `graph` may be renamed too: saving restores their names.
void name_results(ir::Graph& graph);

std::string json_string(std::string_view text);
/// For a `[string]` parameter.
std::string json_list(const NameSet& names);
/// For a `table` parameter that rules only ask `has` of, which takes logarithmic time.
std::string json_set(const NameSet& names);

} // namespace reweave::optimizing
