// The rewrites that are the engine's and not rules: constant folding, merging duplicates, and what
// concerns all the outputs of a node at once.
#pragma once

#include "rewrite/editor.hpp"

#include <reweave/report.hpp>

#include <unordered_map>

namespace reweave::rewriting {

/// The bytes that folding may still add to a model.
struct FoldBudget {
    double total = 0;
    /// For results that outgrow their sources, but are small beside the weights: masks and position tables.
    double tables = 0;
    std::size_t largest_table = 0;
};
FoldBudget fold_budget(const ir::Graph& graph);

class Simplifier {
  public:
    Simplifier(Editor& editor, FoldBudget& budget, Report& report)
        : editor_(editor), graph_(editor.graph()), budget_(budget), report_(report) {}

    void start_sweep();
    /// Whether it changed the graph. Nodes must come in dependency order.
    bool simplify(ir::NodeId node);

    /// Only finishes the constant arithmetic of a replacement, where a part of it alone was too large to store.
    bool finish_folding(ir::NodeId node);
    /// What has taken the place of the last If that was folded.
    [[nodiscard]] std::span<const ir::ValueId> branch_results() const { return branch_results_; }

  private:
    void learn_rank(ir::NodeId node);
    bool read_earlier_shape(ir::NodeId node);
    bool drop_zero_states(ir::NodeId node);
    [[nodiscard]] bool may_fold_through(ir::ValueId value, int depth, std::vector<ir::ValueId>& sources) const;
    std::vector<Tensor> evaluate_through(ir::NodeId node, std::size_t max_bytes);
    bool share_constants(ir::NodeId node);
    bool fold_shapes(ir::NodeId node);
    bool fold_constants(ir::NodeId node);
    bool fold_branch(ir::NodeId node);
    bool merge_duplicate(ir::NodeId node);
    bool merge_equal_elements(ir::NodeId node);
    [[nodiscard]] std::size_t origin(ir::ValueId constant) const;

    Editor& editor_;
    ir::Graph& graph_;
    FoldBudget& budget_;
    Report& report_;
    // What this sweep has seen, by hash.
    std::unordered_multimap<std::uint64_t, ir::NodeId> nodes_;
    std::unordered_multimap<std::uint64_t, ir::ValueId> shape_values_;
    /// The earliest value of each shape that a Shape has read.
    std::unordered_map<std::uint64_t, ir::ValueId> shape_sources_;
    std::unordered_multimap<std::uint64_t, ir::ValueId> constants_;
    std::vector<bool> is_listed_;
    std::vector<ir::ValueId> branch_results_;
    /// For a folded constant that is larger: the size of the stored ones that it came from.
    std::unordered_map<std::uint32_t, std::size_t> origins_;
};

} // namespace reweave::rewriting
