#include "graph/names.hpp"

namespace reweave::ir {

ValueId find_value(const Graph& graph, std::string_view name) {
    for (const Graph::Output& output : graph.outputs())
        if (output.name == name)
            return output.value;
    for (std::uint32_t index = 0; index < graph.value_limit() && !name.empty(); ++index) {
        const Value& value = graph[ValueId{index}];
        const bool dropped = value.producer ? graph[value.producer].removed
                                            : value.kind == Value::Kind::constant && !value.facts.constant;
        if (!dropped && value.name == name)
            return {index};
    }
    return {};
}

const std::string& public_name(const Graph& graph, ValueId id) {
    const Value& value = graph[id];
    if (value.is_output() && value.kind != Value::Kind::input && value.kind != Value::Kind::capture)
        for (const Graph::Output& output : graph.outputs())
            if (output.value == id)
                return output.name;
    return value.name;
}

} // namespace reweave::ir
