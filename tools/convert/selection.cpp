#include "tools/convert/selection.hpp"

#include "support/text.hpp"

#include <algorithm>

namespace reweave::converting {
namespace {

using ir::NodeId;
using ir::ValueId;
using optimizing::add_results;
using optimizing::for_each_node;

bool has_name(const ir::Graph& graph, NodeId id, const std::string& word) {
    return !word.empty() && (graph[id].name == word || std::ranges::any_of(graph[id].outputs, [&](ValueId output) {
                                 return graph[output].name == word;
                             }));
}

/// The first results at or below those of `start` that are among `survivors`. Nodes in `seen` have given theirs.
void add_heirs(const ir::Graph& graph, NodeId start, const NameSet& survivors, std::set<const ir::Node*>& seen,
               NameSet& heirs) {
    std::vector<NodeId> pending{start};
    while (!pending.empty()) {
        const ir::Node& node = graph[pending.back()];
        pending.pop_back();
        if (!seen.insert(&node).second)
            continue;
        for (const ValueId output : node.outputs) {
            if (survivors.contains(graph[output].name)) {
                heirs.insert(graph[output].name);
                continue;
            }
            for (const ir::Use use : graph[output].uses)
                pending.push_back(use.node);
        }
    }
}

bool is_arithmetic(ir::Op op) {
    return op.is("Add") || op.is("Sub") || op.is("Mul") || op.is("Sum");
}

bool stayed_wide(const ir::Graph& graph, ValueId value, const NameSet& wide) {
    const ir::Node* node = graph.producer(value);
    if (graph[value].facts.dtype != DType::f32)
        return false;
    if (node == nullptr || !node->bodies.empty())
        return wide.contains(graph[value].name) || (graph[value].facts.constant && graph[value].is_output());
    return !node->op.is("Cast") || graph[node->input(0)].facts.dtype != DType::f16;
}

void add_crossings(const ir::Graph& graph, const ir::Node& node, const ir::Graph& body, NameSet& wide) {
    const auto cross = [&](const ir::Graph& from, ValueId source, const ir::Value& target) {
        if (source && stayed_wide(from, source, wide))
            wide.insert(target.name);
    };
    for (std::size_t i = 0; i < node.captures().size(); ++i)
        cross(graph, node.captures()[i], body[body.captures()[i]]);
    // The last inputs and outputs of a body correspond to those of its node.
    const std::vector<ValueId>& inputs = body.inputs();
    const std::vector<ir::Graph::Output>& outputs = body.outputs();
    for (std::size_t back = 1; back <= std::min(inputs.size(), node.inputs().size()); ++back)
        cross(graph, node.input(node.inputs().size() - back), body[inputs[inputs.size() - back]]);
    for (std::size_t back = 1; back <= std::min(outputs.size(), node.outputs.size()); ++back)
        cross(body, outputs[outputs.size() - back].value, graph[node.outputs[node.outputs.size() - back]]);
    // State returns for the next iteration. A Loop's first input is its counter.
    const std::size_t first = node.op.is("Loop") ? 1 : 0;
    for (std::size_t i = 0; i < outputs.size() && first + i < inputs.size(); ++i)
        cross(body, outputs[i].value, body[inputs[first + i]]);
}

} // namespace

NameSet kept_values(const ir::Graph& before, const ir::Graph& after, std::span<const std::string> words) {
    NameSet survivors;
    NameSet kept;
    std::set<const ir::Node*> seen;
    for_each_node(after, [&](const ir::Graph& graph, NodeId id) { add_results(graph, id, survivors); });
    for (const std::string& word : words) {
        bool found = false;
        for_each_node(after, [&](const ir::Graph& graph, NodeId id) {
            if (graph[id].op.name() != word)
                return;
            found = true;
            add_results(graph, id, kept);
        });
        for_each_node(before, [&](const ir::Graph& graph, NodeId id) {
            if (graph[id].op.name() != word && !has_name(graph, id, word))
                return;
            found = true;
            add_heirs(graph, id, survivors, seen, kept);
        });
        if (!found)
            fail("cannot keep ", quote(word), ": the model has no operator, node or result of that name");
    }
    return kept;
}

NameSet accumulators(const ir::Graph& graph) {
    NameSet names;
    for_each_node(graph, [&](const ir::Graph& outer, NodeId id) {
        for (const ir::Body& body : outer[id].bodies)
            for (const ValueId state : body.graph.inputs())
                for (const ir::Use use : body.graph[state].uses)
                    if (is_arithmetic(body.graph[use.node].op))
                        add_results(body.graph, use.node, names);
    });
    return names;
}

void add_wide_crossings(const ir::Graph& halved, NameSet& wide) {
    for_each_node(halved, [&](const ir::Graph& graph, NodeId id) {
        for (const ir::Body& body : graph[id].bodies)
            add_crossings(graph, graph[id], body.graph, wide);
    });
}

} // namespace reweave::converting
