#include "codegen/weights.hpp"

#include "codegen/packers.hpp"
#include "codegen/toom_cook.hpp"
#include "fusion/cost.hpp"
#include "support/half_bits.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

namespace reweave::codegen {
namespace {

using fusion::Dims;
using fusion::Int;
using fusion::Kind;

/// One panel of the operand, seen as [taps][channels][columns].
struct Source {
    const std::byte* data;
    DType type;
    Int taps, channels, columns;
    Int tap_stride, channel_stride, column_stride;
};

/// Channels that are copied together, so that both sides of a transposition stay in the cache.
constexpr Int strip = 16;

template <class Element, class Widen>
void copy_strip(const Source& source, Int first, Int count, float* target, Int tap_stride, Int channel_stride,
                Widen widen) {
    const Element* start = reinterpret_cast<const Element*>(source.data) + first * source.channel_stride;
    for (Int tap = 0; tap < source.taps; ++tap) {
        for (Int channel = 0; channel < count; ++channel) {
            const Element* from = start + tap * source.tap_stride + channel * source.channel_stride;
            float* to = target + tap * tap_stride + channel * channel_stride;
            for (Int column = 0; column < source.columns; ++column)
                to[column] = std::bit_cast<float>(widen(from[column * source.column_stride]));
        }
    }
}

/// Channels [first, first + count) to `target`, as [tap][channel][column] with these strides.
void copy_strip(const Source& source, Int first, Int count, float* target, Int tap_stride, Int channel_stride) {
    if (source.type == DType::f16)
        copy_strip<std::uint16_t>(source, first, count, target, tap_stride, channel_stride,
                                  [](std::uint32_t bits) { return f16_bits_widened(bits); });
    else if (source.type == DType::bf16)
        copy_strip<std::uint16_t>(source, first, count, target, tap_stride, channel_stride,
                                  [](std::uint32_t bits) { return bits << 16U; });
    else if (source.type == DType::i8)
        copy_strip<std::int8_t>(source, first, count, target, tap_stride, channel_stride,
                                [](std::int8_t whole) { return static_cast<float>(whole); });
    else
        copy_strip<float>(source, first, count, target, tap_stride, channel_stride, std::identity());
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

void transform_filter(const Source& source, const Packing& packing, float* target) {
    const ToomCook::Matrix down = toom_cook(packing.tile[0], packing.kernel[0]).filter;
    const ToomCook::Matrix across = toom_cook(packing.tile[1], packing.kernel[1]).filter;
    const auto width = static_cast<Int>(across.size());
    const Int room = strip * packing.panel, point = packing.panels * packing.panel_size();
    std::vector<float> taps(source.taps * room), half(packing.kernel[0] * width * room);
    for (Int first = 0; first < source.channels; first += strip) {
        const Int count = std::min(strip, source.channels - first);
        copy_strip(source, first, count, taps.data(), room, packing.panel);
        for (Int y = 0; y < packing.kernel[0]; ++y)
            mix_rows(across, &taps[y * packing.kernel[1] * room], room, &half[y * width * room], room, room);
        for (Int x = 0; x < width; ++x)
            mix_rows(down, &half[x * room], width * room, target + x * point + first * packing.panel, width * point,
                     count * packing.panel);
    }
}

std::uint32_t packed_bits(const Packing& packing, const float* row, Int column) {
    const Int lanes = packing.lanes;
    if (packing.storage == DType::f32)
        return std::bit_cast<std::uint32_t>(row[column]);
    if (packing.storage == DType::f16)
        return f16_bits_widened(reinterpret_cast<const std::uint16_t*>(row)[column]);
    if (packing.storage == DType::i8)
        return std::bit_cast<std::uint32_t>(static_cast<float>(reinterpret_cast<const std::int8_t*>(row)[column]));
    const auto word = std::bit_cast<std::uint32_t>(row[column / (2 * lanes) * lanes + column % lanes]);
    return column / lanes % 2 == 0 ? word << 16U : word & 0xFFFF0000U;
}

/// Panel `panel` of matrix `matrix`, in `data`.
Source source_of(const Packing& packing, Int matrix, Int panel, const std::byte* data) {
    const Dims &shape = packing.shape, &strides = packing.source_strides;
    const std::size_t depth_axis = shape.size() - 2;
    const auto size = static_cast<Int>(size_of(packing.source));
    data += size * (packing.offset + panel * packing.panel * strides.back());
    for (std::size_t axis = packing.matrix_axes; axis-- > 0; matrix /= shape[axis])
        data += size * (matrix % shape[axis] * strides[axis]);
    const bool has_taps = depth_axis > packing.matrix_axes;
    return {data,
            packing.source,
            has_taps ? shape[1] : 1,
            shape[depth_axis],
            std::min(packing.panel, shape.back() - panel * packing.panel),
            has_taps ? strides[1] : 0,
            strides[depth_axis],
            strides.back()};
}

} // namespace

void narrow_floats(const Packing& packing, const float* floats, Int count, float* packed) {
    const auto bits = [&](Int i) { return std::bit_cast<std::uint32_t>(floats[i]); };
    if (packing.storage == DType::f32) {
        std::copy_n(floats, count, packed);
    } else if (packing.storage == DType::i8) {
        for (Int i = 0; i < count; ++i)
            reinterpret_cast<std::int8_t*>(packed)[i] = static_cast<std::int8_t>(floats[i]);
    } else if (packing.storage == DType::f16) {
        for (Int i = 0; i < count; ++i)
            reinterpret_cast<std::uint16_t*>(packed)[i] = static_cast<std::uint16_t>(f32_bits_narrowed(bits(i)));
    } else {
        for (Int pair = 0; pair < count; pair += 2 * packing.lanes)
            for (Int lane = pair; lane < pair + packing.lanes; ++lane)
                *packed++ = std::bit_cast<float>(bits(lane) >> 16U | bits(lane + packing.lanes));
    }
}

bool Packing::is_centred() const {
    return coding->form == fusion::Coding::Form::scaled && coding->headers() == 1 &&
           coding->zeros.double_at(0) + static_cast<double>(coding->shift()) == 1 << (coding->bits - 1);
}

bool Packing::is_whole(std::size_t bytes) const {
    const Dims &sizes = coding ? coding->shape : shape, &steps = coding ? coding->strides : source_strides;
    std::vector<std::pair<Int, Int>> axes;
    for (std::size_t axis = 0; axis < sizes.size(); ++axis)
        if (sizes[axis] > 1)
            axes.emplace_back(steps[axis], sizes[axis]);
    std::ranges::sort(axes);
    Int covered = 1;
    for (const auto& [stride, size] : axes)
        covered = stride == covered ? covered * size : -1;
    const Int bits = coding ? coding->bits : 8 * static_cast<Int>(size_of(source));
    return tile.empty() && std::cmp_equal(covered * bits, 8 * bytes);
}

Packing packing_of(const fusion::Plan& plan, const fusion::Stage& stage) {
    const fusion::Primitive& anchor = plan.program[stage.anchor];
    const fusion::Layout& view = stage.operands[1];
    const Int lanes = plan.options.machine.lanes;
    Packing packing{.panel = stage.tile.vectors * lanes, .source_strides = fusion::numbers_of(view.strides)};
    packing.offset = view.offset.value();
    packing.matrix_axes = anchor.kind == Kind::conv ? 1 : view.strides.size() - 2;
    packing.source = plan.weights_of(stage).dtype();
    packing.storage = stage.storage;
    packing.lanes = lanes;
    packing.kernel = anchor.window.kernel;
    packing.row = packing.panel * plan.step_bytes(stage) / 4;
    if (anchor.is_sparse() && stage.storage == DType::f32 && packing.row % 256 == 0)
        packing.row += 16; // such rows would all fall in the same sets of the cache
    Dims& shape = packing.shape;
    for (const fusion::Size& size : plan.program[anchor.operands[1]].shape)
        shape.push_back(shape.size() < packing.matrix_axes && view.strides[shape.size()] == 0 ? 1 : size.value());
    if (anchor.coding) {
        packing.coding = *anchor.coding;
        packing.dot = plan.options.machine.dot;
        packing.group = stage.group;
        shape[shape.size() - 2] = anchor.coding->blocks();
        shape[0] = anchor.kind == Kind::conv ? anchor.coding->shape[0] : shape[0];
    }
    // So that uses of one matrix at different ranks pack alike.
    for (; anchor.kind == Kind::matmul && packing.matrix_axes > 0 && shape[0] == 1; --packing.matrix_axes) {
        shape.erase(shape.begin());
        packing.source_strides.erase(packing.source_strides.begin());
    }
    packing.panels = fusion::ceil_div(shape.back(), packing.panel);
    packing.matrices = fusion::product(std::span(shape).first(packing.matrix_axes));
    packing.depth = fusion::product(std::span(shape).first(shape.size() - 1).subspan(packing.matrix_axes));
    if (!anchor.window.tile.empty()) {
        packing.tile = anchor.window.tile;
        packing.matrices = fusion::winograd_points(anchor.window);
        packing.depth = shape[2];
    }
    return packing;
}

Dims Packing::strides(std::size_t rank) const {
    Dims result(rank);
    Int step = row;
    for (std::size_t axis = shape.size() - 1; axis-- > 0;) {
        step *= axis + 1 == matrix_axes ? panels : 1;
        result[axis + rank - shape.size()] = axis < matrix_axes && shape[axis] == 1 ? 0 : step;
        step *= shape[axis];
    }
    return result;
}

void pack(const Packing& packing, Int panel, const std::byte* source, float* packed, Remainders& remainders) {
    if (packing.coding) {
        pack_codes(packing, panel, source, packed, remainders);
        return;
    }
    packed += panel * packing.panel_size();
    if (!packing.tile.empty()) {
        transform_filter(source_of(packing, 0, panel, source), packing, packed);
        return;
    }
    std::vector<float> wide;
    for (Int matrix = 0; matrix < packing.matrices; ++matrix) {
        const Source from = source_of(packing, matrix, panel, source);
        float* const target = packed + matrix * packing.panels * packing.panel_size();
        for (Int channel = 0; channel < from.channels; channel += strip) {
            const Int count = std::min(strip, from.channels - channel), room = strip * packing.panel;
            if (packing.storage == DType::f32) {
                copy_strip(from, channel, count, target + channel * packing.row, from.channels * packing.row,
                           packing.row);
                continue;
            }
            wide.resize(from.taps * room);
            copy_strip(from, channel, count, wide.data(), room, packing.panel);
            for (Int tap = 0; tap < from.taps; ++tap)
                narrow_floats(packing, &wide[tap * room], count * packing.panel,
                              target + (tap * from.channels + channel) * packing.row);
        }
    }
}

void unpack(const Packing& packing, Int panel, const float* packed, std::span<const std::uint32_t> table,
            std::byte* source) {
    if (packing.coding) {
        unpack_codes(packing, panel, packed, table, source);
        return;
    }
    for (Int matrix = 0; matrix < packing.matrices; ++matrix) {
        const Source to = source_of(packing, matrix, panel, source);
        std::byte* const start = source + (to.data - source);
        const float* row = packed + (matrix * packing.panels + panel) * packing.panel_size();
        for (Int step = 0; step < packing.depth; ++step, row += packing.row) {
            const Int first = step / to.channels * to.tap_stride + step % to.channels * to.channel_stride;
            for (Int column = 0; column < to.columns; ++column) {
                const std::uint32_t bits = packed_bits(packing, row, column);
                const Int at = first + column * to.column_stride;
                if (fusion::is_half(to.type))
                    reinterpret_cast<std::uint16_t*>(start)[at] =
                        to.type == DType::f16 ? f32_bits_narrowed(bits) : bits >> 16U;
                else if (to.type == DType::i8)
                    reinterpret_cast<std::int8_t*>(start)[at] = static_cast<std::int8_t>(std::bit_cast<float>(bits));
                else
                    reinterpret_cast<std::uint32_t*>(start)[at] = bits;
            }
        }
    }
}

} // namespace reweave::codegen
