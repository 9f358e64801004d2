// The one path from a model to its kernels, which sessions, `plan` and `view` all take.
#pragma once

#include "fusion/bodies.hpp"
#include "fusion/plan.hpp"
#include "graph/model.hpp"

namespace reweave::fusion {

/// Brings a model to the newest opset, with its local functions inlined.
/// Throws `Unsupported` for an operator that nothing can run.
void normalise(ir::Model& model);

/// Stands for a size of an input that is unlike any other.
inline Size open_size() {
    return Size::unknown(0);
}

struct PlannedGraph {
    /// As it was lowered: the groups' nodes are its.
    ir::Graph graph;
    Plan plan;
    /// For each input that is read as a tensor, its sizes: numbers, or symbols that take its values.
    std::vector<std::optional<Sizes>> inputs;
    std::vector<Control> controls;
    /// Of the graph after the standard rules.
    std::size_t nodes = 0;
    double flops = 0, bytes = 0;
};

/// Plans the graph of a normalised model for inputs of these facts. Sizes that are equal there are
/// taken as equal, except `open_size`, and an input whose `constant` is set is replaced by it.
/// Throws `Unsupported` for a node that nothing can run, and `TooGeneral`.
PlannedGraph plan_graph(ir::Model model, std::span<const ir::Facts> inputs, const Options& options, bool cautious);

/// What a model declares of an input, with every size that is no number open.
ir::Facts declared_input(const ir::Value& input);

/// As a session plans the model when it is opened.
PlannedGraph plan_model(ir::Model model, const Options& options);

/// Throws `Unsupported` if the reference engine cannot run the node.
void require_supported(const ir::Graph& graph, ir::NodeId node);

} // namespace reweave::fusion
