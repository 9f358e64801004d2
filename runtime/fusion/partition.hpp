// Splitting a graph where its shapes start to depend on its data.
#pragma once

#include "fusion/plan.hpp"
#include "graph/model.hpp"

namespace reweave::fusion {

/// A part of a graph as a graph of its own, and the values of the whole that it reads and makes.
struct Part {
    ir::Graph graph;
    std::vector<ir::ValueId> inputs, outputs;
};

/// The three run in this order.
struct Partition {
    /// Static shapes throughout: it is planned now.
    Part head;
    /// Control flow, sequences and results of unknown shape, with what lies between them. These
    /// nodes of the whole graph run one at a time.
    std::vector<ir::NodeId> middle;
    /// Planned when the shapes of its inputs are known.
    Part tail;
};

Partition partition(const ir::Graph& graph);

/// The body of a node as a graph whose inputs are the body's own, then its captures.
ir::Graph close_body(const ir::Graph& body);

/// What `plan` and `view` show. The groups' nodes are those of `graph`.
struct PlannedModel {
    ir::Graph graph;
    Plan plan;
    /// The operators that are left until the data is known.
    std::vector<std::string> deferred;
};

/// Simplifies and plans a model as a session would. A dimension that is not fixed counts as 1.
PlannedModel plan_model(ir::Model model, const Options& options);

} // namespace reweave::fusion
