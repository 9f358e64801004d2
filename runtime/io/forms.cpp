#include "io/forms.hpp"

#include "support/text.hpp"

#include <algorithm>

namespace reweave::io {
namespace {

using schema::Parameter;

bool has_kind(const ir::Attribute& attribute, ir::AttributeKind kind) {
    if (const auto* reference = std::get_if<ir::AttributeReference>(&attribute))
        return reference->kind == kind;
    if (std::holds_alternative<ir::OpaqueAttribute>(attribute))
        return kind == ir::AttributeKind::other;
    return attribute.index() == static_cast<std::size_t>(kind);
}

void check_count(std::size_t count, std::size_t least, std::size_t most, std::string_view what) {
    if (count < least)
        fail<TypeError>("has ", count, ' ', what, ", but needs at least ", least);
    if (count > most)
        fail<TypeError>("has ", count, ' ', what, ", but can have at most ", most);
}

} // namespace

void check_form(const ir::Node& node, const schema::Schema& schema) {
    check_count(node.inputs().size(), schema.min_inputs, schema.max_inputs, "inputs");
    check_count(node.outputs.size(), schema.min_outputs, schema.max_outputs, "outputs");
    for (std::size_t i = 0; i < node.inputs().size(); ++i) {
        const Parameter& parameter = *parameter_at(schema.inputs, i);
        // ONNX Runtime and the exporters take the empty `roi` and `scales` of Resize as optional.
        if (!node.input(i) && parameter.arity != Parameter::Arity::optional && !(node.op.is("Resize") && i > 0))
            fail<TypeError>("input ", quote(parameter.name), " is required");
    }
    for (const auto& [name, value] : node.attributes) {
        const schema::AttributeSchema* expected = schema.attribute(name);
        if (expected == nullptr && !name.starts_with("__")) // ONNX leaves such names to tools
            fail<TypeError>("has no attribute ", quote(name), " in this opset");
        if (expected != nullptr && !has_kind(value, expected->kind))
            fail<TypeError>("attribute ", quote(name), " is of the wrong kind");
    }
    for (const ir::Body& body : node.bodies) {
        const schema::AttributeSchema* expected = schema.attribute(body.attribute);
        if (expected == nullptr || expected->kind != ir::AttributeKind::graph)
            fail<TypeError>("attribute ", quote(body.attribute), " cannot be a graph");
    }
    for (const schema::AttributeSchema& expected : schema.attributes)
        if (expected.required && !node.attributes.has(expected.name) &&
            std::ranges::find(node.bodies, expected.name, &ir::Body::attribute) == node.bodies.end())
            fail<TypeError>("attribute ", quote(expected.name), " is required");
}

MovedAttributes moved_lists(ir::Op op) {
    if (op.is("Squeeze") || op.is("Unsqueeze") || op.is("ReduceSum"))
        return {13, {"axes"}};
    if (op.name().starts_with("Reduce"))
        return {18, {"axes"}};
    if (op.is("Split"))
        return {13, {"split"}};
    if (op.is("Pad"))
        return {11, {"pads"}};
    if (op.is("Slice"))
        return {10, {"starts", "ends", "axes"}};
    return {};
}

std::int64_t oldest_liftable(ir::Op op) {
    static constexpr std::array<std::pair<std::string_view, std::int64_t>, 16> firsts{{
        {"BatchNormalization", 6},
        {"Cast", 6},
        {"Concat", 4},
        {"GRU", 7},
        {"GlobalLpPool", 2},
        {"GroupNormalization", 21},
        {"LSTM", 7},
        {"LpPool", 2},
        {"PRelu", 7},
        {"Pad", 2},
        {"RNN", 7},
        {"Reshape", 5},
        {"Scan", 9},
        {"Split", 2},
        {"Tile", 6},
        {"Upsample", 7},
    }};
    for (const auto& [name, first] : firsts)
        if (op.name() == name)
            return first;
    return 1;
}

bool is_softmax(ir::Op op) {
    return op.is("Softmax") || op.is("LogSoftmax") || op.is("Hardmax");
}

bool flattens_nothing(const ir::Shape& shape, std::int64_t axis) {
    const auto rank = static_cast<std::int64_t>(shape.rank());
    if (axis == -1)
        return true;
    if (axis < -rank || axis >= rank)
        return false;
    const auto later = std::span(shape.dims()).subspan((axis < 0 ? axis + rank : axis) + 1);
    return std::ranges::all_of(later, [](const ir::Dim& dim) { return dim == 1; });
}

bool is_suffix(const ir::Shape& a, const ir::Shape& b) {
    return a.has_rank() && b.has_rank() && b.rank() <= a.rank() &&
           std::equal(b.dims().rbegin(), b.dims().rend(), a.dims().rbegin());
}

bool only_enlarges(const Tensor& scales) {
    return scales && is_float(scales.dtype()) &&
           std::ranges::all_of(scales.to_doubles(), [](double scale) { return scale >= 1; });
}

bool has_implied_pads(const ir::Attributes& attributes) {
    return attributes.has("output_shape") || attributes.get_string("auto_pad", "").starts_with("SAME");
}

bool has_references(const ir::Attributes& attributes) {
    return std::ranges::any_of(
        attributes, [](const auto& entry) { return std::holds_alternative<ir::AttributeReference>(entry.value); });
}

const Parameter* parameter_at(const std::vector<Parameter>& parameters, std::size_t index) {
    if (index < parameters.size())
        return &parameters[index];
    return !parameters.empty() && parameters.back().arity == Parameter::Arity::variadic ? &parameters.back() : nullptr;
}

bool accepts(const Parameter& parameter, const ir::Facts& facts) {
    if (facts.kind == ir::Facts::Kind::sequence)
        return parameter.non_tensor;
    return facts.kind == ir::Facts::Kind::other || facts.dtype == DType::undefined ||
           (parameter.types & schema::type_bit(facts.dtype)) != 0;
}

} // namespace reweave::io
