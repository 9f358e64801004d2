// What `plan`, `view` and a profile say of a kernel.
#pragma once

#include "fusion/prepare.hpp"

namespace reweave::fusion {

/// The value of each symbol, by its number.
using SymbolValues = std::vector<Int>;

class KernelSummary {
  public:
    KernelSummary() = default;
    KernelSummary(const PlannedGraph& planned, const FusionGroup& group);

    /// Its operators; a change of layout that the model does not ask for counts as a `Transpose`.
    std::vector<std::string> operators;
    /// How its stages work: "loop > tiled 14x32".
    std::string method;
    /// Whether it multiplies bytes by codes.
    bool is_integer = false;

    /// The arithmetic of its operators' definitions, as `info` counts it.
    [[nodiscard]] double flops(const SymbolValues& values) const;
    /// What it reads from memory and writes there.
    [[nodiscard]] double bytes(const SymbolValues& values) const;

  private:
    struct Operation {
        ir::Op op;
        ir::Attributes attributes;
        std::vector<std::optional<ir::Facts>> inputs, outputs;
    };

    std::vector<Operation> operations_;
    std::vector<std::pair<Size, Size>> traffic_;
};

struct PlannedKernel {
    std::vector<ir::NodeId> nodes;
    std::vector<std::string> operators;
    std::string method, reason;
    double flops = 0, bytes = 0;
    /// The cost model's estimate, at typical values of the open sizes; 0 for what is interpreted.
    double cycles = 0;
};

/// In the order in which they run. The figures count every open size as 1.
std::vector<PlannedKernel> kernels_of(const PlannedGraph& planned);
/// The operators that have bodies, and those that wait for a rank. They have plans of their own.
std::vector<std::string> deferred_operators(const PlannedGraph& planned);
/// The graph that was lowered, without the nodes that only give sizes their symbols.
ir::Graph shown_graph(PlannedGraph planned);

} // namespace reweave::fusion
