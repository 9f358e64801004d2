// One rewrite, as `Options::observe` sees it: the replacement is built, and has not yet taken the roots' place.
#pragma once

#include "graph/graph.hpp"

namespace reweave::rewriting {

struct Step {
    /// The rule, or "laws" or "layout".
    std::string_view name;
    const ir::Graph& graph;
    /// Those that matched.
    std::span<const ir::NodeId> nodes;
    /// Each root gives way to its result.
    std::span<const ir::ValueId> roots, results;
    /// The replacement's nodes come after it.
    ir::Graph::Checkpoint start;
};

} // namespace reweave::rewriting
