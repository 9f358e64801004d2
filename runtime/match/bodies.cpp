// The bodies of nodes as values. A term can only name a value of the graph that is being rewritten, so both `nodes`
// and `inline` copy the body into it; the engine drops the copies that no result needs.
#include "match/refusal.hpp"
#include "match/replacement.hpp"
#include "ops/infer.hpp"

namespace reweave::matching {
namespace {

using ir::NodeId;
using ir::ValueId;

const ir::Graph& body_of(const Site& site, const Term& term) {
    const auto [node, index] = term.as_graph();
    return site.graph[NodeId{node}].bodies[index].graph;
}

void copy_type(const ir::Facts& from, ir::Facts& to) {
    to.kind = from.kind;
    to.dtype = from.dtype;
    to.shape = from.shape;
}

/// The new nodes are the last of the graph, in the body's order. They have the facts of their originals.
std::vector<ValueId> copy_in(Site& site, const Term& term, std::span<const ValueId> inputs) {
    ir::Graph& graph = site.graph;
    site.work().spend(Work::node * static_cast<std::int64_t>(ir::total_nodes(body_of(site, term)) + 1));
    const ir::Graph body = body_of(site, term); // adding nodes moves the original
    const ir::Node& owner = graph[NodeId{term.as_graph().first}];
    const std::vector<ValueId> captures(owner.captures().begin(), owner.captures().end());
    NodeId copy{graph.node_limit()};
    std::vector<ValueId> results = ir::splice(graph, body, inputs, captures, owner.position);
    for (const NodeId original : body.order()) {
        for (std::size_t slot = 0; slot < body[original].outputs.size(); ++slot)
            copy_type(body[body[original].outputs[slot]].facts, graph[graph[copy].outputs[slot]].facts);
        ++copy.index;
    }
    return results;
}

} // namespace

ir::Op body_input() {
    static const ir::Op op("BodyInput", "reweave");
    return op;
}

Term inline_body(Site& site, const Term& body, const Term::List& inputs) {
    if (const std::size_t count = body_of(site, body).inputs().size(); count != inputs.size())
        fail<Refusal>("the body has ", count, " inputs, but 'inline' gives it ", inputs.size());
    std::vector<ValueId> values;
    for (const Term& input : inputs)
        values.push_back({input.as_value()});
    const ir::Graph::Checkpoint start = site.graph.checkpoint();
    Term::List results;
    for (const ValueId result : copy_in(site, body, values)) {
        if (result.index >= start.values)
            site.graph[result].name.clear(); // so that it may take a root's
        results.push_back(Term::value(result.index));
    }
    try {
        for (NodeId id{static_cast<std::uint32_t>(start.nodes)}; id.index < site.graph.node_limit(); ++id.index)
            ops::infer(site.graph, id);
    } catch (const TypeError& error) {
        fail<Refusal>("the inlined body is ill-typed: ", error.what());
    }
    return Term::list(std::move(results));
}

Term body_nodes(Site& site, const Term& body) {
    ir::Graph& graph = site.graph;
    std::vector<ValueId> inputs = body_of(site, body).inputs();
    for (ValueId& input : inputs) {
        const ValueId stand_in = graph[graph.add_node(body_input(), {})].outputs[0];
        copy_type(body_of(site, body)[input].facts, graph[stand_in].facts);
        input = stand_in;
    }
    NodeId id{graph.node_limit()};
    copy_in(site, body, inputs);
    Term::List items;
    for (; id.index < graph.node_limit(); ++id.index)
        if (!graph[id].outputs.empty())
            items.push_back(Term::value(graph[id].outputs[0].index));
    return Term::list(std::move(items));
}

} // namespace reweave::matching
