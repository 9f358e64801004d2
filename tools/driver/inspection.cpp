#include "tools/driver/inspection.hpp"

#include <reweave/error.hpp>

#include <set>

namespace reweave::driver {
namespace {

/// Arithmetic is usually quoted for one sample, so a named first dimension of an input counts as 1.
void count_one_sample(const ir::Model& model, Info& info) {
    io::Sizes batches;
    std::set<std::string> seen;
    for (const ir::ValueId input : model.graph.inputs()) {
        const ir::Shape& shape = model.graph[input].facts.shape;
        const std::optional<std::string> name = shape.rank() > 1 ? shape[0].name() : std::nullopt;
        if (name && seen.insert(*name).second)
            batches.dims.emplace_back(*name, 1);
    }
    std::optional<ir::Model> single;
    try {
        if (!batches.dims.empty())
            io::fix_sizes(single.emplace(model), batches);
    } catch (const Error&) { // so it was not a batch
        single.reset();
        batches.dims.clear();
    }
    info.summary = comparing::summarize(single ? single->graph : model.graph);
    for (const auto& [name, size] : batches.dims)
        info.assumed.push_back(name + "=1");
}

} // namespace

Interface interface_of(const ir::Graph& graph) {
    Interface interface;
    for (const ir::ValueId input : graph.inputs())
        interface.inputs.push_back({graph[input].name, graph[input].facts, bool(graph[input].fallback)});
    for (const ir::Graph::Output& output : graph.outputs())
        interface.outputs.push_back({output.name, graph[output.value].facts});
    return interface;
}

std::string dim_text(const ir::Dim& dim) {
    const std::string text = to_string(dim);
    return dim.name() || text.find('?') == std::string::npos ? text : "?";
}

Info describe_model(ir::Model model, const io::Sizes& sizes) {
    io::fix_sizes(model, sizes);
    Info info{model.ir_version, model.opsets, interface_of(model.graph), model.functions.size(), model.external_data};
    for (ir::Opset& opset : info.opsets)
        if (opset.domain.empty())
            opset.domain = "ai.onnx";
    count_one_sample(model, info);
    return info;
}

converting::Audit audit_model(ir::Model model, const io::Sizes& sizes) {
    io::fix_sizes(model, sizes);
    return converting::audit(model.graph);
}

} // namespace reweave::driver
