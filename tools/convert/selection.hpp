// Telling the conversion rules which nodes to leave alone. Rules know values by name, so these are sets of names.
#pragma once

#include "graph/graph.hpp"

#include <set>

namespace reweave::converting {

using NameSet = std::set<std::string>;

/// Calls `visit` on each node of `graph` and of its bodies.
void for_each_node(const ir::Graph& graph, const std::function<void(const ir::Graph&, ir::NodeId)>& visit);
/// Adds the names of a node's results.
void add_results(const ir::Graph& graph, ir::NodeId node, NameSet& names);

/// Gives each result that is used, in bodies too, a name that is valid UTF-8 and that no other value has.
/// The results that are outputs of `graph` may be renamed too: saving restores their names.
void name_results(ir::Graph& graph);

/// The results in `after` of the operators, nodes and values in `words`. A node of `before` that was since
/// fused into a later one stands for that one. Throws `Error` on a word that names nothing.
NameSet kept_values(const ir::Graph& before, const ir::Graph& after, std::span<const std::string> words);

/// The results of the nodes that add to, or multiply, the state of a Loop or Scan.
NameSet accumulators(const ir::Graph& graph);

/// Adds the captures and the results of bodies whose source, across the border, stayed in `f32`.
void add_wide_crossings(const ir::Graph& halved, NameSet& wide);

} // namespace reweave::converting
