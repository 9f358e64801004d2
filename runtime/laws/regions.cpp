#include "laws/regions.hpp"

#include "laws/egraph.hpp"
#include "ops/externs.hpp"
#include "ops/traits.hpp"
#include "support/hash.hpp"

#include <algorithm>
#include <cmath>

namespace reweave::laws {
namespace {

using ir::NodeId;
using ir::ValueId;

constexpr std::size_t max_chain = 1024;

/// A mask's -10000, an infinity, an epsilon. Arithmetic with one of these is written in just the order
/// that keeps it from swamping, or being lost in, the other operands.
bool is_extreme(const Tensor& tensor, bool is_term) {
    if (!tensor || !is_float(tensor.dtype()))
        return false;
    constexpr std::size_t max_samples = 256;
    double largest = 0;
    for (std::size_t i = 0; i < std::min(tensor.size(), max_samples); ++i) {
        const double size = std::abs(tensor.double_at(i));
        if (!(size < 1e4))
            return true;
        largest = std::max(largest, size);
    }
    return largest > 0 && largest < (is_term ? 2e-3 : 1e-10);
}

bool is_touchable(const ir::Graph& graph, NodeId id, const Library& library) {
    const ir::Node& node = graph[id];
    if (!library.touched.contains(node.op) || node.legacy || node.is_copy || ops::meaning_of(node) != nullptr ||
        !node.bodies.empty() || node.outputs.size() != 1 || !ops::is_pure(graph, id))
        return false;
    const auto is_known = [&](ValueId value) {
        return !value || (graph[value].facts.kind == ir::Facts::Kind::tensor && is_plain(graph[value].facts.dtype));
    };
    const bool is_sum = node.op.is("Add") || node.op.is("Sub");
    const bool is_arithmetic = is_sum || node.op.is("Mul") || node.op.is("Div");
    for (const ValueId operand : node.operands)
        if (!is_known(operand) || (is_arithmetic && operand && is_extreme(graph[operand].facts.constant, is_sum)))
            return false;
    return is_known(node.outputs[0]);
}

class Partitioner {
  public:
    Partitioner(const ir::Graph& graph, const Library& library, std::size_t size, const Nodes& fixed)
        : graph_(graph), library_(library), size_(size), ranks_(graph.node_limit(), none),
          inner_uses_(graph.node_limit()) {
        for (const NodeId id : graph.order()) {
            if (is_touchable(graph, id, library) && !std::binary_search(fixed.begin(), fixed.end(), id)) {
                ranks_[id.index] = static_cast<std::uint32_t>(nodes_.size());
                nodes_.push_back(id);
            }
        }
        taken_.resize(nodes_.size());
    }

    Partition run() {
        Partition result;
        for (Nodes& piece : pieces()) {
            if (piece.size() <= size_) {
                if (!piece.empty())
                    result.regions.push_back(std::move(piece));
                continue;
            }
            result.is_split = true;
            const auto first = static_cast<std::ptrdiff_t>(result.regions.size());
            for (std::size_t i = piece.size(); i-- > 0;)
                if (!taken_[ranks_[piece[i].index]])
                    result.regions.push_back(cone(piece[i], result.is_cut));
            std::reverse(result.regions.begin() + first, result.regions.end());
        }
        return result;
    }

    std::vector<Nodes> narrowings() {
        const auto is_heavy = [&](NodeId id) {
            return ops::traits(graph_[id].op).mapping == ops::Mapping::many_to_many;
        };
        std::vector<Nodes> found;
        for (std::size_t rank = nodes_.size(); rank-- > 0;) {
            const ir::Node& node = graph_[nodes_[rank]];
            if (taken_[rank] || !(node.op.is("Slice") || node.op.is("Gather")) || !graph_[node.operands[0]].producer)
                continue;
            const auto bytes = [&](ValueId value) {
                const ir::Facts* facts = &graph_[value].facts;
                return ops::cost(ir::Op(), {}, {}, {&facts, 1}).bytes;
            };
            if (2 * bytes(node.outputs[0]) > bytes(node.operands[0]))
                continue;
            bool is_cut = false;
            if (Nodes members = cone(nodes_[rank], is_cut); std::ranges::any_of(members, is_heavy))
                found.push_back(std::move(members));
        }
        return found;
    }

  private:
    /// Union-find over ranks.
    [[nodiscard]] std::vector<Nodes> pieces() const {
        std::vector<std::uint32_t> parents(nodes_.size());
        const auto find = [&](std::uint32_t rank) {
            while (parents[rank] != rank)
                rank = parents[rank] = parents[parents[rank]];
            return rank;
        };
        std::vector<std::uint32_t> holders(graph_.value_limit(), none);
        for (std::uint32_t rank = 0; rank < nodes_.size(); ++rank) {
            parents[rank] = holders[graph_[nodes_[rank]].outputs[0].index] = rank;
            for (const ValueId operand : graph_[nodes_[rank]].operands) {
                if (!operand || graph_[operand].facts.constant)
                    continue;
                if (holders[operand.index] == none)
                    holders[operand.index] = rank;
                const std::uint32_t a = find(holders[operand.index]);
                const std::uint32_t b = find(rank);
                parents[std::max(a, b)] = std::min(a, b);
            }
        }
        std::vector<Nodes> found(nodes_.size());
        for (std::uint32_t rank = 0; rank < nodes_.size(); ++rank)
            found[find(rank)].push_back(nodes_[rank]);
        return found;
    }

