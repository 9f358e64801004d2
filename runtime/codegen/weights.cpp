#include "codegen/weights.hpp"

#include "codegen/toom_cook.hpp"

#include <algorithm>
#include <cstring>

namespace reweave::codegen {
namespace {

using fusion::Dims;
using fusion::Int;
using fusion::Kind;

/// One panel of the operand, seen as [taps][channels][columns].
struct Source {
    const float* data;
    Int taps, channels, columns;
    Int tap_stride, channel_stride, column_stride;
};

/// Channels that are copied together, so that both sides of a transposition stay in the cache.
constexpr Int strip = 16;

/// Channels [first, first + count) to `target`, as [tap][channel][column] with these strides.
void copy_strip(const Source& source, Int first, Int count, float* target, Int tap_stride, Int channel_stride) {
    const float* start = source.data + first * source.channel_stride;
    for (Int tap = 0; tap < source.taps; ++tap) {
        for (Int channel = 0; channel < count; ++channel) {
            const float* from = start + tap * source.tap_stride + channel * source.channel_stride;
            float* to = target + tap * tap_stride + channel * channel_stride;
            for (Int column = 0; column < source.columns; ++column)
                to[column] = from[column * source.column_stride];
        }
    }
}

/// Row i of `target` becomes the sum over j of `matrix[i][j]` times row j of `source`.
void mix_rows(const ToomCook::Matrix& matrix, const float* source, Int source_stride, float* target, Int target_stride,
              Int length) {
    for (std::size_t i = 0; i < matrix.size(); ++i) {
        float* __restrict to = target + static_cast<Int>(i) * target_stride;
        std::memset(to, 0, length * sizeof(float));
        for (std::size_t j = 0; j < matrix[i].size(); ++j) {
            const auto factor = static_cast<float>(matrix[i][j]);
            const float* __restrict from = source + static_cast<Int>(j) * source_stride;
            if (factor == 0)
                continue;
            for (Int k = 0; k < length; ++k)
                to[k] += factor * from[k];
        }
    }
}

void transform_filter(const Source& source, const fusion::Window& window, const Packing& packing, float* target) {
    const ToomCook::Matrix down = toom_cook(window.tile[0], window.kernel[0]).filter;
    const ToomCook::Matrix across = toom_cook(window.tile[1], window.kernel[1]).filter;
    const auto width = static_cast<Int>(across.size());
    const Int room = strip * packing.panel, point = packing.panels * packing.panel_size();
    std::vector<float> taps(source.taps * room), half(window.kernel[0] * width * room);
    for (Int first = 0; first < source.channels; first += strip) {
        const Int count = std::min(strip, source.channels - first);
        copy_strip(source, first, count, taps.data(), room, packing.panel);
        for (Int y = 0; y < window.kernel[0]; ++y)
            mix_rows(across, &taps[y * window.kernel[1] * room], room, &half[y * width * room], room, room);
        for (Int x = 0; x < width; ++x)
            mix_rows(down, &half[x * room], width * room, target + x * point + first * packing.panel, width * point,
                     count * packing.panel);
    }
}

/// The leading axes of the operand choose a matrix.
std::size_t matrix_axes(const fusion::Primitive& anchor) {
    return anchor.kind == Kind::conv ? 1 : anchor.shape.size() - 2;
}

} // namespace

Packing packing_of(const fusion::Plan& plan, const fusion::Stage& stage) {
    const fusion::Primitive& anchor = plan.program[stage.anchor];
    const Dims& shape = plan.program[anchor.operands[1]].shape;
    const fusion::Window& window = anchor.window;
    Packing packing{.panel = stage.tile.vectors * plan.options.machine.lanes, .strides = Dims(shape.size())};
    packing.panels = fusion::ceil_div(shape.back(), packing.panel);
    if (!window.tile.empty()) {
        packing.matrices = (window.tile[0] + window.kernel[0] - 1) * (window.tile[1] + window.kernel[1] - 1);
        packing.depth = shape[2];
        return packing;
    }
    for (std::size_t axis = shape.size() - 1; axis-- > 0;) {
        if (axis >= matrix_axes(anchor)) {
            packing.strides[axis] = packing.panel_size();
            packing.depth *= shape[axis];
        } else if (stage.operands[1].strides[axis] != 0) {
            packing.strides[axis] = packing.size();
            packing.matrices *= shape[axis];
        }
    }
    return packing;
}

Dims packing_key(const fusion::Plan& plan, const fusion::Stage& stage) {
    const fusion::Primitive& anchor = plan.program[stage.anchor];
    const fusion::Layout& view = stage.operands[1];
    const Dims& shape = plan.program[anchor.operands[1]].shape;
    const void* data = plan.program[view.home].constant.bytes().data();
    Dims key{reinterpret_cast<std::intptr_t>(data), view.offset, stage.tile.vectors, static_cast<Int>(shape.size()),
             static_cast<Int>(anchor.kind)};
    for (std::size_t axis = 0; axis < shape.size(); ++axis) // a broadcast axis changes nothing
        key.insert(key.end(),
                   {view.strides[axis], axis < matrix_axes(anchor) && view.strides[axis] == 0 ? 1 : shape[axis]});
    for (std::size_t axis = 0; axis < anchor.window.tile.size(); ++axis)
        key.insert(key.end(), {anchor.window.tile[axis], anchor.window.kernel[axis]});
    return key;
}

void pack(const fusion::Plan& plan, const fusion::Stage& stage, Int panel, float* packed) {
    const fusion::Primitive& anchor = plan.program[stage.anchor];
    const fusion::Layout& view = stage.operands[1];
    const Dims& shape = plan.program[anchor.operands[1]].shape;
    const Packing packing = packing_of(plan, stage);
    const bool has_taps = anchor.kind == Kind::conv;
    const std::size_t depth_axis = shape.size() - 2;
    const Source first{plan.program[view.home].constant.data<float>().data() + view.offset +
                           panel * packing.panel * view.strides.back(),
                       has_taps ? shape[1] : 1,
                       shape[depth_axis],
                       std::min(packing.panel, shape.back() - panel * packing.panel),
                       has_taps ? view.strides[1] : 0,
                       view.strides[depth_axis],
                       view.strides.back()};
    packed += panel * packing.panel_size();
    if (!anchor.window.tile.empty()) {
        transform_filter(first, anchor.window, packing, packed);
        return;
    }
    const Int matrix_size = packing.panels * packing.panel_size();
    for (Int matrix = 0; matrix < packing.matrices; ++matrix) {
        Source source = first;
        for (std::size_t axis = 0; axis < matrix_axes(anchor); ++axis)
            if (packing.strides[axis] != 0)
                source.data += matrix * matrix_size / packing.strides[axis] % shape[axis] * view.strides[axis];
        for (Int channel = 0; channel < source.channels; channel += strip)
            copy_strip(source, channel, std::min(strip, source.channels - channel),
                       packed + matrix * matrix_size + channel * packing.panel, source.channels * packing.panel,
                       packing.panel);
    }
}

} // namespace reweave::codegen
