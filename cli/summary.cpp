#include "summary.hpp"

#include "console.hpp"
#include "ops/traits.hpp"
#include "support/text.hpp"

#include <algorithm>
#include <array>
#include <map>

namespace reweave::cli {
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

std::string amount_text(double amount) {
    constexpr std::array units{" k", " M", " G", " T"};
    std::string unit;
    for (std::size_t i = 0; i < units.size() && amount >= 1000; ++i) {
        amount /= 1000;
        unit = units[i];
    }
    return fixed_text(amount, unit.empty() ? 0 : 2) + unit;
}

std::string plain(std::string_view text) {
    const std::string quoted = quote(text);
    return quoted.substr(1, quoted.size() - 2);
}

void print_changes(const Summary& before, const Summary& after) {
    std::map<std::string, std::pair<std::size_t, std::size_t>> counts;
    for (const Tally& tally : before.operators)
        counts[tally.op].first = tally.nodes;
    for (const Tally& tally : after.operators)
        counts[tally.op].second = tally.nodes;
    std::vector<std::vector<std::string>> rows{{"", "before", "after"}};
    for (const auto& [op, count] : counts)
        if (count.first != count.second)
            rows.push_back({plain(op), cat(count.first), cat(count.second)});
    const std::string assumed = before.is_static ? "" : " (open sizes as 32)";
    rows.push_back({"all nodes", cat(before.nodes), cat(after.nodes)});
    rows.push_back({"weights", size_text(static_cast<double>(before.parameter_bytes)),
                    size_text(static_cast<double>(after.parameter_bytes))});
    rows.push_back({"FLOP" + assumed, amount_text(before.flops), amount_text(after.flops)});
    rows.push_back({"bytes moved" + assumed, size_text(before.traffic), size_text(after.traffic)});
    print_table(rows, "lrr");
}

} // namespace reweave::cli
