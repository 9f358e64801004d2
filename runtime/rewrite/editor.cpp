#include "rewrite/editor.hpp"

#include "graph/unused.hpp"

#include <algorithm>
#include <utility>

namespace reweave::rewriting {

using ir::NodeId;
using ir::ValueId;

namespace {

/// A bounded number of the nodes with ids in [first, last) that `value` is computed from, breadth first.
std::vector<NodeId> nearest(const ir::Graph& graph, ValueId value, std::size_t first, std::size_t last) {
    constexpr std::size_t most = 24;
    std::vector<NodeId> nodes;
    const auto add = [&](ValueId source) {
        const NodeId id = source ? graph[source].producer : NodeId{};
        if (id.index >= first && id.index < last && std::ranges::count(nodes, id) == 0)
            nodes.push_back(id);
    };
    add(value);
    for (std::size_t next = 0; next < nodes.size(); ++next) {
        const std::vector<ValueId>& operands = graph[nodes[next]].operands;
        for (std::size_t i = 0; i < std::min(operands.size(), most) && nodes.size() < most; ++i)
            add(operands[i]);
    }
    return nodes;
}

} // namespace

void Editor::replace(std::span<const ValueId> roots, std::span<const ValueId> results, ir::Graph::Checkpoint start) {
    // All uses are listed before any moves, since one root's result may be another root.
    moves_.clear();
    std::vector<std::pair<std::uint32_t, ValueId>> outputs;
    for (std::size_t i = 0; i < roots.size(); ++i) {
        for (const ir::Use use : graph_[roots[i]].uses)
            if (use.node.index < start.nodes)
                moves_.emplace_back(use, results[i]);
        if (graph_[roots[i]].is_output())
            for (const std::uint32_t place : graph_.output_places(roots[i]))
                outputs.emplace_back(place, results[i]);
        inherit_name(roots[i], results[i], start);
    }
    for (const auto& [use, result] : moves_) {
        graph_.set_operand(use.node, use.operand, result);
        mark_stale(use.node);
    }
    for (const auto& [place, result] : outputs)
        graph_.set_output(place, result);
    std::vector<std::pair<std::vector<NodeId>, ValueId>> bequests;
    for (std::size_t i = 0; i < roots.size() && start.nodes < graph_.node_limit(); ++i)
        if (std::vector<NodeId> nodes = donors(roots[i], start); !nodes.empty())
            bequests.emplace_back(std::move(nodes), results[i]);
    doubtful_.assign(roots.begin(), roots.end());
    for (auto index = static_cast<std::uint32_t>(start.values); index < graph_.value_limit(); ++index)
        doubtful_.push_back({index});
    collect();
    for (const auto& [nodes, result] : bequests)
        inherit_labels(nodes, result, start);
}

void Editor::inherit_name(ValueId root, ValueId result, ir::Graph::Checkpoint start) {
    if (result.index < start.values || !graph_[result].name.empty())
        return;
    graph_[result].name = std::exchange(graph_[root].name, {});
    if (graph_[result].producer && graph_[root].producer)
        graph_[result].extra = graph_[root].extra;
}

std::vector<NodeId> Editor::donors(ValueId root, ir::Graph::Checkpoint start) const {
    // A glance spares a model without names the search. A node that a rule made may have none.
    const ir::Node* old = graph_.producer(root);
    for (int step = 0; old != nullptr && step < 4; ++step, old = graph_.producer(old->input(0)))
        if (!old->name.empty() || old->extra)
            return nearest(graph_, root, 0, start.nodes);
    return {};
}

// Each new node succeeds one of its operator that is gone. What the root's node has left then goes
// to the node that makes the result, and its metadata to all the others.
void Editor::inherit_labels(std::span<const NodeId> donors, ValueId result, ir::Graph::Checkpoint start) {
    const std::vector<NodeId> heirs = nearest(graph_, result, start.nodes, graph_.node_limit());
    std::vector<bool> succeeded(donors.size());
    for (const NodeId heir : heirs) {
        ir::Node& made = graph_[heir];
        for (std::size_t i = 0; i < donors.size() && made.name.empty() && !made.extra; ++i) {
            ir::Node& old = graph_[donors[i]];
            if (old.removed && old.op == made.op && !succeeded[i]) {
                succeeded[i] = true;
                made.name = std::exchange(old.name, {});
                made.extra = old.extra;
            }
        }
    }
    ir::Node& root = graph_[donors[0]];
    if (!root.removed || heirs.empty())
        return;
    if (graph_[heirs[0]].name.empty())
        graph_[heirs[0]].name = std::exchange(root.name, {});
    for (const NodeId heir : heirs)
        if (!graph_[heir].extra)
            graph_[heir].extra = root.extra;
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
