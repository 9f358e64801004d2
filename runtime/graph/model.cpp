#include "graph/model.hpp"

#include <algorithm>

namespace reweave::ir {
namespace {

// Bodies nest no deeper than the protobuf reader allows, which bounds the recursion here.
void fill_references(Graph& graph, const Attributes& call, const Attributes& defaults) {
    for (const NodeId id : graph.order()) {
        Node& node = graph[id];
        Attributes filled;
        for (const auto& [name, value] : node.attributes) {
            const Attribute* given = &value;
            if (const auto* reference = std::get_if<AttributeReference>(&value))
                given = call.has(reference->name) ? call.find(reference->name) : defaults.find(reference->name);
            if (given != nullptr)
                filled.set(name, *given);
        }
        node.attributes = std::move(filled);
        for (Body& body : node.bodies)
            fill_references(body.graph, call, defaults);
    }
}

} // namespace

std::int64_t Model::opset(std::string_view domain) const {
    const auto at = std::ranges::find(opsets, domain, &Opset::domain);
    return at == opsets.end() ? 0 : at->version;
}

void Model::set_opset(std::string_view domain, std::int64_t version) {
    const auto at = std::ranges::find(opsets, domain, &Opset::domain);
    if (at == opsets.end())
        opsets.push_back({std::string(domain), version});
    else
        at->version = version;
}

std::size_t total_nodes(const Graph& graph) {
    std::size_t count = graph.node_count();
    for (std::uint32_t i = 0; i < graph.node_limit(); ++i)
        for (const Body& body : graph[NodeId{i}].bodies)
            count += total_nodes(body.graph);
    return count;
}

Graph instantiate(const Function& function, const Attributes& call) {
    Graph body = function.body;
    fill_references(body, call, function.defaults);
    return body;
}

std::vector<ValueId> splice(Graph& graph, const Graph& body, std::span<const ValueId> inputs,
                            std::span<const ValueId> captures, std::optional<std::uint32_t> position) {
    std::vector<ValueId> copies(body.value_limit());
    for (std::size_t i = 0; i < std::min(inputs.size(), body.inputs().size()); ++i)
        copies[body.inputs()[i].index] = inputs[i];
    for (std::size_t i = 0; i < std::min(captures.size(), body.captures().size()); ++i)
        copies[body.captures()[i].index] = captures[i];
    const auto copy_of = [&](ValueId value) {
        if (value && !copies[value.index] && body[value].kind == Value::Kind::constant)
            copies[value.index] = graph.add_constant(body[value].facts.constant, body[value].name);
        return value ? copies[value.index] : value;
    };
    for (const NodeId id : body.order()) {
        std::vector<ValueId> operands(body[id].operands.size());
        std::ranges::transform(body[id].operands, operands.begin(), copy_of);
        const NodeId copy = graph.add_copy(body[id], std::move(operands), position);
        for (std::size_t slot = 0; slot < body[id].outputs.size(); ++slot) {
            const ValueId output = body[id].outputs[slot];
            copies[output.index] = graph[copy].outputs[slot];
            graph[copies[output.index]].name = body[output].name;
        }
    }
    std::vector<ValueId> outputs(body.outputs().size());
    std::ranges::transform(body.outputs(), outputs.begin(), copy_of, &Graph::Output::value);
    return outputs;
}

} // namespace reweave::ir
