#include "graph/names.hpp"
#include "ops/infer.hpp"
#include "support/hash.hpp"
#include "support/text.hpp"
#include "tools/edit/edit.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <set>
#include <utility>

namespace reweave::editing {
namespace {

using ir::Graph;
using ir::ValueId;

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

ValueId require_value(const Graph& graph, const std::string& name) {
    if (const ValueId value = find_value(graph, name))
        return value;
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
    std::vector<ValueId> values;
    values.reserve(names.size());
    for (const std::string& name : names) {
        if (std::ranges::count(names, name) > 1)
            fail(quote(name), " is listed twice");
        values.push_back(require_value(graph, name));
    }
    return values;
}

std::vector<Graph::Output>::const_iterator find_output(const std::vector<Graph::Output>& outputs,
                                                       const std::string& name) {
    return std::ranges::find(outputs, name, &Graph::Output::name);
}

void choose_outputs(Graph& graph, const Cut& request) {
    const std::vector<Graph::Output>& old = graph.outputs();
    std::vector<Graph::Output> chosen = request.outputs.empty() ? old : std::vector<Graph::Output>();
    for (const Names* names : {&request.outputs, &request.added}) {
        const std::vector<ValueId> values = require_values(graph, *names);
        for (std::size_t i = 0; i < values.size(); ++i) {
            const std::string& name = (*names)[i];
            const auto declared = find_output(old, name);
            if (find_output(chosen, name) == chosen.end())
                chosen.push_back(declared != old.end() ? *declared : Graph::Output{values[i], name, nullptr});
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
    }
    graph.replace_uses(old, input);
    graph[old].name = was_input ? "" : name + "_unused"; // its node may stay for another output
}

/// A new input, and the shape of the value that it replaces.
struct Start {
    ValueId input;
    ir::Shape shape;
};

/// A list of one element that holds `dim`; no value if it is neither a number nor a size of a start.
ValueId measure(Graph& graph, const ir::Dim& dim, std::span<const Start> starts) {
    const auto list = [&](std::int64_t number) { return graph.add_constant(Tensor::list(std::array{number})); };
    if (dim.is_known())
        return list(dim.value());
    for (const auto& [input, shape] : starts) {
        if (const auto at = std::ranges::find(shape.dims(), dim); at != shape.dims().end()) {
            const ValueId sizes = ops::emit(graph, ir::Op("Shape"), {input});
            return ops::emit(graph, ir::Op("Gather"), {sizes, list(at - shape.dims().begin())});
        }
    }
    return {};
}

/// Whether the `Shape` node's result could be replaced by one that reads only the starts.
bool measure_again(Graph& graph, ValueId result, std::span<const Start> starts) {
    std::vector<ValueId> parts;
    for (const ir::Dim& dim : ops::symbolic_elements(graph[result].facts).value_or(std::vector<ir::Dim>()))
        parts.push_back(measure(graph, dim, starts));
    if (parts.empty() || std::ranges::count(parts, ValueId{}) > 0)
        return false;
    const ValueId sizes =
        parts.size() == 1 ? parts[0] : ops::emit(graph, ir::Op("Concat"), parts, {{"axis", std::int64_t{0}}});
    graph[sizes].name = std::exchange(graph[result].name, "");
    graph.replace_uses(result, sizes);
    return true;
}

/// Exporters read the batch size, or an element type, from a value far above. That is no reason to
/// keep an input, if the starts can tell the same.
void detach(Graph& graph, std::span<const ValueId> old_inputs, std::span<const Start> starts) {
    std::set<ValueId> lost; // what the starts do not suffice for
    for (const ValueId input : old_inputs)
        if (!graph[input].fallback)
            lost.insert(input);
    const auto is_lost = [&](ValueId value) { return lost.contains(value); };
    for (const ir::NodeId id : graph.order()) {
        const ValueId like = graph[id].op.is("CastLike") ? graph[id].input(1) : ValueId{};
        if (is_lost(like) && is_plain(graph[like].facts.dtype))
            graph.set_operand(id, 1, graph.add_constant(Tensor::scalar(graph[like].facts.dtype, 0)));
        if (std::ranges::none_of(graph[id].operands, is_lost))
            continue;
        if (!graph[id].op.is("Shape") || !measure_again(graph, graph[id].outputs[0], starts))
            lost.insert(graph[id].outputs.begin(), graph[id].outputs.end());
    }
}

} // namespace

void cut(ir::Model& model, const Cut& request) {
    Graph& graph = model.graph;
    choose_outputs(graph, request);
    if (request.inputs.empty() && request.outputs.empty())
        return;
    const std::vector<ValueId> old_inputs = graph.inputs();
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
            graph.remove_input(input);
            graph[input].name.clear();
        } else if (!starts.empty() && !graph[input].fallback) {
            missing.push_back(graph[input].name);
        }
    }
    if (!missing.empty())
        fail("the outputs also depend on ", join(missing, ", ", quote), ", which --inputs does not list");
    // Callers that feed by position expect the inputs without a default first.
    for (const ValueId input : old_inputs) {
        if (!starts.empty() && graph[input].is_used()) {
            replace_by_input(graph, input, std::string(graph[input].name));
            graph.remove_input(input);
        }
    }
    ops::infer(graph);
}

void rename(Graph& graph, const Names& assignments) {
    std::map<std::string, std::string> renamed;
    std::set<std::string> targets;
    for (const std::string& text : assignments) {
        // A name may hold "=" itself: the first split that names a value wins.
        std::size_t equals = text.find('=');
        while (!find_value(graph, text.substr(0, equals)) && text.find('=', equals + 1) != std::string::npos)
            equals = text.find('=', equals + 1);
        const std::string from = text.substr(0, equals), to = text.substr(equals + 1);
        require_value(graph, from);
        if (to.empty())
            fail("the new name of ", quote(from), " is empty");
        if (!renamed.emplace(from, to).second)
            fail(quote(from), " is renamed twice");
        if (!targets.insert(to).second)
            fail("two values cannot both be named ", quote(to));
    }
    for (const auto& [from, to] : renamed)
        if (!renamed.contains(to) && find_value(graph, to))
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
