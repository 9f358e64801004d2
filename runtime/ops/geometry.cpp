#include "ops/geometry.hpp"

#include "ops/window.hpp"

namespace reweave::ops {
namespace {

std::optional<Window> window_of(const ir::Graph& graph, const ir::Node& node) {
    std::vector<Dim> kernel = Shape::of(node.attributes.get_ints("kernel_shape")).dims();
    if (node.input(1) && graph[node.input(1)].facts.shape.rank() > 2) {
        const std::vector<Dim>& filter = graph[node.input(1)].facts.shape.dims();
        kernel.assign(filter.begin() + 2, filter.end());
    }
    if (!numbers(kernel) || kernel.size() + 2 != graph[node.input(0)].facts.shape.rank())
        return std::nullopt;
    return Window(Site{node.op, node.attributes}, std::move(kernel));
}

} // namespace

std::optional<Geometry> geometry(const ir::Graph& graph, const ir::Node& node, std::span<const Dim> result) {
    const std::optional<Window> window = window_of(graph, node);
    if (!window)
        return std::nullopt;
    Geometry found{*numbers(window->kernel), window->strides, window->dilations};
    for (std::size_t axis = 0; axis < found.kernel.size(); ++axis) {
        const Dim &input = graph[node.input(0)].facts.shape[axis + 2], &output = result[axis + 2];
        const auto [before, after] = node.op.is("ConvTranspose")
                                         ? window->cropping(Site{node.op, node.attributes}, axis, input, output)
                                         : window->padding_at(axis, input, output);
        found.before.push_back(before);
        found.after.push_back(after);
    }
    return found;
}

bool may_overhang(const ir::Graph& graph, const ir::Node& node, std::size_t axis) {
    const bool is_pool = axis >= 2 && node.op.name().ends_with("Pool") && node.attributes.has("kernel_shape");
    const std::optional<Window> window = is_pool ? window_of(graph, node) : std::nullopt;
    if (!window || window->padding >= Window::Padding::same_upper)
        return false;
    const std::size_t i = axis - 2;
    const Dim padded =
        max(graph[node.input(0)].facts.shape[axis], 1) + window->pads[i] + window->pads[i + window->kernel.size()];
    return window->strides[i] > 1 && !ir::is_at_most(window->extent(i), padded);
}

} // namespace reweave::ops
