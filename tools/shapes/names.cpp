#include "tools/shapes/names.hpp"

#include "io/libonnx.hpp"
#include "io/sizes.hpp"
#include "support/hash.hpp"

namespace reweave::shapes {
namespace {

/// Recursion follows the nesting of bodies, which loading bounds.
template <class Graph, class Visit> void for_each_opaque_result(Graph& graph, const Visit& visit) {
    for (std::uint32_t index = 0; index < graph.node_limit(); ++index) {
        auto& node = graph[ir::NodeId{index}];
        if (node.removed)
            continue;
        if (io::is_opaque(node))
            for (const ir::ValueId output : node.outputs)
                visit(graph[output].facts);
        for (auto& body : node.bodies)
            for_each_opaque_result(body.graph, visit);
    }
}

/// The facts that come from the file. All others are inferred from these.
template <class Graph, class Visit> void for_each_declared(Graph& graph, const Visit& visit) {
    for (const ir::ValueId input : graph.inputs())
        visit(graph[input].facts);
    for_each_opaque_result(graph, visit);
}

} // namespace

std::set<std::string> shared_names(const ir::Graph& graph) {
    std::set<std::string> seen, shared;
    const auto count = [&](std::string_view name) -> std::optional<ir::Dim> {
        if (!seen.emplace(name).second)
            shared.emplace(name);
        return std::nullopt;
    };
    for_each_declared(graph, [&](const ir::Facts& facts) {
        for (const ir::Dim& dim : facts.shape.dims())
            substitute(dim, count);
    });
    return shared;
}

HiddenNames hide_names(ir::Model& model, const std::set<std::string>& names) {
    HiddenNames hidden;
    if (names.empty())
        return hidden;
    std::uint64_t key = hash_text("hidden names");
    const auto stand_in = [&](std::string_view name) {
        key = mix(key, 1);
        return names.contains(std::string(name)) ? std::optional(ir::Dim::unknown(key)) : std::nullopt;
    };
    for_each_declared(model.graph, [&](ir::Facts& facts) {
        if (!facts.shape.has_rank())
            return;
        std::vector<ir::Dim> dims;
        for (const ir::Dim& dim : facts.shape.dims())
            if (dims.emplace_back(substitute(dim, stand_in)) != dim)
                hidden.emplace(dims.back().hash(), dim);
        facts.shape = std::move(dims);
    });
    io::infer_again(model);
    return hidden;
}

void restore_names(ir::Graph& graph, const HiddenNames& hidden) {
    for (const ir::ValueId input : graph.inputs()) {
        ir::Shape& shape = graph[input].facts.shape;
        if (!shape.has_rank())
            continue;
        std::vector<ir::Dim> dims = shape.dims();
        for (ir::Dim& dim : dims)
            if (const auto declared = hidden.find(dim.hash()); declared != hidden.end())
                dim = declared->second;
        shape = std::move(dims);
    }
}

} // namespace reweave::shapes
