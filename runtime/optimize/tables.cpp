#include "optimize/tables.hpp"

#include "support/text.hpp"

#include <algorithm>

namespace reweave::optimizing {
namespace {

using ir::NodeId;
using ir::ValueId;

bool is_text(std::string_view name) {
    while (!name.empty() && utf8_length(name) > 0)
        name.remove_prefix(utf8_length(name));
    return name.empty();
}

void name_results(ir::Graph& graph, NameSet& taken) {
    for (const ValueId input : graph.inputs())
        taken.insert(graph[input].name);
    for (const NodeId id : graph.order()) {
        for (const ValueId output : graph[id].outputs) {
            std::string& name = graph[output].name;
            if (!graph[output].is_used())
                continue;
            const std::string stem = name.empty() || !is_text(name) ? "value" : name;
            if (stem != name || taken.contains(name))
                name = cat(stem, '_', taken.size());
            while (!taken.insert(name).second) // each try is longer than the last
                name += '_';
        }
        for (ir::Body& body : graph[id].bodies) {
            for (std::size_t i = 0; i < body.graph.captures().size(); ++i)
                body.graph[body.graph.captures()[i]].name = graph[graph[id].captures()[i]].name;
            name_results(body.graph, taken);
        }
    }
}

} // namespace

void for_each_node(const ir::Graph& graph, const std::function<void(const ir::Graph&, NodeId)>& visit) {
    for (const NodeId id : graph.order()) {
        visit(graph, id);
        for (const ir::Body& body : graph[id].bodies)
            for_each_node(body.graph, visit);
    }
}

void change_each_node(ir::Graph& graph, const std::function<void(ir::Graph&, NodeId)>& visit) {
    for (const NodeId id : graph.order()) {
        for (ir::Body& body : graph[id].bodies)
            change_each_node(body.graph, visit);
        if (!graph[id].removed)
            visit(graph, id);
    }
}

void add_results(const ir::Graph& graph, NodeId node, NameSet& names) {
    for (const ValueId output : graph[node].outputs)
        if (!graph[output].name.empty())
            names.insert(graph[output].name);
}

void name_results(ir::Graph& graph) {
    NameSet taken;
    name_results(graph, taken);
}

std::string json_string(std::string_view text) {
    constexpr std::string_view digits = "0123456789abcdef";
    std::string out = "\"";
    while (!text.empty()) {
        const auto byte = static_cast<unsigned char>(text[0]);
        const std::size_t length = utf8_length(text);
        if (length == 0 || byte < 0x20 || byte == '"' || byte == '\\')
            out += cat("\\u00", digits[byte / 16U], digits[byte % 16U]);
        else
            out += text.substr(0, length);
        text.remove_prefix(std::max<std::size_t>(length, 1));
    }
    return out + '"';
}

std::string json_list(const NameSet& names) {
    return cat('[', join(names, ",", json_string), ']');
}

std::string json_set(const NameSet& names) {
    return cat('{', join(names, ",", [](const std::string& name) { return json_string(name) + ":true"; }), '}');
}

} // namespace reweave::optimizing
