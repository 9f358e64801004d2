#include "io/sizes.hpp"

#include "io/io.hpp"
#include "io/libonnx.hpp"
#include "ops/infer.hpp"
#include "support/hash.hpp"
#include "support/text.hpp"

#include <algorithm>
#include <map>
#include <set>

namespace reweave::io {
namespace {

using Bound = NamedSizes;

void bind(Bound& sizes, const std::string& name, std::int64_t size) {
    if (const std::int64_t first = sizes.emplace(name, size).first->second; first != size)
        fail("the dimension ", quote(name), " cannot be both ", first, " and ", size);
}

std::set<std::string> dimension_names(const ir::Graph& graph) {
    std::set<std::string> names;
    for (const ir::ValueId input : graph.inputs())
        for (const ir::Dim& dim : graph[input].facts.shape.dims())
            if (const auto name = dim.name())
                names.insert(*name);
    return names;
}

void fix_dim(const std::set<std::string>& names, const std::string& given, std::int64_t size, Bound& sizes) {
    if (size < 0)
        fail("the dimension ", quote(given), " cannot be ", size);
    if (!names.contains(given))
        fail("no input has a dimension ", quote(given), "; ",
             names.empty() ? "none is named, so use --shape" : "the named ones are " + join(names, ", ", quote));
    bind(sizes, given, size);
}

void fix_shape(ir::Graph& graph, const std::string& given, const ir::Ints& shape, Bound& sizes) {
    const auto name_of = [&](ir::ValueId input) { return graph[input].name; };
    const auto input = std::ranges::find(graph.inputs(), given, name_of);
    if (input == graph.inputs().end())
        fail("the model has no input ", quote(given), "; its inputs are ",
             join(graph.inputs(), ", ", [&](ir::ValueId id) { return quote(name_of(id)); }));
    ir::Facts& facts = graph[*input].facts;
    const ir::Shape& declared = facts.shape;
    bool fits = facts.kind == ir::Facts::Kind::tensor && (!declared.has_rank() || declared.rank() == shape.size());
    std::vector<ir::Dim> dims;
    ir::Ints fixed;
    for (std::size_t axis = 0; fits && axis < shape.size(); ++axis) {
        const ir::Dim old = declared.has_rank() ? declared[axis] : ir::Dim::unknown(mix(facts.identity, axis));
        dims.push_back(shape[axis] == open_size ? old : shape[axis]);
        if (shape[axis] == open_size)
            continue;
        fits = shape[axis] >= 0 && (!old.is_known() || old == shape[axis]);
        fixed.push_back(shape[axis]);
        if (const auto name = old.name())
            bind(sizes, *name, shape[axis]);
    }
    if (!fits)
        fail("the input ", quote(given), " is ", facts, ", so it cannot have the shape ", list_text(shape));
    element_count(fixed); // refuses an overflow
    facts.shape = std::move(dims);
}

void substitute(ir::Facts& facts, const Bound& sizes) {
    if (!facts.shape.has_rank())
        return;
    std::vector<ir::Dim> dims = facts.shape.dims();
    for (ir::Dim& dim : dims)
        dim = substitute(dim, [&](std::string_view name) {
            const auto at = sizes.find(name);
            return at != sizes.end() ? std::optional<ir::Dim>(at->second) : std::nullopt;
        });
    facts.shape = std::move(dims);
}

void infer_with(ir::Model& model, const Bound& sizes) {
    ir::Graph& graph = model.graph;
    for (const ir::NodeId id : graph.order()) {
        if (is_opaque(graph[id])) {
            for (const ir::ValueId output : graph[id].outputs)
                substitute(graph[output].facts, sizes);
            infer_opaque(graph, id, model.opset(graph[id].op.domain()));
        }
        try {
            ops::infer(graph, id);
        } catch (const TypeError& error) {
            fail("the model does not work at these sizes: ", describe(graph, id), ": ", error.what());
        }
    }
}

} // namespace

void fix_sizes(ir::Model& model, const Sizes& given) {
    if (given.shapes.empty() && given.dims.empty())
        return;
    Bound sizes;
    const std::set<std::string> names = dimension_names(model.graph);
    for (const auto& [name, size] : given.dims)
        fix_dim(names, name, size, sizes);
    for (const auto& [name, shape] : given.shapes)
        fix_shape(model.graph, name, shape, sizes);
    for (const ir::ValueId id : model.graph.inputs()) {
        ir::Value& input = model.graph[id];
        substitute(input.facts, sizes);
        if (input.fallback && input.facts.shape.is_static() && input.facts.shape.sizes() != input.fallback.shape())
            fail("the input ", quote(input.name), " cannot be ", input.facts, ": its stored default has the shape ",
                 list_text(input.fallback.shape()));
    }
    infer_with(model, sizes);
    declare_sizes(model.graph, sizes);
}

void adopt_shapes(ir::Model& model, std::span<const Tensor> inputs) {
    Bound sizes;
    bool changed = false;
    for (std::size_t slot = 0; slot < inputs.size(); ++slot) {
        ir::Facts& facts = model.graph[model.graph.inputs()[slot]].facts;
        if (facts.kind != ir::Facts::Kind::tensor || facts.shape.is_static())
            continue;
        for (std::size_t axis = 0; axis < facts.shape.rank(); ++axis)
            if (const auto name = facts.shape[axis].name())
                sizes[*name] = inputs[slot].shape()[axis];
        facts.shape = ir::Shape::of(inputs[slot].shape());
        changed = true;
    }
    if (changed)
        infer_with(model, sizes);
}

void infer_again(ir::Model& model) {
    infer_with(model, {});
}

} // namespace reweave::io