    /// Breadth first, the chain at `top` before all else. A node joins once all its users have.
    Nodes cone(NodeId top, bool& is_cut) {
        const std::optional<ir::Op> chain = library_.chain_of(graph_[top].op);
        bool in_chain = chain.has_value();
        std::size_t limit = size_;
        Nodes members;
        Nodes counted;
        std::deque<NodeId> ready{top};
        while (!ready.empty() && members.size() < limit) {
            const NodeId id = ready.front();
            ready.pop_front();
            in_chain &= library_.chain_of(graph_[id].op) == chain && members.size() < max_chain;
            members.push_back(id);
            taken_[ranks_[id.index]] = true;
            if (in_chain)
                limit = std::max(limit, 4 * members.size());
            for (const ValueId operand : graph_[id].operands) {
                const NodeId source = operand ? graph_[operand].producer : NodeId{};
                if (!source || ranks_[source.index] == none || graph_[operand].is_output())
                    continue;
                counted.push_back(source);
                if (++inner_uses_[source.index] < graph_[operand].uses.size())
                    continue;
                if (in_chain && library_.chain_of(graph_[source].op) == chain)
                    ready.push_front(source);
                else
                    ready.push_back(source);
            }
        }
        is_cut |= !ready.empty();
        for (const NodeId id : counted)
            inner_uses_[id.index] = 0;
        std::sort(members.begin(), members.end(),
                  [&](NodeId a, NodeId b) { return ranks_[a.index] < ranks_[b.index]; });
        return members;
    }

    const ir::Graph& graph_;
    const Library& library_;
    std::size_t size_;
    /// The touchable nodes in dependency order, and the place of each among them.
    Nodes nodes_;
    std::vector<std::uint32_t> ranks_, inner_uses_;
    std::vector<bool> taken_;
};

std::uint64_t hash_type(const ir::Facts& facts) {
    return mix(facts.shape.hash(), static_cast<std::uint64_t>(facts.dtype));
}

/// A large constant matters by its content only if it may be one number throughout.
std::uint64_t hash_leaf(const ir::Facts& facts) {
    const Tensor& tensor = facts.constant;
    if (!tensor)
        return hash_type(facts);
    const bool by_content = tensor.size() <= small_constant || tensor.double_at(0) == tensor.double_at(1);
    return mix(hash_type(facts), by_content ? ir::sample_hash(tensor) : 1);
}

} // namespace

Partition partition(const ir::Graph& graph, const Library& library, std::size_t size, const Nodes& fixed) {
    return Partitioner(graph, library, size, fixed).run();
}

std::vector<Nodes> narrowings(const ir::Graph& graph, const Library& library, std::size_t size, const Nodes& fixed) {
    return Partitioner(graph, library, size, fixed).narrowings();
}

Region describe_region(const ir::Graph& graph, Nodes nodes) {
    constexpr std::size_t large_bytes = 4096;
    struct Seen {
        std::size_t number, uses;
    };
    std::erase_if(nodes, [&](NodeId id) { return graph[id].removed; });
    Region region{std::move(nodes)};
    std::unordered_map<std::uint32_t, Seen> seen;
    const auto note = [&](std::uint64_t word) { region.hash = mix(region.hash, word); };
    for (const NodeId id : region.nodes) {
        const ir::Node& node = graph[id];
        for (const ValueId operand : node.operands) {
            const auto [at, fresh] = seen.try_emplace(operand.index, Seen{seen.size(), 0});
            ++at->second.uses;
            note(at->second.number);
            if (fresh && operand) {
                region.leaves.push_back(operand);
                region.has_f16 |= graph[operand].facts.dtype == DType::f16;
                note(hash_leaf(graph[operand].facts));
            }
        }
        const ir::Facts& result = graph[node.outputs[0]].facts;
        seen.try_emplace(node.outputs[0].index, Seen{seen.size(), 0});
        region.has_f16 |= result.dtype == DType::f16;
        note(mix(mix(node.op.hash(), node.attributes.hash()), hash_type(result)));
    }
    const auto is_used_outside = [&](ValueId value) {
        return graph[value].is_output() || graph[value].uses.size() > seen[value.index].uses;
    };
    for (const NodeId id : region.nodes) {
        if (const ValueId result = graph[id].outputs[0]; is_used_outside(result)) {
            region.roots.push_back(result);
            note(seen[result.index].number);
        }
    }
    for (const ValueId leaf : region.leaves) {
        const Tensor& tensor = graph[leaf].facts.constant;
        if (tensor && tensor.bytes().size() > large_bytes && is_used_outside(leaf)) {
            region.shared_weights.push_back(leaf);
            note(seen[leaf.index].number);
        }
    }
    return region;
}

} // namespace reweave::laws
