#include "tools/shapes/request.hpp"

#include "support/text.hpp"

#include <utility>

namespace reweave::shapes {
namespace {

void freeze_defaults(ir::Model& model) {
    ir::Graph& graph = model.graph;
    std::vector<ir::ValueId> frozen = graph.inputs();
    std::erase_if(frozen, [&](ir::ValueId input) { return !graph[input].fallback; });
    for (const ir::ValueId input : frozen) {
        const ir::ValueId constant =
            graph.add_constant(std::exchange(graph[input].fallback, {}), std::exchange(graph[input].name, {}));
        graph[constant].extra = graph[input].fallback_extra;
        graph[constant].encoding = graph[input].encoding;
        graph.replace_uses(input, constant);
    }
    graph.remove_inputs(std::move(frozen));
    io::infer_again(model);
}

/// A named dimension is fixed wherever it appears, as was asked; a shape says nothing of another input.
HiddenNames fix_apart(ir::Model& model, const io::Sizes& sizes) {
    io::fix_sizes(model, {.dims = sizes.dims});
    std::set<std::string> names = shared_names(model.graph);
    std::set<std::string_view> shaped;
    for (const auto& [input, shape] : sizes.shapes)
        shaped.insert(input);
    for (const ir::ValueId input : model.graph.inputs()) // an output may be declared with the same name
        for (const ir::Dim& dim : model.graph[input].facts.shape.dims())
            if (dim.name() && shaped.contains(model.graph[input].name))
                names.insert(*dim.name());
    HiddenNames hidden = hide_names(model, names);
    io::fix_sizes(model, {.shapes = sizes.shapes});
    return hidden;
}

void fix_together(ir::Model& model, const io::Sizes& sizes) {
    if (sizes.shapes.empty() || shared_names(model.graph).empty())
        return io::fix_sizes(model, sizes);
    ir::Model spare = model;
    try {
        io::fix_sizes(model, sizes);
    } catch (const InternalError&) {
        throw;
    } catch (const Error& error) {
        fix_apart(spare, sizes); // if this throws too, the names were not at fault
        fail(error.what(), "; with --distinct-dims, sizes that share a name may differ");
    }
}

} // namespace

HiddenNames apply(ir::Model& model, const Request& request) {
    HiddenNames hidden;
    if (request.distinct_dims)
        hidden = fix_apart(model, request.sizes);
    else
        fix_together(model, request.sizes);
    if (request.freeze_defaults)
        freeze_defaults(model);
    return hidden;
}

} // namespace reweave::shapes
