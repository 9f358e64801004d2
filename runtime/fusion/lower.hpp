// From a graph of static shapes to primitives.
#pragma once

#include "fusion/plan.hpp"

namespace reweave::fusion {

/// Whether some forms of `op` become primitives.
bool has_lowering(ir::Op op);
/// Whether an `Attention` does: it has no cache, no cap and no further results.
bool is_plain_attention(const ir::Graph& graph, const ir::Node& node);

/// Every value that is used must be a tensor of static shape, and no node may have a body. A node
/// with no lowering becomes an `external`.
Program lower(const ir::Graph& graph, const Options& options);

} // namespace reweave::fusion
