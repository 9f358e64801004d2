#include "shapes.hpp"

#include "command.hpp"
#include "io/io.hpp"
#include "io/libonnx.hpp"
#include "ops/infer.hpp"
#include "support/text.hpp"

#include <algorithm>
#include <charconv>
#include <map>
#include <set>

namespace reweave::cli {
namespace {

using Sizes = std::map<std::string, std::int64_t, std::less<>>;

struct Assignment {
    std::string name;
    ir::Ints sizes;
};

/// "NAME=1x3"; nothing if it is malformed. The name may hold any character, and a scalar has no sizes.
std::optional<Assignment> parse_assignment(const std::string& text) {
    const std::size_t equals = text.rfind('=');
    if (equals == std::string::npos || equals == 0)
        return std::nullopt;
    Assignment assignment{text.substr(0, equals), {}};
    const char* const end = text.data() + text.size();
    for (const char* at = &text[equals + 1]; at != end;) {
        if (!assignment.sizes.empty() && std::string_view("x,").find(*at++) == std::string_view::npos)
            return std::nullopt;
        const auto [next, error] = std::from_chars(at, end, assignment.sizes.emplace_back());
        if (error != std::errc() || assignment.sizes.back() < 0)
            return std::nullopt;
        at = next;
    }
    return assignment;
}

void bind(Sizes& sizes, const std::string& name, std::int64_t size) {
    if (const std::int64_t first = sizes.emplace(name, size).first->second; first != size)
        fail("the dimension ", quote(name), " cannot be both ", first, " and ", size);
}

void read_dim(const ir::Graph& graph, const std::string& text, Sizes& sizes) {
    const std::optional<Assignment> given = parse_assignment(text);
    if (!given || given->sizes.size() != 1)
        fail<UsageError>("--dim takes NAME=SIZE, such as batch=1, not ", quote(text));
    std::set<std::string> names;
    for (const ir::ValueId input : graph.inputs())
        for (const ir::Dim& dim : graph[input].facts.shape.dims())
            if (const auto name = dim.name())
                names.insert(*name);
    if (!names.contains(given->name))
        fail("no input has a dimension ", quote(given->name), "; ",
             names.empty() ? "none is named, so use --shape" : "the named ones are " + join(names, ", ", quote));
    bind(sizes, given->name, given->sizes[0]);
}

void read_shape(ir::Graph& graph, const std::string& text, Sizes& sizes) {
    const std::optional<Assignment> given = parse_assignment(text);
    if (!given)
        fail<UsageError>("--shape takes NAME=SIZES, such as x=1x3x224x224, not ", quote(text));
    const auto name_of = [&](ir::ValueId input) { return graph[input].name; };
    const auto input = std::ranges::find(graph.inputs(), given->name, name_of);
    if (input == graph.inputs().end())
        fail("the model has no input ", quote(given->name), "; its inputs are ",
             join(graph.inputs(), ", ", [&](ir::ValueId id) { return quote(name_of(id)); }));
    ir::Facts& facts = graph[*input].facts;
    const ir::Shape& declared = facts.shape;
    bool fits =
        facts.kind == ir::Facts::Kind::tensor && (!declared.has_rank() || declared.rank() == given->sizes.size());
    for (std::size_t axis = 0; fits && axis < declared.rank(); ++axis) {
        fits = !declared[axis].is_known() || declared[axis] == given->sizes[axis];
        if (const auto name = declared[axis].name())
            bind(sizes, *name, given->sizes[axis]);
    }
    if (!fits)
        fail("the input ", quote(given->name), " is ", facts, ", so it cannot have the shape ",
             list_text(given->sizes));
    element_count(given->sizes); // refuses an overflow
    facts.shape = ir::Shape::of(given->sizes);
}

void substitute(ir::Facts& facts, const Sizes& sizes) {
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

void infer_again(ir::Model& model, const Sizes& sizes) {
    ir::Graph& graph = model.graph;
    for (const ir::NodeId id : graph.order()) {
        if (io::is_opaque(graph[id])) {
            for (const ir::ValueId output : graph[id].outputs)
                substitute(graph[output].facts, sizes);
            io::infer_opaque(graph, id, model.opset(graph[id].op.domain()));
        }
        try {
            ops::infer(graph, id);
        } catch (const TypeError& error) {
            fail("the model does not work at these sizes: ", describe(graph, id), ": ", error.what());
        }
    }
}

} // namespace

void apply_shapes(ir::Model& model, const std::vector<std::string>& shapes, const std::vector<std::string>& dims) {
    if (shapes.empty() && dims.empty())
        return;
    Sizes sizes;
    for (const std::string& text : dims)
        read_dim(model.graph, text, sizes);
    for (const std::string& text : shapes)
        read_shape(model.graph, text, sizes);
    for (const ir::ValueId id : model.graph.inputs()) {
        ir::Value& input = model.graph[id];
        substitute(input.facts, sizes);
        if (input.fallback && input.facts.shape.is_static() && input.facts.shape.sizes() != input.fallback.shape())
            fail("the input ", quote(input.name), " cannot be ", input.facts, ": its stored default has the shape ",
                 list_text(input.fallback.shape()));
    }
    infer_again(model, sizes);
    for (const auto& [name, size] : sizes)
        io::declare_size(model.graph, name, size);
}

void adopt_shapes(ir::Model& model, std::span<const Tensor> inputs) {
    Sizes sizes;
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
        infer_again(model, sizes);
}

} // namespace reweave::cli
