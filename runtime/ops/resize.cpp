// Resize. Every mode is separable, so it works on one axis at a time.
#include "ops/sampling.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace reweave::ops {
namespace {

using I = std::int64_t;

enum class Transform : std::uint8_t { half_pixel, symmetric, pytorch, align_corners, asymmetric, crop };

/// Older opsets need an empty tensor where an input is left out.
bool is_given(const Site& site, std::size_t i) {
    return site.has(i) && site.shape(i) != Shape(SymDims{0});
}

Ints resized_axes(const Site& site) {
    Ints all(site.shape(0).rank());
    std::iota(all.begin(), all.end(), 0);
    return checked_axes(site.attributes.get_ints("axes", all), all.size());
}

/// The one scale that `keep_aspect_ratio_policy` asks for; nothing if the axes stretch apart.
std::optional<float> common_scale(const Site& site, const Ints& from, const Ints& to) {
    const std::size_t policy = site.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
    std::optional<float> scale;
    for (std::size_t i = 0; i < from.size() && policy != 0; ++i) {
        const float ratio = static_cast<float>(to[i]) / static_cast<float>(std::max<I>(from[i], 1));
        scale = !scale || (policy == 1 ? ratio < *scale : ratio > *scale) ? ratio : *scale;
    }
    return scale;
}

I to_size(float size) {
    require(size >= 0 && size < 0x1p56F, "a scale of a Resize is out of range");
    return static_cast<I>(size);
}

std::optional<Dim> scaled(const Dim& size, double scale) {
    require(scale > 0 && scale < 0x1p31, "a scale of a Resize is out of range");
    if (scale == 1)
        return size;
    if (size.is_known())
        return to_size(static_cast<float>(size.value()) * static_cast<float>(scale));
    // A scale of few bits multiplies without rounding.
    const double sixteenths = scale * 16;
    return sixteenths == std::floor(sixteenths) ? std::optional(floor_div(size * static_cast<I>(sixteenths), 16))
                                                : std::nullopt;
}

/// The new sizes of the resized axes, from their old ones.
SymDims new_sizes(const Site& site, const SymDims& old) {
    SymDims sizes = site.unknowns(old.size());
    const std::size_t operand = is_given(site, 3) ? 3 : 2;
    require(is_given(site, operand), "a Resize needs scales or sizes");
    require(operand == 2 || !is_given(site, 2) || !site.shape(2).is_static(),
            "a Resize cannot have both scales and sizes");
    site.expect(operand, {std::ssize(old)});
    if (operand == 2) {
        if (const Tensor& scales = site.inputs[2]->constant)
            for (std::size_t i = 0; i < old.size(); ++i)
                sizes[i] = scaled(old[i], scales.double_at(i)).value_or(sizes[i]);
        return sizes;
    }
    const SymDims wanted = site.list(3).value_or(sizes);
    if (site.attributes.get_string("keep_aspect_ratio_policy", "stretch") == "stretch") {
        std::ranges::transform(wanted, sizes.begin(), as_size);
    } else if (const auto from = numbers(old), to = numbers(wanted); from && to) {
        for (std::size_t i = 0; i < old.size(); ++i)
            sizes[i] = to_size(std::round(*common_scale(site, *from, *to) * static_cast<float>((*from)[i])));
    }
    return sizes;
}

SymDims sizes_along(const Shape& shape, const Ints& axes) {
    SymDims sizes(axes.size());
    std::ranges::transform(axes, sizes.begin(), [&](I axis) { return shape[axis]; });
    return sizes;
}

void infer_resize(const Site& site) {
    if (!site.shape(0).has_rank())
        return;
    const Ints axes = resized_axes(site);
    const SymDims sizes = new_sizes(site, sizes_along(site.shape(0), axes));
    SymDims dims = site.shape(0).dims();
    for (std::size_t i = 0; i < axes.size(); ++i)
        dims[axes[i]] = sizes[i];
    site.set(std::move(dims));
}

/// How the positions of one axis of the result lie on the input's.
struct Axis {
    std::size_t index;
    I from, to;
    float scale, start = 0, end = 1;
    Transform transform;

    /// In `float`, as in ONNX Runtime: which neighbour is nearest can hang on the last bit.
    [[nodiscard]] float source(I position) const {
        const auto x = static_cast<float>(position);
        const auto last = static_cast<float>(from - 1);
        const auto steps = static_cast<float>(to - 1);
        const float centred = (x + 0.5F) / scale - 0.5F;
        switch (transform) {
        case Transform::half_pixel: return centred;
        case Transform::symmetric: return (last + 1) / 2 * (1 - (steps + 1) / (scale * (last + 1))) + centred;
        case Transform::pytorch: return to > 1 ? centred : 0;
        case Transform::align_corners: return to > 1 ? x * last / steps : 0;
        case Transform::asymmetric: return x / scale;
        default: return to > 1 ? start * last + x * (end - start) * last / steps : 0.5F * (start + end) * last;
        }
    }

