// Which convolutions and matrix products meet the conditions for Tensor Cores.
#pragma once

#include "graph/graph.hpp"

namespace reweave::converting {

struct Miss {
    std::string reason;
    /// The flag of `convert` that mends it; empty if there is none.
    std::string fix;
};

struct AuditedNode {
    /// The node's name, or else that of its result.
    std::string name, op;
    /// What it computes in: an 8-bit type if both operands are dequantised from one.
    DType dtype = DType::undefined;
    double flops = 0;
    /// It is ready if there are none.
    std::vector<Miss> misses;
};

struct Audit {
    std::vector<AuditedNode> nodes;
    /// Of the whole model, and of the nodes that are ready.
    double flops = 0, ready_flops = 0;
    /// What does not count in the share.
    std::vector<std::string> advice;

    /// Of the whole model's arithmetic.
    [[nodiscard]] double share(double part) const { return flops > 0 ? part / flops : 0; }
};

/// Looks into bodies and local functions too; a body counts once.
Audit audit(const ir::Graph& graph);

} // namespace reweave::converting
