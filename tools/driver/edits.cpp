#include "tools/driver/edits.hpp"

#include "support/text.hpp"

#include <set>

namespace reweave::driver {
namespace {

using editing::Assignment;
using editing::Link;

/// Takes out of `pending` each that names an output of `first` and an input of `second`.
std::vector<Link> take_links(std::vector<Assignment>& pending, const ir::Graph& first, const ir::Graph& second) {
    std::set<std::string_view> outputs, inputs;
    for (const ir::Graph::Output& output : first.outputs())
        outputs.insert(output.name);
    for (const ir::ValueId input : second.inputs())
        inputs.insert(second[input].name);
    const auto names_both = [&](const std::string& output, const std::string& input) {
        return outputs.contains(output) && inputs.contains(input);
    };
    std::map<std::string, std::string> feeders;
    std::erase_if(pending, [&](const Assignment& link) {
        const auto [output, input] = link.sides(names_both);
        if (!names_both(output, input))
            return false;
        if (feeders.emplace(input, output).first->second != output)
            fail("two outputs cannot both feed ", quote(input));
        return true;
    });
    std::vector<Link> links;
    links.reserve(feeders.size());
    for (const auto& [input, output] : feeders)
        links.push_back({output, input});
    return links;
}

void attach(ir::Model& model, Attachment other, editing::Seam seam, std::vector<Assignment>& pending,
            editing::Names& notes) {
    const std::string verb = seam.first_is_main ? "append" : "prepend";
    const std::string quoted = quote(other.path);
    ir::Model& first = seam.first_is_main ? model : other.model;
    ir::Model& second = seam.first_is_main ? other.model : model;
    seam.links = take_links(pending, first.graph, second.graph);
    editing::Names decisions;
    try {
        model = editing::join_models(std::move(first), std::move(second), seam, decisions);
    } catch (const Error& error) {
        fail("cannot ", verb, ' ', other.path.empty() ? "the model" : quoted, ": ", error.what());
    }
    for (const std::string& decision : decisions)
        notes.push_back(cat(other.path.empty() ? verb : quoted.substr(1, quoted.size() - 2), ": ", decision));
}

std::vector<std::string> unknown_ranks(const ir::Graph& graph) {
    std::vector<std::string> warnings;
    const auto look = [&](const std::string& name, const ir::Facts& facts, bool declared) {
        if (!declared && facts.kind == ir::Facts::Kind::tensor && !facts.shape.has_rank())
            warnings.push_back(
                cat("the rank of ", quote(name), " is not known; runtimes accept that, ONNX's checker does not"));
    };
    for (const ir::ValueId input : graph.inputs())
        if (!graph[input].fallback)
            look(graph[input].name, graph[input].facts, graph[input].extra != nullptr);
    for (const ir::Graph::Output& output : graph.outputs())
        look(output.name, graph[output.value].facts, output.extra != nullptr);
    return warnings;
}

} // namespace

std::string usage_fault(const EditRequest& request) {
    for (const Assignment& rename : request.rename)
        if (!rename.is_whole())
            return "--rename takes OLD=NEW, not " + quote(rename.text());
    for (const Assignment& link : request.connect)
        if (!link.is_whole())
            return "--connect takes OUTPUT=INPUT, not " + quote(link.text());
    if (!request.connect.empty() && !request.prepend && !request.append)
        return "--connect goes with --prepend or --append";
    return {};
}

EditResult edit_model(ir::Model& model, EditRequest request) {
    if (const std::string fault = usage_fault(request); !fault.empty())
        fail(fault);
    const editing::Cut& cut = request.cut;
    const std::size_t own_outputs = cut.outputs.empty() ? model.graph.outputs().size() : cut.outputs.size();
    editing::cut(model, cut);
    editing::Names notes;
    // Appending comes first, so that it never sees the spare outputs of a prepended model.
    if (request.append) {
        const editing::Seam seam{.kept = cut.added, .spare = model.graph.outputs().size() - own_outputs};
        attach(model, std::move(*request.append), seam, request.connect, notes);
    }
    if (request.prepend)
        attach(model, std::move(*request.prepend), {.first_is_main = false}, request.connect, notes);
    if (!request.connect.empty())
        fail("--connect ", quote(request.connect[0].text()),
             " does not name an output of one model and an input of the next");
    editing::rename(model.graph, request.rename);
    return {interface_of(model.graph), std::move(notes), unknown_ranks(model.graph)};
}

} // namespace reweave::driver