    [[nodiscard]] bool is_outside(float x) const {
        return transform == Transform::crop && !(x >= 0 && x <= static_cast<float>(from - 1));
    }
};

Tensor nearest(const Call& call, const Tensor& data, const Axis& axis) {
    const std::size_t mode = call.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"});
    Ints sources(axis.to);
    for (I i = 0; i < axis.to; ++i) {
        const double x = axis.is_outside(axis.source(i)) ? 0 : axis.source(i);
        const double rounded = mode % 3 == 0 ? std::ceil(mode == 0 ? x - 0.5 : x) : std::floor(mode == 1 ? x + 0.5 : x);
        sources[i] = static_cast<I>(std::clamp(rounded, 0.0, static_cast<double>(axis.from - 1)));
    }
    return take(data, axis.index, sources);
}

std::vector<Tap> filter_taps(const Call& call, const Axis& axis, double x, bool cubic) {
    const double stretch = call.flag("antialias") ? std::min(axis.scale, 1.0F) : 1;
    const double radius = (cubic ? 2 : 1) / stretch;
    const double a = call.attributes.get_float("cubic_coeff_a", -0.75F);
    const bool inside_only = call.flag("exclude_outside");
    std::vector<Tap> taps;
    double total = 0;
    for (auto at = static_cast<I>(std::floor(x - radius)) + 1; static_cast<double>(at) < x + radius; ++at) {
        const double distance = std::abs(static_cast<double>(at) - x) * stretch;
        const double weight = cubic ? cubic_weight(distance, a) : 1 - distance;
        if (!inside_only || (at >= 0 && at < axis.from)) {
            taps.push_back({std::clamp<I>(at, 0, axis.from - 1), weight});
            total += weight;
        }
    }
    for (Tap& tap : taps)
        tap.weight /= total;
    return taps;
}

Tensor interpolate(const Call& call, const Tensor& data, const Axis& axis, bool cubic) {
    Ints shape = data.shape();
    const Lanes lanes(shape, axis.index);
    shape[axis.index] = axis.to;
    const Reals x = reals(data);
    Reals y(count(shape));
    for (I i = 0; i < axis.to; ++i) {
        if (axis.is_outside(axis.source(i)))
            continue;
        for (const Tap& tap : filter_taps(call, axis, axis.source(i), cubic))
            for (I outer = 0; outer < lanes.outer; ++outer)
                for (I j = 0; j < lanes.inner; ++j)
                    y[(outer * axis.to + i) * lanes.inner + j] +=
                        tap.weight * x[(outer * axis.from + tap.at) * lanes.inner + j];
    }
    return Tensor::of(shape, y);
}

std::vector<Axis> plan(const Call& call) {
    const auto transform = static_cast<Transform>(
        call.choice("coordinate_transformation_mode", {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel",
                                                       "align_corners", "asymmetric", "tf_crop_and_resize"}));
    const Ints indices = resized_axes(call);
    const Ints from = *numbers(sizes_along(call.shape(0), indices));
    const std::optional<float> common = is_given(call, 3) ? common_scale(call, from, *call.ints(3)) : std::nullopt;
    std::vector<Axis> axes;
    for (std::size_t i = 0; i < indices.size(); ++i) {
        const I to = call.sizes()[indices[i]];
        require(from[i] > 0, "an empty axis cannot be resized");
        const float ratio = static_cast<float>(to) / static_cast<float>(from[i]);
        const float scale = is_given(call, 3) ? common.value_or(ratio) : static_cast<float>(call[2].double_at(i));
        Axis axis{static_cast<std::size_t>(indices[i]), from[i], to, scale, 0, 1, transform};
        if (transform == Transform::crop) {
            require(call.has(1) && call[1].size() == 2 * indices.size(),
                    "'roi' needs a start and an end for each axis");
            axis.start = static_cast<float>(call[1].double_at(i));
            axis.end = static_cast<float>(call[1].double_at(i + indices.size()));
        }
        if (transform == Transform::align_corners && !is_given(call, 3) &&
            scale * static_cast<float>(from[i]) != static_cast<float>(to))
            fail<Unsupported>("unsupported Resize: with 'align_corners' and a scale that gives no whole size, ONNX and "
                              "ONNX Runtime disagree on the result; give sizes instead");
        if (scale != 1 || axis.start != 0 || axis.end != 1)
            axes.push_back(axis);
    }
    return axes;
}

void resize(const Call& call) {
    const std::size_t mode = call.choice("mode", {"nearest", "linear", "cubic"});
    const std::vector<Axis> axes = plan(call);
    Tensor result = call[0];
    for (const Axis& axis : axes)
        result = mode == 0 ? nearest(call, result, axis) : interpolate(call, result, axis, mode == 2);
    for (const Axis& axis : axes) {
        if (axis.transform != Transform::crop)
            continue;
        Ints kept(axis.to);
        for (I i = 0; i < axis.to; ++i)
            kept[i] = axis.is_outside(axis.source(i)) ? -1 : i;
        result = take(result, axis.index, kept,
                      Tensor::scalar(result.dtype(), call.attributes.get_float("extrapolation_value", 0)));
    }
    call.give(result);
}

} // namespace

Family resize_operators() {
    return {{"Resize", one_to_many, 2, infer_resize, resize,
             [](const Site& site) { return 4 * typical_count(site.outputs[0].shape); }}};
}

} // namespace reweave::ops
