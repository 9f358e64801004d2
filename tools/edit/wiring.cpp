#include "tools/edit/wiring.hpp"

#include "optimize/opset.hpp"
#include "support/text.hpp"
#include "tools/edit/versions.hpp"

#include <algorithm>
#include <map>
#include <set>

namespace reweave::editing {
namespace {

using ir::Graph;

void raise(ir::Model& model, std::string_view which, const ir::Opset& target, Names& notes) {
    const ir::Opset own{target.domain, model.opset(target.domain)};
    if (own.version >= target.version)
        return;
    if (own.version != 0) {
        for (std::string& warning : optimizing::move_to_opset(model, target.version))
            notes.push_back(std::move(warning));
        notes.push_back(cat(which, " moved from opset ", own.version, " to ", target.version));
    }
    model.set_opset(target.domain, target.version);
}

using FunctionPointer = std::shared_ptr<const ir::Function>;

void redirect_calls(Graph& graph, const std::map<FunctionPointer, std::shared_ptr<ir::Function>>& copies) {
    for (const ir::NodeId id : graph.order()) {
        ir::Node& node = graph[id];
        if (const auto copy = copies.find(node.callee); copy != copies.end()) {
            node.callee = copy->second;
            node.op = copy->second->op;
        }
        for (ir::Body& body : node.bodies)
            redirect_calls(body.graph, copies);
    }
}

/// What the graph calls, by a function or otherwise.
void collect_operators(const Graph& graph, std::set<std::string>& names) {
    for (const ir::NodeId id : graph.order()) {
        names.insert(to_string(graph[id].op));
        for (const ir::Body& body : graph[id].bodies)
            collect_operators(body.graph, names);
    }
}

std::set<std::string> operator_names(const ir::Model& model) {
    std::set<std::string> names;
    collect_operators(model.graph, names);
    for (const FunctionPointer& function : model.functions) {
        names.insert(to_string(function->op));
        collect_operators(function->body, names);
    }
    return names;
}

} // namespace

void separate_functions(ir::Model& model, const ir::Model& other) {
    const std::set<std::string> reserved = operator_names(other);
    std::set<std::string> taken = operator_names(model);
    taken.insert(reserved.begin(), reserved.end());
    std::map<FunctionPointer, std::shared_ptr<ir::Function>> copies; // functions are immutable
    for (FunctionPointer& function : model.functions) {
        const auto copy = copies[function] = std::make_shared<ir::Function>(*function);
        if (reserved.contains(to_string(copy->op)))
            for (int number = 1; !taken.insert(to_string(copy->op)).second; ++number)
                copy->op = ir::Op(cat(function->op.name(), '_', number), function->op.domain());
        function = copy;
    }
    redirect_calls(model.graph, copies);
    for (const auto& [original, copy] : copies)
        redirect_calls(copy->body, copies);
}

void align_opsets(ir::Model& main, ir::Model& added, Names& notes) {
    for (const ir::Opset& opset : added.opsets)
        if (!opset.domain.empty() && main.opset(opset.domain) != 0)
            align_domain(main, added, opset.domain);
    for (const ir::Opset& opset : added.opsets)
        raise(main, "the main model", opset, notes);
    for (const ir::Opset& opset : main.opsets)
        raise(added, "the added model", opset, notes);
}

InputIndex required_inputs(const Graph& graph) {
    InputIndex inputs;
    for (const ir::ValueId input : graph.inputs())
        if (!graph[input].fallback)
            inputs.emplace(graph[input].name, input);
    return inputs;
}

bool may_agree(const ir::Facts& a, const ir::Facts& b) {
    if (a.kind != b.kind && a.kind != ir::Facts::Kind::other && b.kind != ir::Facts::Kind::other)
        return false;
    if (a.dtype != b.dtype && a.dtype != DType::undefined && b.dtype != DType::undefined)
        return false;
    if (!a.shape.has_rank() || !b.shape.has_rank())
        return true;
    return std::ranges::equal(a.shape.dims(), b.shape.dims(), [](const ir::Dim& x, const ir::Dim& y) {
        return !x.is_known() || !y.is_known() || x == y;
    });
}

std::vector<std::optional<std::size_t>> wire(const Graph& first, const Graph& second, const Seam& seam) {
    const std::vector<Graph::Output>& outputs = first.outputs();
    const auto name_of = [&](std::size_t input) { return second[second.inputs()[input]].name; };
    std::vector<std::optional<std::size_t>> feeders(second.inputs().size());
    std::map<std::string_view, std::size_t> places;
    for (std::size_t i = 0; i < outputs.size(); ++i)
        places.emplace(outputs[i].name, i);
    std::map<std::string_view, std::string> links;
    for (const Link& link : seam.links)
        links.emplace(link.input, link.output);
    std::vector<std::size_t> required;
    for (std::size_t i = 0; i < feeders.size(); ++i) {
        const auto link = links.find(name_of(i));
        const bool has_default = static_cast<bool>(second[second.inputs()[i]].fallback);
        if (link == links.end() && has_default)
            continue;
        const std::string wanted = link != links.end() ? link->second : name_of(i);
        if (const auto at = places.find(wanted); at != places.end())
            feeders[i] = at->second;
        required.push_back(i);
    }
    if (std::ranges::any_of(feeders, [](const auto& feeder) { return feeder.has_value(); }))
        return feeders;

    // By position. If there are too many inputs for that, some may be shared, or of types that nothing offers.
    const std::size_t offered = outputs.size() - seam.spare;
    const auto fits = [&](std::size_t input) {
        return std::ranges::any_of(std::span(outputs).first(offered), [&](const Graph::Output& output) {
            return may_agree(first[output.value].facts, second[second.inputs()[input]].facts);
        });
    };
    std::vector<std::size_t> open = required;
    if (open.size() > offered)
        std::erase_if(open, [&](std::size_t input) { return !fits(input); });
    if (const InputIndex shared = required_inputs(first); open.size() > offered)
        std::erase_if(open, [&](std::size_t input) { return shared.contains(name_of(input)); });
    if (open.size() != offered || offered == 0)
        fail("cannot tell which of the outputs (",
             join(outputs, ", ", [](const Graph::Output& output) { return quote(output.name); }),
             ") feeds which of the inputs (", join(required, ", ", [&](std::size_t i) { return quote(name_of(i)); }),
             "); say so with --connect OUTPUT=INPUT");
    for (std::size_t output = 0; output < offered; ++output)
        feeders[open[output]] = output;
    return feeders;
}

} // namespace reweave::editing
