// Telling the conversion rules which nodes to leave alone. Rules know values by name, so these are sets of names.
#pragma once

#include "optimize/tables.hpp"

namespace reweave::converting {

using optimizing::NameSet;

/// The results in `after` of the operators, nodes and values in `words`. A node of `before` that was since
/// fused into a later one stands for that one. Throws `Error` on a word that names nothing.
NameSet kept_values(const ir::Graph& before, const ir::Graph& after, std::span<const std::string> words);

/// The results of the nodes that add to, or multiply, the state of a Loop or Scan.
NameSet accumulators(const ir::Graph& graph);

/// Adds the captures and the results of bodies whose source, across the border, stayed in `f32`.
void add_wide_crossings(const ir::Graph& halved, NameSet& wide);

} // namespace reweave::converting
