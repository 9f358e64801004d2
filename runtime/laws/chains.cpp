#include "laws/chains.hpp"

#include <algorithm>
#include <tuple>

namespace reweave::laws {
namespace {

/// The operator of the chains that the node may be part of.
std::optional<ir::Op> chain_of(const EGraph& egraph, ir::NodeId id) {
    const ir::Node& node = egraph.graph()[id];
    return node.operands.size() == 2 && node.attributes.empty() ? egraph.library().chain_of(node.op) : std::nullopt;
}

/// Whether the value does nothing but carry a chain on to another of the `sorted` nodes.
bool is_inner(const EGraph& egraph, ir::ValueId value, std::span<const ir::NodeId> sorted) {
    const ir::Graph& graph = egraph.graph();
    const auto is_member = [&](ir::NodeId id) { return std::binary_search(sorted.begin(), sorted.end(), id); };
    if (!is_member(graph[value].producer) || graph[value].is_output())
        return false;
    const std::optional<ir::Op> chain = chain_of(egraph, graph[value].producer);
    std::size_t count = 0;
    for (const ir::Use use : graph[value].uses) {
        if (use.node.index >= egraph.start().nodes)
            continue;
        if (++count > 1 || !is_member(use.node) || chain_of(egraph, use.node) != chain ||
            (use.operand == 1 && graph[use.node].op != chain))
            return false;
    }
    return chain.has_value();
}

/// The operands of the tree at `top`, if they make a long chain. Each inner node has one use, so this is linear.
Classes long_chain(EGraph& egraph, ir::NodeId top, std::span<const ir::NodeId> sorted) {
    std::vector<std::pair<ir::ValueId, const Inverse*>> leaves;
    std::vector<ir::NodeId> pending{top};
    while (!pending.empty()) {
        const ir::Node& node = egraph.graph()[pending.back()];
        pending.pop_back();
        for (std::size_t i = 0; i < 2; ++i) {
            if (is_inner(egraph, node.operands[i], sorted))
                pending.push_back(egraph.graph()[node.operands[i]].producer);
            else
                leaves.emplace_back(node.operands[i], i == 1 ? egraph.library().inverse(node.op) : nullptr);
        }
    }
    Classes operands;
    for (std::size_t i = leaves.size(); leaves.size() > short_chain && i-- > 0;) {
        const auto [value, inverse] = leaves[i];
        const ClassId leaf = egraph.add_leaf(value);
        operands.push_back(inverse != nullptr ? egraph.add(egraph.head_of(inverse->unary, 1), {leaf}) : leaf);
    }
    return operands;
}

class Grouper {
  public:
    Grouper(EGraph& egraph, std::span<const ENodeId> known, const Budget& budget)
        : egraph_(egraph), known_(known), every_way_(budget.thorough ? 4 : 3),
          limit_(egraph.node_count() + budget.nodes) {}

    // The recursion is on ever shorter chains, none longer than `short_chain`.
    void group(ENodeId id) {
        ENode& chain = egraph_.node(id);
        if (chain.grouped || chain.children.size() <= 2 || !egraph_.is_chain(chain))
            return;
        chain.grouped = true;
        egraph_.merge(chain.owner, smallest_first(chain.head, chain.children));
        if (chain.children.size() > short_chain || egraph_.node_count() > limit_)
            return;
        if (chain.children.size() <= every_way_)
            return split_every_way(chain);
        split_square(chain);
        for (const ENodeId other : known_) {
            const Classes& theirs = egraph_.node(other).children;
            Classes common;
            if (egraph_.node(other).head == chain.head)
                std::set_intersection(chain.children.begin(), chain.children.end(), theirs.begin(), theirs.end(),
                                      std::back_inserter(common));
            if (common.size() > 1 && common.size() < chain.children.size())
                split(chain, common);
        }
    }

