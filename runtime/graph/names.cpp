#include "graph/names.hpp"

namespace reweave::ir {
namespace {

bool is_live(const Graph& graph, const Value& value) {
    return value.producer ? !graph[value.producer].removed
                          : value.kind != Value::Kind::constant || value.facts.constant;
}

} // namespace

ValueId find_value(const Graph& graph, std::string_view name) {
    for (const Graph::Output& output : graph.outputs())
        if (output.name == name)
            return output.value;
    for (ValueId id{0}; id.index < graph.value_limit() && !name.empty(); ++id.index)
        if (graph[id].name == name && is_live(graph, graph[id]))
            return id;
    return {};
}

std::unordered_map<std::string, ValueId> values_by_name(const Graph& graph) {
    std::unordered_map<std::string, ValueId> values;
    for (const Graph::Output& output : graph.outputs())
        values.emplace(output.name, output.value);
    for (ValueId id{0}; id.index < graph.value_limit(); ++id.index)
        if (!graph[id].name.empty() && is_live(graph, graph[id]))
            values.emplace(graph[id].name, id);
    return values;
}

const std::string& public_name(const Graph& graph, ValueId id) {
    const Value& value = graph[id];
    if (value.is_output() && value.kind != Value::Kind::input && value.kind != Value::Kind::capture)
        return graph.outputs()[graph.output_places(id)[0]].name;
    return value.name;
}

} // namespace reweave::ir
