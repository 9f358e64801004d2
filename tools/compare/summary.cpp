#include "tools/compare/summary.hpp"

#include "ops/traits.hpp"

#include <algorithm>
#include <map>

namespace reweave::comparing {
namespace {

/// The arithmetic of a body is part of its node's.
void count(const ir::Graph& graph, bool nested, std::map<std::string, Tally>& tallies, Summary& summary) {
    for (std::uint32_t i = 0; i < graph.value_limit(); ++i) {
        const ir::Value& value = graph[ir::ValueId{i}];
        const Tensor& stored = value.kind == ir::Value::Kind::constant ? value.facts.constant : value.fallback;
        if (stored && value.is_used()) {
            summary.parameters += stored.size();
            summary.parameter_bytes += stored.bytes().size();
        }
        summary.is_static &= !value.is_used() || value.facts.shape.is_static();
    }
    for (const ir::NodeId id : graph.order()) {
        Tally& tally = tallies[to_string(graph[id].op)];
        ++tally.nodes;
        const ops::Cost cost = nested ? ops::Cost() : ops::cost(graph, id);
        tally.flops += cost.flops;
        summary.traffic += cost.bytes;
        for (const ir::Body& body : graph[id].bodies)
            count(body.graph, true, tallies, summary);
    }
}

} // namespace

Summary summarize(const ir::Graph& graph) {
    Summary summary;
    std::map<std::string, Tally> tallies;
    count(graph, false, tallies, summary);
    for (const auto& [op, tally] : tallies) {
        summary.operators.push_back({op, tally.nodes, tally.flops});
        summary.nodes += tally.nodes;
        summary.flops += tally.flops;
    }
    std::ranges::stable_sort(summary.operators, std::greater(), &Tally::nodes);
    return summary;
}

} // namespace reweave::comparing