  private:
    /// Operands of one shape are combined before they meet a larger one, and constants before all others.
    ClassId smallest_first(HeadId head, Classes operands) {
        const auto key = [&](ClassId id) {
            return std::tuple(!egraph_[id].is_constant(), egraph_.bytes(id), egraph_[id].type, id);
        };
        std::sort(operands.begin(), operands.end(), [&](ClassId a, ClassId b) { return key(a) < key(b); });
        ClassId total = none;
        for (std::size_t i = 0; i < operands.size();) {
            const ClassId first = operands[i];
            ClassId run = first;
            for (++i; i < operands.size() && egraph_[operands[i]].type == egraph_[first].type &&
                      egraph_[operands[i]].is_constant() == egraph_[first].is_constant();
                 ++i)
                run = egraph_.add(head, {run, operands[i]});
            total = total == none ? run : egraph_.add(head, {total, run});
            if (total == none)
                return none;
        }
        return total;
    }

    ClassId grouped(HeadId head, const Classes& operands) {
        if (operands.size() == 1)
            return operands[0];
        const ClassId id = egraph_.add(head, operands);
        if (const ENodeId chain = id == none ? none : egraph_.lookup(head, operands); chain != none)
            group(chain);
        return id;
    }

    void split(const ENode& chain, const Classes& part) {
        const ClassId left = grouped(chain.head, part);
        const ClassId right = grouped(chain.head, without(chain.children, part));
        egraph_.merge(chain.owner, egraph_.add(chain.head, {left, right}));
    }

    void split_every_way(const ENode& chain) {
        for (unsigned mask = 1; mask < 1U << (chain.children.size() - 1); ++mask) {
            Classes part;
            for (std::size_t i = 0; i < chain.children.size(); ++i)
                if ((mask >> i & 1U) != 0)
                    part.push_back(chain.children[i]);
            split(chain, part);
        }
    }

    /// a a b b c is (a b) (a b) c.
    void split_square(const ENode& chain) {
        Classes half;
        Classes pairs;
        for (std::size_t i = 0; i + 1 < chain.children.size(); ++i) {
            if (chain.children[i] != chain.children[i + 1])
                continue;
            half.push_back(chain.children[i]);
            pairs.insert(pairs.end(), 2, chain.children[i++]);
        }
        if (half.size() > 1)
            split(chain, pairs.size() == chain.children.size() ? half : pairs);
    }

    EGraph& egraph_;
    std::span<const ENodeId> known_;
    std::size_t every_way_, limit_;
};

} // namespace

std::vector<ENodeId> add_region(EGraph& egraph, std::span<const ir::NodeId> nodes) {
    std::vector<ir::NodeId> sorted(nodes.begin(), nodes.end());
    std::sort(sorted.begin(), sorted.end());
    std::vector<ENodeId> chains;
    for (const ir::NodeId id : nodes) {
        ENode& node = egraph.node(egraph.add_original(id));
        const std::optional<ir::Op> op = chain_of(egraph, id);
        if (!op)
            continue;
        const bool inner = is_inner(egraph, egraph.graph()[id].outputs[0], sorted);
        Classes operands = inner ? Classes() : long_chain(egraph, id, sorted);
        if (operands.empty() && egraph.is_chain(node))
            operands = node.children;
        const ClassId flat = operands.empty() ? none : egraph.add_flat(egraph.head_of(*op, 2), std::move(operands));
        if (flat == none)
            continue;
        const ENodeId chain = egraph[flat].seed;
        if (egraph.find(flat) != egraph.find(node.owner) && egraph.merge(node.owner, flat))
            node.inert = true;
        if (egraph.node(chain).children.size() <= short_chain)
            chains.push_back(chain);
    }
    egraph.rebuild();
    return chains;
}

void group_chains(EGraph& egraph, std::span<const ClassId> roots, std::span<const ENodeId> known,
                  const Budget& budget) {
    constexpr std::size_t max_known = 64;
    Grouper grouper(egraph, known.first(std::min(known.size(), max_known)), budget);
    for (const ClassId id : egraph.reachable(roots, false))
        for (const ENodeId member : std::vector(egraph[id].nodes))
            if (!egraph.node(member).inert)
                grouper.group(member);
    egraph.rebuild();
}

} // namespace reweave::laws
