// Operators that cut, join, pad and repeat tensors.
#include "ops/arrays.hpp"

#include <algorithm>
#include <limits>
#include <numeric>

namespace reweave::ops {
namespace {

/// The input `i` as axes of the first input, or else its first `fallback` axes.
std::optional<Ints> axes_input(const Site& site, std::size_t i, std::size_t fallback) {
    Ints leading(fallback);
    std::iota(leading.begin(), leading.end(), 0);
    const std::optional<Ints> axes = site.has(i) ? site.ints(i) : leading;
    return axes ? std::optional(checked_axes(*axes, site.shape(0).rank())) : std::nullopt;
}

/// An end of a slice, counted from the front and clamped; nothing if its sign cannot be told.
std::optional<Dim> slice_end(const Dim& index, const Dim& size, const Dim& low, const Dim& high) {
    // ONNX spells "to the end" as the largest integer of either width.
    constexpr std::int64_t far = std::numeric_limits<std::int32_t>::max();
    if (!size.is_known() && index.is_known() && (index.value() >= far || index.value() <= -far))
        return index.value() > 0 ? high : (low == -1 || high == size ? low : min(low, high));
    if (index == size)
        return high;
    if (ir::is_at_most(0, index))
        return index == 0 && high == size ? index : min(index, high);
    if (ir::is_at_most(index, -1))
        return high == size ? max(index + size, low) : min(max(index + size, low), high);
    return std::nullopt;
}

struct Cut {
    Dim start, length;
};

std::optional<Cut> cut(const Dim& start, const Dim& end, std::int64_t step, const Dim& size) {
    require(step != 0, "a step of a Slice cannot be 0");
    // Backwards to the largest integer is nothing in ONNX, but everything in ONNX Runtime.
    if (step < 0 &&
        (end == std::numeric_limits<std::int32_t>::max() || end == std::numeric_limits<std::int64_t>::max()))
        return std::nullopt;
    const Dim high = step > 0 ? size : size - 1;
    const std::optional<Dim> first = slice_end(start, size, 0, high);
    const std::optional<Dim> last = slice_end(end, size, step > 0 ? 0 : -1, high);
    if (!first || !last)
        return std::nullopt;
    const Dim distance = step > 0 ? *last - *first : *first - *last;
    const std::int64_t stride = std::abs(std::max(step, -std::numeric_limits<std::int64_t>::max()));
    return Cut{*first, ceil_div(distance == size ? size : max(distance, 0), stride)};
}

void infer_slice(const Site& site) {
    if (!site.shape(0).has_rank())
        return;
    SymDims dims = site.shape(0).dims();
    const std::optional<SymDims> starts = site.list(1);
    const std::optional<SymDims> ends = site.list(2);
    const std::optional<Ints> axes =
        starts || site.has(3) ? axes_input(site, 3, starts ? starts->size() : 0) : std::nullopt;
    if (!axes)
        return site.set(site.unknowns(dims.size()));
    const std::optional<SymDims> steps = site.has(4) ? site.list(4) : SymDims(axes->size(), 1);
    for (const auto* list : {&starts, &ends, &steps})
        require(!*list || (*list)->size() == axes->size(), "the lists of a Slice differ in length");
    for (std::size_t i = 0; i < axes->size(); ++i) {
        Dim& size = dims[(*axes)[i]];
        const bool told = starts && ends && steps && (*steps)[i].is_known();
        const std::optional<Cut> part = told ? cut((*starts)[i], (*ends)[i], (*steps)[i].value(), size) : std::nullopt;
        size = part ? part->length : site.unknown((*axes)[i]);
    }
    site.set(std::move(dims));
}

void slice_kernel(const Call& call) {
    if (!call.outputs[0].shape.is_static())
        fail<Unsupported>("unsupported Slice: with a negative step and the largest integer as its end, ONNX and ONNX "
                          "Runtime disagree on the result; end at the smallest integer instead");
    const Ints starts = *call.ints(1);
    const Ints ends = *call.ints(2);
    const Ints axes = *axes_input(call, 3, starts.size());
    const Ints steps = call.has(4) ? *call.ints(4) : Ints(axes.size(), 1);
    Ints strides = strides_of(call[0].shape());
    std::int64_t offset = 0;
    for (std::size_t i = 0; i < axes.size(); ++i) {
        const Cut part = *cut(starts[i], ends[i], steps[i], call.shape(0)[axes[i]]);
        offset += part.start.value() * strides[axes[i]];
        strides[axes[i]] *= part.length.value() > 1 ? steps[i] : 0;
    }
    call.give(strided_copy(call[0], call.sizes(), strides, offset));
}

void infer_concat(const Site& site) {
    const auto ranked = std::ranges::find_if(site.inputs, [](const Facts* input) { return input->shape.has_rank(); });
    if (site.inputs.size() == 1 && ranked == site.inputs.end())
        return same_shape(site);
    if (ranked == site.inputs.end())
        return;
    SymDims dims = (*ranked)->shape.dims();
    const std::size_t axis = checked_axis(site.attributes.get_int("axis", 0), dims.size());
    dims[axis] = 0;
    for (std::size_t i = 0; i < site.inputs.size(); ++i) {
        const SymDims part = site.dims(i, dims.size());
        for (std::size_t at = 0; at < dims.size(); ++at)
            dims[at] = at == axis ? dims[at] + part[at] : unify(dims[at], part[at]);
    }
    site.set(std::move(dims));
}

void concat(const Call& call) {
    std::vector<Tensor> parts(call.inputs.size());
    for (std::size_t i = 0; i < parts.size(); ++i)
        parts[i] = call[i];
    call.give(concatenate(parts, call.axis(0)));
}

void infer_split(const Site& site) {
    const std::int64_t pieces = std::ssize(site.outputs);
    require(site.attributes.get_int("num_outputs", pieces) == pieces, "'num_outputs' is not the number of outputs");
    require(!site.has(1) || !site.attributes.has("num_outputs"), "a Split cannot have both sizes and 'num_outputs'");
    site.expect(1, {pieces});
    if (!site.shape(0).has_rank())
        return;
    SymDims dims = site.shape(0).dims();
    const std::size_t axis = site.axis(0);
    SymDims sizes(pieces, ceil_div(dims[axis], pieces));
    sizes.back() = dims[axis] - sizes[0] * (pieces - 1);
    if (site.has(1)) {
        const std::optional<SymDims> given = site.list(1);
        sizes = given ? *given : site.unknowns(pieces);
        if (!ir::is_equal(std::accumulate(sizes.begin(), sizes.end(), Dim(0)), dims[axis])
                 .value_or(!numbers(sizes) || !dims[axis].is_known()))
            fail<TypeError>("the sizes ", Shape(sizes), " do not add up to ", dims[axis]);
    }
    for (std::size_t slot = 0; slot < sizes.size(); ++slot) {
        dims[axis] = as_size(sizes[slot]);
        site.set(dims, slot);
    }
}

void split(const Call& call) {
    const std::size_t axis = call.axis(0);
    std::int64_t start = 0;
    for (std::size_t slot = 0; slot < call.results.size(); ++slot) {
        const std::int64_t length = call.sizes(slot)[axis];
        call.give(slice(call[0], axis, start, length), slot);
        start += length;
    }
}

void infer_pad(const Site& site) {
    site.expect_one_element(2);
    const std::optional<SymDims> pads = site.list(1);
    if (!site.shape(0).has_rank()) {
        if (pads && std::ranges::count(*pads, Dim(0)) == std::ssize(*pads))
            same_shape(site);
        return;
    }
    SymDims dims = site.shape(0).dims();
    const std::optional<Ints> axes = axes_input(site, 3, dims.size());
    if (!axes)
        return site.set(site.unknowns(dims.size()));
    require(!pads || pads->size() == 2 * axes->size(), "a Pad needs two pads for each axis");
    for (std::size_t i = 0; i < axes->size(); ++i) {
        Dim& size = dims[(*axes)[i]];
        const bool told = pads && !ir::is_arbitrary((*pads)[i]) && !ir::is_arbitrary((*pads)[i + axes->size()]);
        size = told ? size + (*pads)[i] + (*pads)[i + axes->size()] : site.unknown((*axes)[i]);
    }
    site.set(std::move(dims));
}

enum class PadMode : std::uint8_t { constant, reflect, edge, wrap };

/// Where position `at` of an axis of `size` elements reads; -1 for the constant.
std::int64_t padded_source(std::int64_t at, std::int64_t size, PadMode mode) {
    if (at >= 0 && at < size)
        return at;
    if (mode == PadMode::constant)
        return -1;
    if (size <= 0)
        fail("an empty axis can only be padded with a constant");
    if (mode == PadMode::edge || size == 1)
        return at < 0 ? 0 : size - 1;
    const std::int64_t period = mode == PadMode::wrap ? size : 2 * size - 2;
    const std::int64_t phase = (at % period + period) % period;
    return phase < size ? phase : period - phase;
}

void pad(const Call& call) {
    const auto mode = static_cast<PadMode>(call.choice("mode", {"constant", "reflect", "edge", "wrap"}));
    const Ints pads = *call.ints(1);
    const Ints axes = *axes_input(call, 3, call[0].rank());
    constexpr std::int64_t limit = std::int64_t{1} << 56U;
    require(std::ranges::all_of(pads, [](std::int64_t n) { return n > -limit && n < limit; }), "a pad is too large");
    Tensor result = call[0];
    for (std::size_t i = 0; i < axes.size(); ++i) {
        const std::int64_t before = pads[i];
        const std::int64_t after = pads[i + axes.size()];
        if (before == 0 && after == 0)
            continue;
        // Negative pads crop first; what is left is what gets reflected or wrapped.
        const std::int64_t cropped = std::max<std::int64_t>(-before, 0);
        const std::int64_t kept = result.shape()[axes[i]] - cropped + std::min<std::int64_t>(after, 0);
        Ints sources(call.sizes()[axes[i]]);
        for (std::int64_t at = 0; at < std::ssize(sources); ++at) {
            const std::int64_t source = padded_source(at - before - cropped, kept, mode);
            sources[at] = source < 0 ? -1 : source + cropped;
        }
        result = take(result, axes[i], sources, call.has(2) ? call[2] : Tensor());
    }
    call.give(result);
}

void infer_expand(const Site& site) {
    require(site.shape(1).rank() <= 1, "the shape of an Expand must be a list");
    std::optional<SymDims> target = site.list(1);
    if (!target)
        return;
    std::ranges::transform(*target, target->begin(), as_size);
    site.set(broadcast(site.shape(0), std::move(*target)));
}

void infer_tile(const Site& site) {
    const std::optional<SymDims> repeats = site.list(1);
    if (!repeats) {
        if (site.shape(0).has_rank())
            site.set(site.unknowns(site.shape(0).rank()));
        return;
    }
    SymDims dims = site.dims(0, repeats->size());
    for (std::size_t i = 0; i < dims.size(); ++i)
        dims[i] = dims[i] * as_size((*repeats)[i]);
    site.set(std::move(dims));
}

void tile(const Call& call) {
    const Ints repeats = *call.ints(1);
    const Ints source = strides_of(call[0].shape());
    Ints shape;
    Ints strides;
    for (std::size_t i = 0; i < repeats.size(); ++i) {
        shape.insert(shape.end(), {repeats[i], call[0].shape()[i]});
        strides.insert(strides.end(), {0, source[i]});
    }
    call.give(strided_copy(call[0], shape, strides));
}

} // namespace

Family slicing_operators() {
    return {
        {"Slice", one_to_one, 1, infer_slice, slice_kernel, nullptr, 1},
        {"Concat", one_to_one, shapes_only, infer_concat, concat, nullptr, 0xFF},
        {"Split", one_to_one, 1, infer_split, split, nullptr, 1},
        {"Pad", one_to_many, 1, infer_pad, pad},
        {"Expand", one_to_many, 1, infer_expand, [](const Call& call) { call.give(expand(call[0], call.sizes())); },
         nullptr, 1},
        {"Tile", one_to_many, 1, infer_tile, tile, nullptr, 1},
        {"CenterCropPad", one_to_many, 1},
    };
}

} // namespace reweave::ops
