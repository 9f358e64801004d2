#include "ops/defaults.hpp"

#include "graph/model.hpp"
#include "ops/definition.hpp"
#include "ops/infer.hpp"
#include "schema/schema.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace reweave::ops {
namespace {

const Facts* input_facts(const ir::Graph& graph, const ir::Node& node, std::size_t i) {
    return node.input(i) ? &graph[node.input(i)].facts : nullptr;
}

/// The weights of a convolution, if their rank is known.
const Shape* filter_shape(const ir::Graph& graph, const ir::Node& node) {
    if (node.op.name().find("Conv") == std::string::npos)
        return nullptr;
    const Facts* weights = input_facts(graph, node, node.op.is("QLinearConv") ? 3 : 1);
    return weights != nullptr && weights->shape.rank() > 2 ? &weights->shape : nullptr;
}

/// The number of axes that a window slides along; 0 if it cannot be told.
std::size_t spatial_rank(const ir::Graph& graph, const ir::Node& node) {
    if (const std::size_t listed = node.attributes.get_ints("kernel_shape").size())
        return listed;
    const Shape* filter = filter_shape(graph, node);
    return std::max<std::size_t>((filter != nullptr ? *filter : graph[node.outputs[0]].facts.shape).rank(), 2) - 2;
}

std::optional<ir::Attribute> type_of(const Facts* facts) {
    if (facts == nullptr || facts->dtype == DType::undefined)
        return std::nullopt;
    return static_cast<std::int64_t>(facts->dtype);
}

ir::Strings default_activations(const ir::Node& node) {
    const std::size_t each = node.op.is("LSTM") ? 3 : 2;
    ir::Strings names(node.attributes.get_string("direction", "") == "bidirectional" ? 2 * each : each, "Tanh");
    for (std::size_t i = 0; i < names.size(); i += each)
        names[i] = "Sigmoid";
    return names;
}

std::optional<ir::Attribute> attention_scale(const ir::Node& node, const Shape& queries) {
    const std::int64_t heads = queries.rank() == 3 ? node.attributes.get_int("q_num_heads", 0) : 1;
    if (queries.rank() < 3 || !queries.dims().back().is_known() || heads <= 0 || queries.dims().back().value() < heads)
        return std::nullopt;
    const std::int64_t head_size = queries.dims().back().value() / heads;
    return 1 / std::sqrt(static_cast<float>(head_size));
}

/// The defaults that ONNX gives only in prose.
std::optional<ir::Attribute> implied(const ir::Graph& graph, const ir::Node& node, std::string_view name) {
    const Facts* first = input_facts(graph, node, 0);
    const bool ranked = first != nullptr && first->shape.has_rank();
    if (name == "strides" || name == "dilations" || name == "pads" || name == "output_padding") {
        const std::size_t rank = spatial_rank(graph, node);
        if (rank == 0)
            return std::nullopt;
        return Ints(name == "pads" ? 2 * rank : rank, name == "strides" || name == "dilations" ? 1 : 0);
    }
    if (const Shape* filter = name == "kernel_shape" ? filter_shape(graph, node) : nullptr) {
        const std::optional<Ints> sizes = numbers(std::span(filter->dims()).subspan(2));
        return sizes ? std::optional<ir::Attribute>(*sizes) : std::nullopt;
    }
    if (ranked && (name == "perm" || name == "axes")) {
        Ints axes(first->shape.rank());
        std::iota(axes.begin(), axes.end(), 0);
        return name == "perm" ? Ints(axes.rbegin(), axes.rend()) : axes;
    }
    if (ranked && name == "end")
        return std::ssize(first->shape.dims());
    if (name == "activations")
        return default_activations(node);
    if (ranked && name == "scale" && node.op.is("Attention"))
        return attention_scale(node, first->shape);
    if (name == "dtype")
        return first != nullptr ? type_of(first) : static_cast<std::int64_t>(DType::f32);
    if (name == "value" && node.op.is("ConstantOfShape"))
        return Tensor::zeros(DType::f32, {1});
    return std::nullopt;
}

std::optional<ir::Attribute> default_of(const ir::Graph& graph, const ir::Node& node, std::string_view name) {
    if (node.callee) {
        const ir::Attribute* fallback = node.callee->defaults.find(name);
        return fallback != nullptr ? std::optional(*fallback) : std::nullopt;
    }
    const schema::Schema* form = node.legacy ? nullptr : schema::find(node.op);
    const schema::AttributeSchema* attribute = form != nullptr ? form->attribute(name) : nullptr;
    if (attribute == nullptr || attribute->required)
        return std::nullopt;
    return attribute->fallback ? attribute->fallback : implied(graph, node, name);
}

bool all_equal(const Ints& values, std::int64_t value) {
    return std::ranges::count(values, value) == std::ssize(values);
}

bool pads_by_itself(const ir::Node& node) {
    if (node.legacy || node.callee || !node.op.domain().empty())
        return false;
    const std::string mode = node.attributes.get_string("auto_pad", "");
    return (!mode.empty() && mode != "NOTSET") || !node.attributes.get_ints("output_shape").empty();
}

/// What inference must have padded by, to get the result's size from the input's.
std::optional<ir::Attribute> automatic_pads(const ir::Graph& graph, ir::NodeId id) {
    const ir::Node& node = graph[id];
    const std::size_t rank = spatial_rank(graph, node);
    const std::string mode = node.attributes.get_string("auto_pad", "");
    Ints pads(2 * rank);
    if (rank > 0 && mode == "VALID" && node.attributes.get_ints("output_shape").empty())
        return pads;
    const bool transposed = node.op.is("ConvTranspose");
    const Shape& image = graph[transposed ? node.outputs[0] : node.input(0)].facts.shape;
    const Shape& grid = graph[transposed ? node.input(0) : node.outputs[0]].facts.shape;
    const auto list = [&](std::string_view name, std::int64_t fill) {
        const Ints values = node.attributes.get_ints(name);
        return values.empty() ? Ints(rank, fill) : values;
    };
    const std::optional<ir::Attribute> kernel = effective_attribute(graph, id, "kernel_shape");
    const Ints* sizes = kernel ? std::get_if<Ints>(&*kernel) : nullptr;
    const Ints strides = list("strides", 1), dilations = list("dilations", 1), extra = list("output_padding", 0);
    if (sizes == nullptr || sizes->size() != rank || image.rank() != rank + 2 || grid.rank() != rank + 2 ||
        strides.size() != rank || dilations.size() != rank || extra.size() != rank ||
        node.attributes.get_int("ceil_mode", 0) != 0)
        return std::nullopt;
    for (std::size_t i = 0; i < rank; ++i) {
        const Dim extent = Dim((*sizes)[i] - 1) * dilations[i] + 1;
        const Dim needed =
            extent == 1 && !transposed ? Dim(0) : (grid[i + 2] - 1) * strides[i] + extent + extra[i] - image[i + 2];
        if (!needed.is_known() || (transposed && needed.value() < 0))
            return std::nullopt;
        const std::int64_t total = std::max<std::int64_t>(needed.value(), 0);
        pads[i] = mode == "SAME_UPPER" ? total / 2 : total - total / 2;
        pads[i + rank] = total - pads[i];
    }
    return pads;
}

/// Whether every 0 that a Reshape's target may hold would copy a dimension that is 0 anyway.
bool zeros_are_moot(const ir::Graph& graph, const ir::Node& node) {
    const std::optional<SymDims> target = symbolic_elements(graph[node.input(1)].facts);
    const Shape& input = graph[node.input(0)].facts.shape;
    for (std::size_t i = 0; target && i < target->size(); ++i)
        if (ir::is_equal((*target)[i], 0).value_or(true) &&
            (i >= input.rank() || !ir::zero_implies_zero((*target)[i], input[i])))
            return false;
    return target.has_value();
}

bool names_default_axis(const ir::Graph& graph, const ir::Node& node) {
    const schema::AttributeSchema* attribute = schema::find(node.op)->attribute("axis");
    const Facts* first = input_facts(graph, node, 0);
    if (!attribute->fallback || first == nullptr || !first->shape.has_rank())
        return false;
    const std::int64_t rank = std::ssize(first->shape.dims()) + (node.op.is("OneHot") ? 1 : 0);
    const auto from_front = [&](std::int64_t axis) { return axis < 0 ? axis + rank : axis; };
    return from_front(node.attributes.get_int("axis", 0)) == from_front(std::get<std::int64_t>(*attribute->fallback));
}

/// An attribute of a standard operator that has no effect on this node, though it is not the default.
bool is_moot(const ir::Graph& graph, const ir::Node& node, std::string_view name) {
    const ir::Attributes& given = node.attributes;
    const auto input_rank_is = [&](std::size_t i, std::size_t rank) {
        const Facts* facts = input_facts(graph, node, i);
        return facts != nullptr && facts->shape.has_rank() && facts->shape.rank() == rank;
    };
    if (name == "kernel_shape")
        return node.op.name().find("Conv") != std::string::npos;
    if (name == "strides" || name == "dilations")
        return all_equal(given.get_ints(name), 1);
    if (name == "pads" || name == "output_padding")
        return all_equal(given.get_ints(name), 0);
    if (name == "allowzero")
        return zeros_are_moot(graph, node);
    if (name == "momentum")
        return given.get_int("training_mode", 0) == 0;
    if (name == "saturate" || name == "round_mode")
        return is_plain(graph[node.outputs[0]].facts.dtype);
    if (name == "storage_order")
        return node.outputs.size() < 2;
    if (name == "count_include_pad")
        return all_equal(given.get_ints("pads"), 0) && !given.get_string("auto_pad", "").starts_with("SAME") &&
               given.get_int("ceil_mode", 0) == 0;
    if (name == "beta" && node.op.is("Gemm"))
        return !node.input(2);
    if (name == "seed" && node.op.is("Dropout"))
        return !node.input(2);
    if (name == "noop_with_empty_axes")
        return input_rank_is(1, 1) && ir::is_at_most(1, graph[node.input(1)].facts.shape[0]);
    if (name == "nearest_mode")
        return given.get_string("mode", "nearest") != "nearest";
    if (name == "cubic_coeff_a")
        return given.get_string("mode", "nearest") != "cubic";
    // ONNX ignores it beside any `split`, but ONNX Runtime only beside a list.
    if (name == "keepdims" && node.op.is("SplitToSequence"))
        return node.input(1) && input_rank_is(1, 1);
    if (name == "axis")
        return (node.op.name().ends_with("uantizeLinear") && input_rank_is(1, 0)) || names_default_axis(graph, node);
    return false;
}

} // namespace

std::optional<ir::Attribute> default_attribute(const ir::Graph& graph, ir::NodeId node, std::string_view name) {
    return default_of(graph, graph[node], name);
}

std::optional<ir::Attribute> effective_attribute(const ir::Graph& graph, ir::NodeId node, std::string_view name) {
    if (name == "pads" && pads_by_itself(graph[node]))
        return automatic_pads(graph, node);
    const ir::Attribute* given = graph[node].attributes.find(name);
    return given != nullptr ? *given : default_of(graph, graph[node], name);
}

bool is_default(const ir::Graph& graph, ir::NodeId id, std::string_view name) {
    const ir::Node& node = graph[id];
    const ir::Attribute* given = node.attributes.find(name);
    if (given == nullptr || default_of(graph, node, name) == *given)
        return true;
    const schema::Schema* form = node.legacy || node.callee ? nullptr : schema::find(node.op);
    const schema::AttributeSchema* attribute = form != nullptr ? form->attribute(name) : nullptr;
    return attribute != nullptr && !attribute->required &&
           given->index() == static_cast<std::size_t>(attribute->kind) && is_moot(graph, node, name);
}

} // namespace reweave::ops
