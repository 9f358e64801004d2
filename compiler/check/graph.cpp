// Kosaraju's algorithm: the last vertex that a search of the reversed graph finishes lies in a
// component from which no edge leads out.
#include "compiler/check/graph.hpp"

#include <utility>

namespace reweave::compiler {
namespace {

std::vector<std::uint32_t> finishing_order(const Edges& edges) {
    std::vector<std::uint32_t> order;
    std::vector<bool> seen(edges.size());
    std::vector<std::pair<std::uint32_t, std::size_t>> stack;
    const auto enter = [&](std::uint32_t vertex) {
        if (!seen[vertex])
            stack.emplace_back(vertex, 0);
        seen[vertex] = true;
    };
    for (std::uint32_t start = 0; start < edges.size(); ++start)
        for (enter(start); !stack.empty();) {
            const std::uint32_t vertex = stack.back().first;
            if (const std::size_t next = stack.back().second++; next < edges[vertex].size()) {
                enter(edges[vertex][next]);
            } else {
                order.push_back(vertex);
                stack.pop_back();
            }
        }
    return order;
}

} // namespace

std::vector<std::uint32_t> components(const Edges& edges) {
    Edges reversed(edges.size());
    for (std::uint32_t from = 0; from < edges.size(); ++from)
        for (const std::uint32_t to : edges[from])
            reversed[to].push_back(from);
    constexpr std::uint32_t none = 0xFFFFFFFF;
    std::vector<std::uint32_t> component(edges.size(), none), order = finishing_order(reversed);
    for (std::uint32_t number = 0; !order.empty(); ++number, order.pop_back())
        for (std::vector<std::uint32_t> stack{order.back()}; !stack.empty();) {
            const std::uint32_t vertex = stack.back();
            stack.pop_back();
            if (component[vertex] != none)
                continue;
            component[vertex] = number;
            stack.insert(stack.end(), edges[vertex].begin(), edges[vertex].end());
        }
    return component;
}

} // namespace reweave::compiler
