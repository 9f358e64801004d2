// Regions against their definition, on random graphs.
#include "match/regions.hpp"

#include "support/hash.hpp"
#include "tests/seeds.hpp"

#include <catch2/catch_test_macros.hpp>

#include <algorithm>
#include <set>

using namespace reweave;

namespace {

using Edges = std::set<std::pair<std::uint32_t, std::uint32_t>>;

bool has_cycle(Edges edges) {
    while (!edges.empty()) {
        std::set<std::uint32_t> entered;
        for (const auto& edge : edges)
            entered.insert(edge.second);
        if (std::erase_if(edges, [&](const auto& edge) { return !entered.contains(edge.first); }) == 0)
            return true;
    }
    return false;
}

/// With the vertex `from` merged into `into`.
Edges merged(const Edges& edges, std::uint32_t from, std::uint32_t into) {
    Edges out;
    for (auto [a, b] : edges) {
        a = a == from ? into : a;
        b = b == from ? into : b;
        if (a != b)
            out.emplace(a, b);
    }
    return out;
}

} // namespace

TEST_CASE("regions are connected, make no cycle, and cannot be joined") {
    for (const std::uint32_t seed : testing::seeds(300)) {
        INFO("seed " << seed);
        std::uint64_t state = seed;
        const auto below = [&](std::size_t limit) { return (state = mix(state, 1)) % limit; };
        ir::Graph graph;
        std::vector<ir::ValueId> values{graph.add_input("x", {})};
        std::vector<bool> is_member;
        Edges edges;
        for (std::uint32_t node = 0; node < 30; ++node) {
            std::vector<ir::ValueId> inputs(1 + below(3));
            for (ir::ValueId& input : inputs) {
                input = values[values.size() - 1 - below(std::min<std::size_t>(values.size(), 2 + seed % 20))];
                if (graph[input].producer)
                    edges.emplace(graph[input].producer.index, node);
            }
            const ir::NodeId added = graph.add_node(ir::Op("Sum"), inputs);
            values.push_back(graph[added].outputs[0]);
            graph.add_output(values.back(), "y" + std::to_string(node));
            is_member.push_back(below(3) != 0);
        }

        const matching::Regions regions = matching::partition(graph, is_member);
        for (std::uint32_t node = 0; node < is_member.size(); ++node)
            CHECK(is_member[node] == (regions.of[node] != matching::Regions::none));
        for (const std::vector<ir::NodeId>& nodes : regions.all) {
            const std::uint32_t first = nodes[0].index;
            for (std::size_t left = nodes.size() - 1; left > 0; --left) {
                const auto next = std::ranges::find_if(nodes, [&](ir::NodeId node) {
                    return edges.contains({first, node.index}) || edges.contains({node.index, first});
                });
                REQUIRE(next != nodes.end());
                edges = merged(edges, next->index, first);
            }
        }
        CHECK(!has_cycle(edges));
        for (const auto& [from, to] : edges)
            CHECK((!is_member[from] || !is_member[to] || has_cycle(merged(edges, from, to))));
    }
}
