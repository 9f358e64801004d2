#include "io/names.hpp"

#include "support/text.hpp"

namespace reweave::io {

std::string_view UniqueNames::fresh(const std::string& stem) {
    std::string name = stem;
    std::size_t& counter = counters_[stem];
    while (taken_.contains(name)) // the counter only grows, so each taken name is passed once
        name = cat(stem, '_', ++counter);
    return *taken_.insert(made_.emplace_back(std::move(name))).first;
}

Names::Names(const ir::Graph& graph, bool fixed) {
    names_.reserve(graph.node_count());
    claim_all(graph, fixed);
}

void Names::claim_ends(const ir::Graph& graph, Scope& scope, bool fixed) {
    std::unordered_map<std::string_view, ir::ValueId> owners;
    for (const ir::ValueId input : graph.inputs()) {
        const std::string& name = graph[input].name;
        if (names_.claim(name))
            scope.values[input.index] = name;
        else if (fixed)
            fail("two inputs are named ", quote(name));
        owners.emplace(name, input);
    }
    for (const ir::Graph::Output& output : graph.outputs()) {
        const ir::Value& value = graph[output.value];
        std::string_view& own = scope.values[output.value.index];
        const auto [owner, is_first] = owners.emplace(output.name, output.value);
        std::string_view name = output.name;
        if (!is_first && owner->second == output.value && (fixed || value.kind == ir::Value::Kind::input)) {
            if (!fixed)
                name = of(graph, scope, output.value);
        } else if (!names_.claim(name)) {
            if (fixed)
                fail("the output ", quote(name), " has the name of another input or output");
            name = names_.fresh(name.empty() ? "output" : output.name);
        }
        if (own.empty() && (value.kind == ir::Value::Kind::result || value.kind == ir::Value::Kind::constant))
            own = name;
        scope.outputs.push_back(name);
    }
}

void Names::claim_all(const ir::Graph& graph, bool fixed) {
    Scope& scope = scopes_[&graph];
    scope.values.resize(graph.value_limit());
    claim_ends(graph, scope, fixed);
    for (std::uint32_t i = 0; i < graph.value_limit(); ++i) {
        const ir::Value& value = graph[ir::ValueId{i}];
        const bool is_live = value.kind == ir::Value::Kind::result
                                 ? !graph[value.producer].removed
                                 : value.kind == ir::Value::Kind::constant && value.is_used();
        if (is_live && scope.values[i].empty() && names_.claim(value.name))
            scope.values[i] = value.name;
    }
    for (std::uint32_t i = 0; i < graph.node_limit(); ++i)
        for (const ir::Body& body : graph[ir::NodeId{i}].bodies)
            claim_all(body.graph, false);
}

std::string_view Names::of(const ir::Graph& graph, Scope& scope, ir::ValueId value) {
    std::string_view& name = scope.values[value.index];
    if (name.empty()) {
        const ir::Node* producer = graph.producer(value);
        const char* kind = graph[value].kind == ir::Value::Kind::input ? "input" : "constant";
        const std::string unnamed = producer != nullptr ? producer->op.name() + "_output" : kind;
        name = names_.fresh(graph[value].name.empty() ? unnamed : graph[value].name);
    }
    return name;
}

} // namespace reweave::io
