// Replacing values, while keeping names, dropping dead nodes and noting whose facts may be outdated.
#pragma once

#include "graph/graph.hpp"

namespace reweave::rewriting {

class Editor {
  public:
    explicit Editor(ir::Graph& graph) : graph_(graph) {}

    [[nodiscard]] ir::Graph& graph() const { return graph_; }

    /// Each use of a root by a node from before `start`, and as an output, becomes one of its result.
    /// A result made since `start` takes its root's name, and new nodes the names and metadata of those that go.
    void replace(std::span<const ir::ValueId> roots, std::span<const ir::ValueId> results, ir::Graph::Checkpoint start);
    void set_operand(ir::NodeId node, std::size_t operand, ir::ValueId value);
    void prune_captures(ir::NodeId node);

    void mark_stale(ir::NodeId node);
    void mark_users_stale(ir::ValueId value);
    /// Whether inferring the node again might tell more; clears the mark.
    bool take_stale(ir::NodeId node);

  private:
    void inherit_name(ir::ValueId root, ir::ValueId result, ir::Graph::Checkpoint start);
    /// The nearest nodes from before `start` that a root is computed from, if they may have anything to pass on.
    [[nodiscard]] std::vector<ir::NodeId> donors(ir::ValueId root, ir::Graph::Checkpoint start) const;
    void inherit_labels(std::span<const ir::NodeId> donors, ir::ValueId result, ir::Graph::Checkpoint start);
    /// Drops the values in `doubtful_` that are unused, and all that only they used.
    void collect();

    ir::Graph& graph_;
    std::vector<bool> stale_;
    std::vector<ir::ValueId> doubtful_;
    std::vector<std::pair<ir::Use, ir::ValueId>> moves_;
};

} // namespace reweave::rewriting
