// Cutting a graph into the pieces that are searched one at a time.
#pragma once

#include "laws/library.hpp"

namespace reweave::laws {

/// Nodes in dependency order.
using Nodes = std::vector<ir::NodeId>;

struct Partition {
    /// Disjoint; those nearer the inputs come first.
    std::vector<Nodes> regions;
    /// Some connected piece was too large to be one region.
    bool is_split = false;
    /// Some region ends only because it has reached its size.
    bool is_cut = false;
};

/// Nodes that laws can touch belong together if one reads the other, or both read one value. A piece of
/// more than `size` nodes is split into cones with one result each; only a long chain makes a cone larger.
/// The nodes in `fixed`, which is sorted, are in no region.
Partition partition(const ir::Graph& graph, const Library& library, std::size_t size, const Nodes& fixed = {});
/// For each Slice or Gather that drops most of what heavy work has made: it, and up to `size` nodes that only it needs.
std::vector<Nodes> narrowings(const ir::Graph& graph, const Library& library, std::size_t size, const Nodes& fixed);

/// A region with its boundary, as the graph is now.
struct Region {
    Nodes nodes;
    /// What it reads from outside, and those of its results that are used outside.
    std::vector<ir::ValueId> leaves, roots;
    /// The leaves that are large constants with other users too: folding them would store them twice.
    std::vector<ir::ValueId> shared_weights;
    bool has_f16 = false;
    /// Equal for regions of the same operators, types and small constants.
    std::uint64_t hash = 0;
};

/// Nodes that have been removed are left out.
Region describe_region(const ir::Graph& graph, Nodes nodes);

} // namespace reweave::laws
