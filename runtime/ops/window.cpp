#include "ops/window.hpp"

#include <algorithm>

namespace reweave::ops {
namespace {

/// Some exporters write an empty string for `NOTSET`.
Window::Padding padding_of(const Site& site) {
    if (site.attributes.get_string("auto_pad", "").empty())
        return Window::Padding::given;
    return static_cast<Window::Padding>(site.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"}));
}

} // namespace

Ints window_attribute(const Site& site, std::string_view name, std::size_t size, std::int64_t least) {
    Ints values = site.attributes.get_ints(name);
    if (values.empty())
        values.assign(size, least);
    if (values.size() != size)
        fail<TypeError>("attribute ", quote(name), " must have ", size, " elements");
    // The upper limit keeps the index arithmetic far from overflow.
    if (std::ranges::any_of(values, [&](std::int64_t value) { return value < least || value >= 1 << 30; }))
        fail<TypeError>("attribute ", quote(name), " is out of range: ", list_text(values));
    return values;
}

Window::Window(const Site& site, SymDims kernel_shape)
    : kernel(std::move(kernel_shape)), strides(window_attribute(site, "strides", kernel.size(), 1)),
      dilations(window_attribute(site, "dilations", kernel.size(), 1)),
      pads(window_attribute(site, "pads", 2 * kernel.size(), 0)), padding(padding_of(site)),
      ceil_mode(site.flag("ceil_mode")), is_pool(site.op.name().ends_with("Pool")) {
    for (const Dim& size : kernel)
        require(!size.is_known() || (size.value() > 0 && size.value() < 1 << 30), "a kernel size is out of range");
    if (padding != Padding::given)
        std::fill(pads.begin(), pads.end(), 0);
}

SymDims Window::slide(std::span<const Dim> input) const {
    SymDims result(kernel.size());
    for (std::size_t i = 0; i < result.size(); ++i) {
        const std::int64_t after = pads[i + kernel.size()];
        const Dim room = input[i] + (pads[i] + after) - extent(i);
        if (padding == Padding::same_upper || padding == Padding::same_lower) {
            result[i] = ceil_div(input[i], strides[i]);
        } else if (is_pool && room.is_known() && room.value() < 0 && room.value() > -strides[i] && input[i] != 0) {
            result[i] = 1; // ONNX's inference and ONNX Runtime round towards zero, so the one window overhangs
        } else if (!ceil_mode) {
            result[i] = floor_div(room, strides[i]) + 1;
        } else {
            // The last window is dropped if it would start in the padding, which takes a short kernel.
            result[i] = ceil_div(room, strides[i]) + 1;
            if (!ir::is_at_most(after + strides[i], extent(i)))
                result[i] = max(result[i] - 1, min(result[i], ceil_div(input[i] + pads[i], strides[i])));
        }
    }
    return result;
}

std::pair<Dim, Dim> Window::shared_out(const Dim& total) const {
    const Dim all = max(total, 0), half = floor_div(all, 2);
    return padding == Padding::same_upper ? std::pair(half, all - half) : std::pair(all - half, half);
}

std::pair<Dim, Dim> Window::padding_at(std::size_t axis, const Dim& input, const Dim& result) const {
    if (padding < Padding::same_upper)
        return {pads[axis], pads[axis + kernel.size()]};
    return shared_out((result - 1) * strides[axis] + extent(axis) - input);
}

Dim Window::spread(const Site& site, std::size_t axis, const Dim& input) const {
    return (input - 1) * strides[axis] + extent(axis) +
           window_attribute(site, "output_padding", kernel.size(), 0)[axis];
}

std::pair<Dim, Dim> Window::cropping(const Site& site, std::size_t axis, const Dim& input, const Dim& result) const {
    if (padding < Padding::same_upper && site.attributes.get_ints("output_shape").empty())
        return {pads[axis], pads[axis + kernel.size()]};
    return shared_out(spread(site, axis, input) - result);
}

void Window::place(Ints image_sizes, Ints grid_sizes) {
    image = std::move(image_sizes);
    grid = std::move(grid_sizes);
    for (std::size_t i = 0; i < grid.size(); ++i) {
        const auto [before, after] = padding_at(i, image[i], grid[i]);
        pads[i] = before.value();
        pads[i + grid.size()] = after.value();
    }
}

Ints Window::reads(const Ints& tap) const {
    Ints offsets{0};
    for (std::size_t axis = 0; axis < grid.size(); ++axis) {
        Ints longer(offsets.size() * grid[axis]);
        for (std::int64_t i = 0; i < grid[axis]; ++i) {
            const std::int64_t at = i * strides[axis] + tap[axis] * dilations[axis] - pads[axis];
            const bool inside = at >= 0 && at < image[axis];
            const std::int64_t miss = at >= image[axis] + pads[axis + grid.size()] ? beyond_padding : in_padding;
            for (std::size_t outer = 0; outer < offsets.size(); ++outer) {
                const std::int64_t before = offsets[outer];
                longer[outer * grid[axis] + i] =
                    !inside ? std::min(before, miss) : (before < 0 ? before : before * image[axis] + at);
            }
        }
        offsets = std::move(longer);
    }
    return offsets;
}

} // namespace reweave::ops
