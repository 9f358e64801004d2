#include "provider/differences.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

namespace reweave::provider {
namespace {

Tensor constant(const ir::Graph& graph, const ir::Node& node, std::size_t input) {
    return node.input(input) ? graph[node.input(input)].facts.constant : Tensor();
}

/// With `SAME` padding it shrinks a dilated pooling, and shifts the windows where the pads would be negative.
bool window_differs(const ir::Graph& graph, const ir::Node& node) {
    const ir::Attributes& attributes = node.attributes;
    if (node.op.is("AveragePool") && attributes.get_int("ceil_mode", 0) != 0 &&
        attributes.get_int("count_include_pad", 0) != 0)
        return true;
    if (!attributes.get_string("auto_pad", "").starts_with("SAME"))
        return false;
    const std::vector<std::int64_t> strides = attributes.get_ints("strides");
    std::vector<std::int64_t> kernel = attributes.get_ints("kernel_shape");
    if (node.op.name().ends_with("Pool")) {
        if (std::ranges::any_of(attributes.get_ints("dilations"), [](std::int64_t step) { return step > 1; }))
            return true;
    } else if (const ir::ValueId filter = node.input(node.op.is("QLinearConv") ? 3 : 1);
               filter && graph[filter].facts.shape.is_static()) {
        kernel = graph[filter].facts.shape.sizes();
    }
    for (std::size_t back = 1; back <= strides.size(); ++back)
        if (strides[strides.size() - back] > 1 + (back <= kernel.size() ? kernel[kernel.size() - back] : 1))
            return true;
    return false;
}

/// It copies an image whose size stays, whatever the scales, and aligns corners by the rounded size.
bool resize_differs(const ir::Graph& graph, const ir::Node& node) {
    if (node.input(3))
        return false;
    const Tensor given = constant(graph, node, 2);
    if (!given)
        return true;
    const std::vector<double> scales = given.to_doubles();
    if (std::ranges::all_of(scales, [](double scale) { return scale == std::floor(scale); }))
        return false;
    const ir::Shape &before = graph[node.input(0)].facts.shape, &after = graph[node.outputs[0]].facts.shape;
    const bool changes = std::ranges::any_of(scales, [](double scale) { return scale < 1 || scale >= 2; }) ||
                         (before.is_static() && after.is_static() && before.sizes() != after.sizes());
    return !changes || node.attributes.get_string("coordinate_transformation_mode", "") == "align_corners";
}

/// Going backwards, it takes the largest integer as an end before the first element.
bool slice_differs(const ir::Graph& graph, const ir::Node& node) {
    if (!node.input(4))
        return false;
    const Tensor ends = constant(graph, node, 2), steps = constant(graph, node, 4);
    const auto& sizes = graph[node.input(2)].facts.elements;
    const auto is_largest = [&](std::size_t axis) {
        constexpr std::int64_t largest = std::numeric_limits<std::int32_t>::max();
        if (ends)
            return ends.int_at(axis) >= largest;
        return !sizes || (sizes->at(axis).is_known() && sizes->at(axis).value() >= largest);
    };
    const std::size_t axes = steps ? steps.size() : ends ? ends.size() : sizes ? sizes->size() : 1;
    for (std::size_t axis = 0; axis < axes; ++axis)
        if ((!steps || steps.int_at(axis) < 0) && is_largest(axis))
            return true;
    return false;
}

} // namespace

bool may_differ(const ir::Graph& graph, const ir::Node& node) {
    if (node.op.is("Attention")) // it caps after masking, and a row that is all false is no NaN there
        return node.input(3) &&
               (node.attributes.get_float("softcap", 0) != 0 || graph[node.input(3)].facts.dtype == DType::boolean);
    if (node.op.is("Resize"))
        return resize_differs(graph, node);
    if (node.op.is("Slice"))
        return slice_differs(graph, node);
    return window_differs(graph, node);
}

} // namespace reweave::provider
