#include "laws/commit.hpp"

#include "io/opset.hpp"
#include "laws/overflow.hpp"
#include "match/refusal.hpp"
#include "match/replacement.hpp"
#include "rewrite/editor.hpp"
#include "rewrite/step.hpp"

#include <algorithm>

namespace reweave::laws {
namespace {

using ir::NodeId;
using ir::ValueId;
using Values = std::vector<ValueId>;

ValueId build_step(matching::Site& site, const Plan::Step& step, const Values& built) {
    if (!step.node)
        return step.constant ? site.graph.add_constant(step.constant) : step.value;
    Values operands;
    for (const std::uint32_t operand : step.operands)
        operands.push_back(built[operand]);
    if (const ir::Node* old = site.graph.producer(step.value)) {
        // The e-graph may have swapped the two operands of a node that is otherwise unchanged.
        const bool is_swap = operands.size() == 2 && operands[0] == old->input(1) && operands[1] == old->input(0);
        if (operands == old->operands || is_swap)
            return step.value;
    }
    // Runtimes look for a bias or a scale on the right.
    const bool may_swap = operands.size() == 2 && (step.node->op.is("Add") || step.node->op.is("Mul"));
    if (may_swap && site.graph[operands[0]].facts.constant)
        std::swap(operands[0], operands[1]);
    const ValueId result = matching::add_node(site, *step.node, std::move(operands))[0];
    if (const Tensor& folded = site.graph[result].facts.constant; folded && !is_finite(folded))
        fail<matching::Refusal>("a constant would overflow");
    return result;
}

/// The values outside `sorted` that `value` is computed from.
Values leaves_of(const ir::Graph& graph, ValueId value, const Nodes& sorted) {
    Values leaves{value};
    for (const NodeId id : matching::cone(graph, {&value, 1}, sorted))
        leaves.insert(leaves.end(), graph[id].operands.begin(), graph[id].operands.end());
    std::erase_if(leaves, [&](ValueId leaf) {
        return !leaf || !graph[leaf].producer || std::binary_search(sorted.begin(), sorted.end(), graph[leaf].producer);
    });
    std::sort(leaves.begin(), leaves.end());
    leaves.erase(std::unique(leaves.begin(), leaves.end()), leaves.end());
    return leaves;
}

/// A leaf may be computed from another root. There is no cycle if no root gains a leaf.
bool may_close_cycle(const ir::Graph& graph, const Values& roots, const Values& results, const Nodes& sorted) {
    for (std::size_t i = 0; roots.size() > 1 && i < roots.size(); ++i) {
        const Values before = leaves_of(graph, roots[i], sorted);
        const Values after = leaves_of(graph, results[i], sorted);
        if (!std::includes(before.begin(), before.end(), after.begin(), after.end()))
            return true;
    }
    return false;
}

std::optional<Nodes> check(const matching::Site& site, const Region& region, const Values& results) {
    const ir::Graph& graph = site.graph;
    for (std::size_t i = 0; i < results.size(); ++i) {
        const ir::Facts& before = graph[region.roots[i]].facts;
        const ir::Facts& after = graph[results[i]].facts;
        if (before.dtype != after.dtype || before.shape != after.shape)
            return std::nullopt;
    }
    Nodes sorted = region.nodes;
    std::sort(sorted.begin(), sorted.end());
    for (auto index = static_cast<std::uint32_t>(site.start.nodes); index < graph.node_limit(); ++index)
        sorted.push_back({index});
    Nodes nodes = matching::cone(graph, results, sorted);
    for (const NodeId id : nodes)
        if (site.is_new(id) && !graph[id].callee && !io::expressible(graph, id, site.setting.opset))
            return std::nullopt;
    const Baseline before = baseline_of(graph, region.nodes);
    const Baseline after = baseline_of(graph, nodes);
    if (!before.is_beaten_by(before.score(after.price, after.nodes)) ||
        may_close_cycle(graph, region.roots, results, sorted))
        return std::nullopt;
    if (site.setting.numerics == Numerics::rounding && overflows_anew(graph, region.roots, results, sorted))
        return std::nullopt;
    return nodes;
}

} // namespace

Baseline baseline_of(const ir::Graph& graph, const Nodes& nodes) {
    Baseline baseline{0, nodes.size()};
    for (const NodeId id : nodes)
        baseline.price += price(graph, id);
    return baseline;
}

std::optional<Nodes> commit(ir::Graph& graph, const matching::Setting& setting, const Region& region, const Plan& plan,
                            const Options& options) {
    matching::Site site{graph, setting, graph.checkpoint(), region.roots};
    Values results;
    std::optional<Nodes> nodes;
    try {
        Values built;
        for (const Plan::Step& step : plan.steps)
            built.push_back(build_step(site, step, built));
        for (const std::uint32_t step : plan.results)
            results.push_back(built[step]);
        nodes = check(site, region, results);
    } catch (const matching::Refusal&) {
        nodes.reset();
    }
    if (!nodes) {
        graph.roll_back(site.start);
        return nodes;
    }
    Values from;
    Values to;
    for (std::size_t i = 0; i < results.size(); ++i) {
        if (results[i] != region.roots[i]) {
            from.push_back(region.roots[i]);
            to.push_back(results[i]);
        }
    }
    if (options.observe)
        options.observe({"laws", graph, region.nodes, from, to, site.start});
    rewriting::Editor(graph).replace(from, to, site.start);
    return nodes;
}

} // namespace reweave::laws
