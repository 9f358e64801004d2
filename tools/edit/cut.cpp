#include "graph/names.hpp"
#include "io/libonnx.hpp"
#include "ops/infer.hpp"
#include "support/hash.hpp"
#include "support/text.hpp"
#include "tools/edit/detach.hpp"
#include "tools/edit/edit.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

namespace reweave::editing {
namespace {

using ir::Graph;
using ir::ValueId;
using Index = std::unordered_map<std::string, ValueId>;

bool is_in_body(const ir::Node& node, const std::string& name) {
    for (const ir::Body& body : node.bodies) {
        if (find_value(body.graph, name))
            return true;
        for (const ir::NodeId id : body.graph.order())
            if (is_in_body(body.graph[id], name))
                return true;
    }
    return false;
}

ValueId require_value(const Graph& graph, const Index& index, const std::string& name) {
    if (const auto found = index.find(name); found != index.end())
        return found->second;
    for (const ir::NodeId id : graph.order()) {
        const ir::Node& node = graph[id];
        if (!name.empty() && node.name == name && !node.outputs.empty())
            fail(quote(name), " is a node, not a value; it makes ", quote(graph[node.outputs[0]].name));
        if (is_in_body(node, name))
            fail(quote(name), " is inside the ", describe(graph, id), ", and exists only while that runs");
    }
    fail("the model has no value ", quote(name), "; `reweave view` shows the names");
}

std::vector<ValueId> require_values(const Graph& graph, const Names& names) {
    const Index index = names.empty() ? Index() : values_by_name(graph);
    std::set<std::string_view> seen;
    std::vector<ValueId> values;
    for (const std::string& name : names) {
        if (!seen.insert(name).second)
            fail(quote(name), " is listed twice");
        values.push_back(require_value(graph, index, name));
    }
    return values;
}

void choose_outputs(Graph& graph, const Cut& request) {
    std::map<std::string_view, const Graph::Output*> old;
    for (const Graph::Output& output : graph.outputs())
        old.emplace(output.name, &output);
    std::vector<Graph::Output> chosen = request.outputs.empty() ? graph.outputs() : std::vector<Graph::Output>();
    std::set<std::string> taken;
    for (const Graph::Output& output : chosen)
        taken.insert(output.name);
    for (const Names* names : {&request.outputs, &request.added}) {
        const std::vector<ValueId> values = require_values(graph, *names);
        for (std::size_t i = 0; i < values.size(); ++i) {
            const std::string& name = (*names)[i];
            if (!taken.insert(name).second)
                continue;
            // Only the file can tell what an unknown operator gives.
            const ir::Node* producer = graph.producer(values[i]);
            const bool is_unknown = producer != nullptr && io::is_opaque(*producer);
            chosen.push_back(old.contains(name)
                                 ? *old[name]
                                 : Graph::Output{values[i], name, is_unknown ? graph[values[i]].extra : nullptr});
        }
    }
    graph.set_outputs(std::move(chosen));
}

/// What an input can declare of a value: no contents, and no size that is a formula.
ir::Facts declarable(const ir::Value& value, const std::string& name) {
    const ir::Facts& facts = value.facts;
    if (facts.kind == ir::Facts::Kind::other || facts.dtype == DType::undefined)
        fail("the type of ", quote(name), " is not known, so it cannot be an input");
    std::vector<ir::Dim> dims = facts.shape.dims();
    for (std::size_t axis = 0; axis < dims.size(); ++axis)
        if (!dims[axis].is_known() && !dims[axis].name())
            dims[axis] = ir::Dim::unknown(mix(facts.identity, axis));
    ir::Facts declared = ir::Facts::tensor(facts.dtype, facts.shape.has_rank() ? ir::Shape(dims) : facts.shape);
    declared.kind = facts.kind;
    return declared;
}

/// Appends an input that takes over the uses of `old`, which may be an input itself.
void replace_by_input(Graph& graph, ValueId old, const std::string& name) {
    const bool was_input = graph[old].kind == ir::Value::Kind::input;
    const ValueId input = graph.add_input(name, was_input ? graph[old].facts : declarable(graph[old], name));
    if (was_input) {
        graph[input].extra = graph[old].extra;
        graph[input].fallback = graph[old].fallback;
        graph[input].fallback_extra = graph[old].fallback_extra;
        graph[input].encoding = graph[old].encoding;
    }
    graph.replace_uses(old, input);
    graph[old].name = was_input ? "" : name + "_unused"; // its node may stay for another output
}

} // namespace

void cut(ir::Model& model, const Cut& request) {
    Graph& graph = model.graph;
    choose_outputs(graph, request);
    if (request.inputs.empty() && request.outputs.empty())
        return;
    std::vector<ValueId> old_inputs = graph.inputs();
    std::vector<Start> starts;
    for (const ValueId value : require_values(graph, request.inputs)) {
        replace_by_input(graph, value, request.inputs[starts.size()]);
        starts.push_back({graph.inputs().back(), graph[value].facts.shape});
    }
    if (!starts.empty())
        detach(graph, old_inputs, starts);
    graph.remove_dead();

    Names missing;
    for (const ValueId input : old_inputs) {
        if (!graph[input].is_used()) {
            graph[input].name.clear();
        } else if (!starts.empty() && !graph[input].fallback) {
            missing.push_back(graph[input].name);
        }
    }
    if (!missing.empty())
        fail("the outputs also depend on ", join(missing, ", ", quote), ", which --inputs does not list");
    // Callers that feed by position expect the inputs without a default first.
    for (const ValueId input : old_inputs)
        if (!starts.empty() && graph[input].is_used())
            replace_by_input(graph, input, std::string(graph[input].name));
    std::erase_if(old_inputs, [&](ValueId input) { return graph[input].is_used(); });
    graph.remove_inputs(std::move(old_inputs));
    ops::infer(graph);
}

void rename(Graph& graph, std::span<const Assignment> assignments) {
    if (assignments.empty())
        return;
    const Index values = values_by_name(graph);
    std::map<std::string, std::string> renamed;
    std::set<std::string> targets;
    for (const Assignment& assignment : assignments) {
        const auto [from, to] =
            assignment.sides([&](const std::string& old, const std::string&) { return values.contains(old); });
        require_value(graph, values, from);
        if (to.empty())
            fail("the new name of ", quote(from), " is empty");
        if (!renamed.emplace(from, to).second)
            fail(quote(from), " is renamed twice");
        if (!targets.insert(to).second)
            fail("two values cannot both be named ", quote(to));
    }
    for (const auto& [from, to] : renamed)
        if (!renamed.contains(to) && values.contains(to))
            fail("cannot rename ", quote(from), ": another value is named ", quote(to));

    const auto apply = [&](std::string& name) {
        if (const auto at = renamed.find(name); at != renamed.end())
            name = at->second;
    };
    for (std::uint32_t index = 0; index < graph.value_limit(); ++index)
        apply(graph[ValueId{index}].name);
    std::vector<Graph::Output> outputs = graph.outputs();
    for (Graph::Output& output : outputs)
        apply(output.name);
    graph.set_outputs(std::move(outputs));
}

} // namespace reweave::editing
