// What a saved model holds, which is not always what its graph does: saving lowers nodes, and adds some.
#pragma once

#include "graph/model.hpp"

namespace reweave::io {

struct WrittenNode {
    ir::Op op;
    /// Of its first result.
    std::string name;
    /// The local function that holds it; empty in the graph and its bodies.
    std::string function;
};

/// Every node that `save` would write, those in bodies and local functions included.
std::vector<WrittenNode> written_nodes(const ir::Model& model);

} // namespace reweave::io
