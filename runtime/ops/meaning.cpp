#include "ops/meaning.hpp"

#include "ops/defaults.hpp"
#include "schema/schema.hpp"

#include <algorithm>

namespace reweave::ops {
namespace {

using ir::Ints;

bool is_standard(const ir::Node& node) {
    return !node.legacy && !node.callee && schema::find(node.op) != nullptr;
}

/// What a negative axis counts back from; nothing if that is unknown.
std::optional<std::int64_t> axis_count(const ir::Graph& graph, const ir::Node& node) {
    const bool of_result = node.op.is("OneHot") || node.op.is("Concat") || node.op.is("ConcatFromSequence");
    const ir::ValueId value = of_result ? node.outputs[0] : node.input(0);
    if (!value || graph[value].facts.kind != ir::Facts::Kind::tensor || !graph[value].facts.shape.has_rank())
        return std::nullopt;
    return std::ssize(graph[value].facts.shape.dims());
}

/// The one spelling that stands for all of the same meaning.
ir::Attribute canonical(const ir::Graph& graph, const ir::Node& node, std::string_view name, ir::Attribute value) {
    const bool is_bound = name == "start" || name == "end";
    if (const auto rank = name == "axis" || name == "axes" || is_bound ? axis_count(graph, node) : std::nullopt) {
        const auto from_front = [&](std::int64_t& axis) {
            axis += axis < 0 && (is_bound || axis >= -*rank) ? *rank : 0;
            axis = is_bound ? std::clamp<std::int64_t>(axis, 0, *rank) : axis;
        };
        if (auto* axis = std::get_if<std::int64_t>(&value))
            from_front(*axis);
        else if (auto* axes = std::get_if<Ints>(&value))
            std::ranges::for_each(*axes, from_front);
    }
    if (auto* text = name == "equation" ? std::get_if<std::string>(&value) : nullptr)
        std::erase(*text, ' ');
    // RNN's default lists a function for each of two directions, however many it has.
    if (auto* names = node.op.is("RNN") ? std::get_if<ir::Strings>(&value) : nullptr;
        names != nullptr && names->size() == 2 && node.attributes.get_string("direction", "") != "bidirectional")
        names->pop_back();
    return value;
}

bool pads_nothing(const ir::Graph& graph, ir::NodeId node) {
    if (!pads_tell_all(graph, node))
        return false;
    const std::optional<ir::Attribute> pads = effective_attribute(graph, node, "pads");
    const Ints* amounts = std::get_if<Ints>(&*pads);
    return amounts != nullptr && std::ranges::all_of(*amounts, [](std::int64_t amount) { return amount == 0; });
}

/// Where 0 is the default, and stands for something that the inputs tell.
bool spells_out_zero(const ir::Graph& graph, const ir::Node& node, std::string_view name, std::int64_t given) {
    const auto has_type = [&](std::size_t input) {
        return node.input(input) && static_cast<std::int64_t>(graph[node.input(input)].facts.dtype) == given;
    };
    if (name == "output_dtype" && node.op.is("QuantizeLinear"))
        return node.input(2) ? has_type(2) : given == static_cast<std::int64_t>(DType::u8);
    if (name == "output_dtype" || name == "precision")
        return has_type(1);
    if (name != "rotary_embedding_dim")
        return false;
    const ir::Shape& shape = graph[node.input(0)].facts.shape;
    return shape.rank() == 4 && shape[3] == given;
}

} // namespace

bool pads_tell_all(const ir::Graph& graph, ir::NodeId node) {
    // With `ceil_mode`, ONNX gives the result of `VALID` another size than that of no padding.
    return is_standard(graph[node]) && graph[node].attributes.get_int("ceil_mode", 0) == 0 &&
           effective_attribute(graph, node, "pads").has_value();
}

bool means_default(const ir::Graph& graph, ir::NodeId id, std::string_view name) {
    if (is_default(graph, id, name))
        return true;
    const ir::Node& node = graph[id];
    const std::optional<ir::Attribute> fallback = is_standard(node) ? default_attribute(graph, id, name) : std::nullopt;
    if (!fallback)
        return false;
    const ir::Attribute& given = *node.attributes.find(name);
    if (name == "auto_pad")
        return given == ir::Attribute(std::string()) || pads_nothing(graph, id);
    const auto* number = std::get_if<std::int64_t>(&given);
    return (number != nullptr && spells_out_zero(graph, node, name, *number)) ||
           canonical(graph, node, name, given) == canonical(graph, node, name, *fallback);
}

bool attribute_means(const ir::Graph& graph, ir::NodeId id, std::string_view name, const ir::Attribute& value) {
    const ir::Node& node = graph[id];
    const std::optional<ir::Attribute> actual = effective_attribute(graph, id, name);
    if (!actual || !is_standard(node) || name == "pads")
        return actual == value;
    if (name == "auto_pad" && value == ir::Attribute(std::string("VALID")) && pads_nothing(graph, id))
        return true;
    const ir::Attribute wanted = canonical(graph, node, name, value);
    if (canonical(graph, node, name, *actual) == wanted)
        return true;
    const std::optional<ir::Attribute> fallback = default_attribute(graph, id, name);
    if (!fallback || !means_default(graph, id, name))
        return false;
    const auto* number = std::get_if<std::int64_t>(&value);
    return canonical(graph, node, name, *fallback) == wanted ||
           (number != nullptr && spells_out_zero(graph, node, name, *number));
}

} // namespace reweave::ops
