#include "match/regions.hpp"

#include <algorithm>
#include <array>
#include <numeric>
#include <queue>

namespace reweave::matching {
namespace {

/// A node's place in the graph's order. A group is known by one of its nodes.
using Vertex = std::uint32_t;

/// Steps that any one search may take, and those that all share beyond that, for each edge and at least.
constexpr std::int64_t own_steps = 64, shared_steps_per_edge = 32, least_shared_steps = 1 << 22;

/// The graph of groups, which stays free of cycles while they merge.
class Contraction {
  public:
    Contraction(const ir::Graph& graph, std::span<const ir::NodeId> order)
        : groups_(order.size()), parent_(order.size()) {
        std::iota(parent_.begin(), parent_.end(), 0);
        std::vector<Vertex> vertex(graph.node_limit());
        for (Vertex to = 0; to < order.size(); ++to) {
            vertex[order[to].index] = to;
            const std::size_t first = edges.size();
            for (const ir::ValueId operand : graph[order[to]].operands)
                if (operand && graph[operand].producer)
                    edges.emplace_back(vertex[graph[operand].producer.index], to);
            std::sort(edges.begin() + static_cast<std::ptrdiff_t>(first), edges.end(), std::greater());
        }
        for (const auto& [from, to] : edges) {
            groups_[from].next[forward].push_back(to);
            groups_[to].next[backward].push_back(from);
        }
        shared_steps_ = least_shared_steps + shared_steps_per_edge * std::ssize(edges);
    }

    Vertex find(Vertex vertex) {
        while (parent_[vertex] != vertex)
            vertex = parent_[vertex] = parent_[parent_[vertex]];
        return vertex;
    }

    /// Moves the shorter lists, so each entry moves O(log E) times.
    Vertex merge(Vertex a, Vertex b) {
        for (const Direction direction : {forward, backward}) {
            std::vector<Vertex>&kept = groups_[a].next[direction], &given = groups_[b].next[direction];
            if (kept.size() < given.size())
                kept.swap(given);
            kept.insert(kept.end(), given.begin(), given.end());
            given = {};
        }
        return parent_[b] = a;
    }

    /// Numbers the groups so that no edge leads to a lower rank, as near to the graph's order as may be.
    void rank() {
        std::vector<std::uint32_t> waiting(groups_.size());
        for (const auto& [from, to] : edges)
            waiting[find(to)] += find(from) != find(to) ? 1 : 0;
        std::priority_queue<Vertex, std::vector<Vertex>, std::greater<>> ready;
        for (Vertex vertex = 0; vertex < groups_.size(); ++vertex)
            if (find(vertex) == vertex && waiting[vertex] == 0)
                ready.push(vertex);
        for (std::uint32_t next = 0; !ready.empty(); ++next) {
            const Vertex group = ready.top();
            ready.pop();
            groups_[group].rank = next;
            for (const Vertex reader : groups_[group].next[forward])
                if (find(reader) != group && --waiting[find(reader)] == 0)
                    ready.push(find(reader));
        }
    }

    /// `to` reads `from`. Merges them unless a longer path joins them too, or the search runs out.
    bool try_merge(Vertex from, Vertex to) {
        ++search_;
        std::array walks{Walk{forward, from, to, {{from, 0}}, {}}, Walk{backward, to, from, {{to, 0}}, {}}};
        for (std::int64_t steps = 0; steps < own_steps || shared_steps_-- > 0; ++steps) {
            Walk& walk = walks.at(steps % 2);
            if (!walk.stack.empty()) {
                if (meets_goal(walk))
                    return false;
                continue;
            }
            // All that lies between the two ranks on this side moves level with the other end.
            const std::uint32_t rank = groups_[walk.goal].rank;
            for (const Vertex group : walk.reached)
                groups_[group].rank = rank;
            groups_[merge(from, to)].rank = rank;
            return true;
        }
        return false;
    }

    /// From a node to a reader; by reader, and then nearest first.
    std::vector<std::pair<Vertex, Vertex>> edges;

  private:
    enum Direction : std::uint8_t { forward, backward };
    struct Group {
        std::array<std::vector<Vertex>, 2> next;
        /// The last search that came here in each direction.
        std::array<std::uint32_t, 2> seen{};
        std::uint32_t rank = 0;
    };
    /// Depth first, one edge at a time.
    struct Walk {
        Direction direction;
        Vertex start, goal;
        std::vector<std::pair<Vertex, std::size_t>> stack;
        std::vector<Vertex> reached;
    };

    bool meets_goal(Walk& walk) {
        auto& [group, index] = walk.stack.back();
        std::vector<Vertex>& next = groups_[group].next[walk.direction];
        while (index < next.size() && find(next[index]) == group) { // an edge inside the group goes for good
            next[index] = next.back();
            next.pop_back();
        }
        if (index == next.size()) {
            walk.stack.pop_back();
            return false;
        }
        const Vertex neighbour = find(next[index++]);
        if (neighbour == walk.goal)
            return group != walk.start;
        Group& other = groups_[neighbour];
        if (other.seen[1 - walk.direction] == search_)
            return true;
        const std::uint32_t bound = groups_[walk.goal].rank;
        if (other.seen[walk.direction] != search_ &&
            (walk.direction == forward ? other.rank <= bound : other.rank >= bound)) {
            other.seen[walk.direction] = search_;
            walk.reached.push_back(neighbour);
            walk.stack.emplace_back(neighbour, 0);
        }
        return false;
    }

    std::vector<Group> groups_;
    std::vector<Vertex> parent_;
    std::int64_t shared_steps_ = 0;
    std::uint32_t search_ = 0;
};

} // namespace

Regions partition(const ir::Graph& graph, const std::vector<bool>& is_member) {
    const std::vector<ir::NodeId> order = graph.order();
    const auto is_in = [&](Vertex vertex) { return is_member[order[vertex].index]; };
    Contraction groups(graph, order);
    std::vector<std::uint32_t> level(order.size());
    for (const auto& [from, to] : groups.edges)
        level[to] = std::max(level[to], level[from] + (is_in(from) && !is_in(to) ? 1 : 0));
    std::vector<std::pair<Vertex, Vertex>> open;
    for (const auto& [from, to] : groups.edges) {
        if (!is_in(from) || !is_in(to) || groups.find(from) == groups.find(to))
            continue;
        if (level[from] == level[to])
            groups.merge(groups.find(from), groups.find(to));
        else
            open.emplace_back(from, to);
    }
    groups.rank();
    // A path that keeps two regions apart may vanish into one of them. Few rounds see that happen.
    constexpr int most_rounds = 16;
    bool merged = true;
    for (int round = 0; merged && round < most_rounds; ++round) {
        merged = false;
        for (const auto& [from, to] : open)
            merged |= groups.find(from) != groups.find(to) && groups.try_merge(groups.find(from), groups.find(to));
    }

    std::vector<std::vector<ir::NodeId>> members(order.size());
    for (Vertex vertex = 0; vertex < order.size(); ++vertex)
        if (is_in(vertex))
            members[groups.find(vertex)].push_back(order[vertex]);
    Regions regions{{}, std::vector<std::uint32_t>(graph.node_limit(), Regions::none)};
    for (Vertex vertex = 0; vertex < order.size(); ++vertex) {
        std::vector<ir::NodeId>& nodes = members[groups.find(vertex)];
        if (nodes.empty() || nodes.back() != order[vertex])
            continue;
        for (const ir::NodeId node : nodes)
            regions.of[node.index] = static_cast<std::uint32_t>(regions.all.size());
        regions.all.push_back(std::move(nodes));
    }
    return regions;
}

} // namespace reweave::matching
