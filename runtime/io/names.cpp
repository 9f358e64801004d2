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
    Scope& scope = scopes_[&graph];
    scope.values.resize(graph.value_limit());
    claim_ends(graph, scope, fixed);
    claim_inside(graph, scope);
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

void Names::keep_ends(const ir::Graph& graph, Scope& scope) {
    std::unordered_set<std::string_view> visible; // a name may hide only an outer value that is not read
    for (const ir::ValueId capture : graph.captures())
        if (graph[capture].is_used())
            visible.insert(scope.values[capture.index]);
    const auto keep = [&](const std::string& name) -> std::string_view {
        if (name.empty() || !visible.insert(name).second)
            return names_.fresh(name.empty() ? "value" : name);
        names_.claim(name);
        return name;
    };
    for (const ir::ValueId input : graph.inputs())
        scope.values[input.index] = keep(graph[input].name);
    for (const ir::Graph::Output& output : graph.outputs()) {
        std::string_view& own = scope.values[output.value.index];
        const bool is_outer = graph[output.value].kind == ir::Value::Kind::capture;
        scope.outputs.push_back(!is_outer && !own.empty() && own == output.name ? own : keep(output.name));
        if (own.empty() && !is_outer)
            own = scope.outputs.back();
    }
}

void Names::claim_inside(const ir::Graph& graph, Scope& scope) {
    for (std::uint32_t i = 0; i < graph.value_limit(); ++i) {
        const ir::Value& value = graph[ir::ValueId{i}];
        const bool is_live = value.kind == ir::Value::Kind::result
                                 ? !graph[value.producer].removed
                                 : value.kind == ir::Value::Kind::constant && value.is_used();
        if (is_live && scope.values[i].empty() && names_.claim(value.name))
            scope.values[i] = value.name;
    }
    for (std::uint32_t i = 0; i < graph.node_limit(); ++i) {
        const ir::Node& node = graph[ir::NodeId{i}];
        for (const ir::Body& body : node.bodies) {
            Scope& inner = scopes_[&body.graph];
            inner.values.resize(body.graph.value_limit());
            for (std::size_t at = 0; at < node.capture_count; ++at)
                if (const ir::ValueId outer = node.captures()[at])
                    inner.values[body.graph.captures()[at].index] = scope.values[outer.index];
            if (node.op.domain().empty())
                claim_ends(body.graph, inner, false);
            else
                keep_ends(body.graph, inner);
            claim_inside(body.graph, inner);
        }
    }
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
