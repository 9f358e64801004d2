#include "rewrite/editor.hpp"

#include "graph/unused.hpp"

#include <algorithm>
#include <utility>

namespace reweave::rewriting {

using ir::NodeId;
using ir::ValueId;

void Editor::replace(std::span<const ValueId> roots, std::span<const ValueId> results, ir::Graph::Checkpoint start) {
    // All uses are listed before any moves, since one root's result may be another root.
    moves_.clear();
    bool has_output = false;
    for (std::size_t i = 0; i < roots.size(); ++i) {
        for (const ir::Use use : graph_[roots[i]].uses)
            if (use.node.index < start.nodes)
                moves_.emplace_back(use, results[i]);
        has_output |= graph_[roots[i]].is_output();
        inherit_name(roots[i], results[i], start);
    }
    for (const auto& [use, result] : moves_) {
        graph_.set_operand(use.node, use.operand, result);
        mark_stale(use.node);
    }
    if (has_output) {
        std::vector<ir::Graph::Output> outputs = graph_.outputs();
        for (ir::Graph::Output& output : outputs)
            if (const auto at = std::ranges::find(roots, output.value); at != roots.end())
                output.value = results[static_cast<std::size_t>(at - roots.begin())];
        graph_.set_outputs(std::move(outputs));
    }
    doubtful_.assign(roots.begin(), roots.end());
    for (auto index = static_cast<std::uint32_t>(start.values); index < graph_.value_limit(); ++index)
        doubtful_.push_back({index});
    collect();
}

void Editor::inherit_name(ValueId root, ValueId result, ir::Graph::Checkpoint start) {
    if (result.index < start.values || !graph_[result].name.empty())
        return;
    graph_[result].name = std::exchange(graph_[root].name, {});
    if (!graph_[result].producer || !graph_[root].producer)
        return;
    ir::Node& made = graph_[graph_[result].producer];
    ir::Node& old = graph_[graph_[root].producer];
    if (made.name.empty())
        made.name = std::exchange(old.name, {});
    if (made.op == old.op && !made.callee)
        made.extra = old.extra;
}

void Editor::set_operand(NodeId node, std::size_t operand, ValueId value) {
    doubtful_.assign(1, graph_[node].operands[operand]);
    graph_.set_operand(node, operand, value);
    collect();
}

void Editor::prune_captures(NodeId node) {
    doubtful_.assign(graph_[node].captures().begin(), graph_[node].captures().end());
    graph_.prune_captures(node);
    collect();
}

void Editor::collect() {
    ir::remove_unused(graph_, doubtful_);
}

void Editor::mark_stale(NodeId node) {
    if (stale_.size() <= node.index)
        stale_.resize(graph_.node_limit() + stale_.size());
    stale_[node.index] = true;
}

void Editor::mark_users_stale(ValueId value) {
    for (const ir::Use use : graph_[value].uses)
        mark_stale(use.node);
}

bool Editor::take_stale(NodeId node) {
    const bool stale = node.index < stale_.size() && stale_[node.index];
    if (stale)
        stale_[node.index] = false;
    return stale;
}

} // namespace reweave::rewriting
