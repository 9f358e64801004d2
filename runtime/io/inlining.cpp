// Neither functions nor bodies nest deeply, which bounds the recursion here.
#include "io/inlining.hpp"

#include "ops/infer.hpp"
#include "support/hash.hpp"
#include "support/text.hpp"

#include <algorithm>

namespace reweave::io {
namespace {

using ir::Graph;
using ir::NodeId;
using ir::ValueId;

/// Stands for a passed graph while the other attributes are filled in. No file can name it.
ir::AttributeReference marker(const ir::Body& passed) {
    return {'\0' + passed.attribute, ir::AttributeKind::graph};
}

const ir::Body* passed_for(const ir::Node& call, const ir::Attribute& attribute) {
    const auto* reference = std::get_if<ir::AttributeReference>(&attribute);
    for (const ir::Body& passed : call.bodies)
        if (reference != nullptr && *reference == marker(passed))
            return &passed;
    return nullptr;
}

bool awaits_graph(const ir::Node& node, const ir::Node& call) {
    for (const ir::Body& body : node.bodies)
        for (const NodeId inner : body.graph.order())
            if (awaits_graph(body.graph[inner], call))
                return true;
    return std::ranges::any_of(node.attributes, [&](const auto& entry) { return passed_for(call, entry.value); });
}

std::vector<ValueId> add_captures(Graph& graph, std::size_t count) {
    std::vector<ValueId> captures(count);
    std::ranges::generate(captures, [&] { return graph.add_capture({}, {}); });
    return captures;
}

/// A copy of `body` for a node that has `others` captures before those that it reads.
Graph rehoused(const Graph& body, std::size_t others, std::uint64_t seed) {
    Graph copy(seed);
    copy.name = body.name;
    add_captures(copy, others);
    const std::vector<ValueId> captures = add_captures(copy, body.captures().size());
    for (const ValueId input : body.inputs())
        copy[copy.add_input(body[input].name, body[input].facts)].extra = body[input].extra;
    const std::vector<ValueId> outputs = ir::splice(copy, body, copy.inputs(), captures);
    for (std::size_t i = 0; i < outputs.size(); ++i)
        copy.add_output(outputs[i], body.outputs()[i].name, body.outputs()[i].extra);
    return copy;
}

class Inliner {
  public:
    std::vector<ValueId> replace(Graph& graph, NodeId id) {
        const ir::Node call = graph[id];
        ir::Attributes attributes = call.attributes;
        for (const ir::Body& passed : call.bodies)
            attributes.set(passed.attribute, marker(passed));
        Graph body = ir::instantiate(*call.callee, attributes);
        if (body.outputs().size() < call.outputs.size())
            fail<TypeError>("the function has only ", body.outputs().size(), " outputs");
        for (ValueId value{0}; value.index < body.value_limit(); ++value.index)
            if (!body[value].name.empty()) // so that the caller's values keep their names
                body[value].name = cat(call.op.name(), '/', body[value].name);
        pass_graphs(body, call, add_captures(body, call.capture_count));

        const std::uint32_t first = graph.value_limit();
        std::vector<ValueId> results = ir::splice(graph, body, call.inputs(), call.captures(), call.position);
        results.resize(call.outputs.size());
        for (std::size_t slot = 0; slot < results.size(); ++slot) {
            if (!results[slot])
                fail<TypeError>("the function returns an input that is left out");
            if (results[slot].index >= first && !graph[call.outputs[slot]].name.empty())
                graph[results[slot]].name = graph[call.outputs[slot]].name;
            graph.replace_uses(call.outputs[slot], results[slot]);
        }
        graph.remove(id);
        return results;
    }

  private:
    /// A function may pass its graph on inside another, and so square its size with each call.
    static constexpr std::size_t copy_limit = 1'000'000;

    /// `outer` are the values of `graph` that stand for the call's captures.
    void pass_graphs(Graph& graph, const ir::Node& call, const std::vector<ValueId>& outer) {
        for (const NodeId id : graph.order()) {
            if (!awaits_graph(graph[id], call))
                continue;
            ir::Node& node = graph[id];
            const std::size_t own = node.capture_count;
            for (const ValueId value : outer)
                graph.capture(id, value);
            for (ir::Body& body : node.bodies)
                pass_graphs(body.graph, call, add_captures(body.graph, outer.size()));
            for (const auto& [name, value] : ir::Attributes(node.attributes)) {
                const ir::Body* passed = passed_for(call, value);
                if (passed == nullptr)
                    continue;
                copied_ += ir::total_nodes(passed->graph) + 1;
                if (copied_ > copy_limit)
                    fail("the graphs that are passed to functions expand to more than ", copy_limit, " nodes");
                node.attributes.erase(name);
                node.bodies.push_back({name, rehoused(passed->graph, own, mix(graph.identity({id.index}), copied_))});
            }
            if (node.callee)
                replace(graph, id);
        }
    }

    std::size_t copied_ = 0;
};

} // namespace

std::vector<ValueId> inline_call(Graph& graph, NodeId call) {
    return Inliner().replace(graph, call);
}

Graph called_body(const Graph& graph, const ir::Node& call) {
    Graph body(call.outputs.empty() ? 0 : graph.identity(call.outputs[0]));
    std::vector<ValueId> arguments;
    for (const ValueId input : call.inputs())
        arguments.push_back(input ? body.add_input({}, graph[input].facts) : input);
    ir::splice(body, ir::instantiate(*call.callee, call.attributes), arguments);
    ops::infer(body);
    return body;
}

} // namespace reweave::io
