// Operators that read an image at positions that are not whole.
#include "ops/sampling.hpp"

#include "ops/product.hpp"
#include "ops/window.hpp"

#include <algorithm>
#include <cmath>

namespace reweave::ops {
namespace {

using I = std::int64_t;
using Taps = std::vector<Tap>;

/// The taps of a point, from those on the earlier axes and those on one more of `size` elements.
Taps crossed(const Taps& earlier, const Taps& next, I size) {
    Taps all;
    all.reserve(earlier.size() * next.size());
    for (const Tap& a : earlier)
        for (const Tap& b : next)
            all.push_back({a.at * size + b.at, a.weight * b.weight});
    return all;
}

double sample(const Reals& values, I first, const Taps& taps) {
    double total = 0;
    for (const Tap& tap : taps)
        total += tap.weight * values[first + tap.at];
    return total;
}

struct Sampler {
    enum class Mode : std::uint8_t { linear, nearest, cubic };
    enum class Padding : std::uint8_t { zeros, border, reflection };

    Mode mode = Mode::linear;
    Padding padding = Padding::zeros;
    bool align_corners = false;

    /// Brings a position into the image, as the padding says.
    [[nodiscard]] double folded(double x, double size) const {
        if (padding == Padding::reflection && size > 1) {
            const double low = align_corners ? 0 : -0.5;
            const double span = align_corners ? size - 1 : size;
            const double phase = std::fmod(std::abs(x - low), 2 * span);
            x = low + (phase > span ? 2 * span - phase : phase);
        }
        return padding == Padding::zeros ? x : std::clamp(x, 0.0, size - 1);
    }

    [[nodiscard]] Taps taps(double x, I length) const {
        const auto size = static_cast<double>(length);
        x = mode == Mode::cubic ? x : folded(x, size);
        const int reach = mode == Mode::cubic ? 2 : 1;
        Taps found;
        for (int i = 1 - reach; i <= (mode == Mode::nearest ? 0 : reach); ++i) {
            const double at = mode == Mode::nearest ? std::nearbyint(x) : std::floor(x) + i;
            const double distance = mode == Mode::nearest ? 0 : std::abs(at - x);
            if (const double inside = folded(at, size); inside >= 0 && inside < size)
                found.push_back(
                    {static_cast<I>(inside), mode == Mode::cubic ? cubic_weight(distance, -0.75) : 1 - distance});
        }
        return found;
    }
};

void infer_grid_sample(const Site& site) {
    const Shape& ranked = site.shape(site.shape(0).has_rank() ? 0 : 1);
    if (!ranked.has_rank())
        return;
    require(ranked.rank() >= 3, "a GridSample needs a batch, channels and a spatial dimension");
    const SymDims image = site.dims(0, ranked.rank());
    SymDims dims = site.dims(1, ranked.rank());
    unify(dims.back(), std::ssize(dims) - 2);
    dims.pop_back();
    dims[0] = unify(dims[0], image[0]);
    dims.insert(dims.begin() + 1, image[1]);
    site.set(std::move(dims));
}

void grid_sample(const Call& call) {
    const Sampler sampler{static_cast<Sampler::Mode>(call.choice("mode", {"linear", "nearest", "cubic"})),
                          static_cast<Sampler::Padding>(call.choice("padding_mode", {"zeros", "border", "reflection"})),
                          call.flag("align_corners")};
    const Ints image = spatial(call[0].shape());
    const Ints shape = call.sizes();
    const I points = count(shape, 2);
    const I area = count(image);
    require(area > 0, "an empty image cannot be sampled");
    const Reals x = reals(call[0]);
    const Reals grid = reals(call[1]);
    const DType precision = accumulator_type(call.dtype(1));
    Reals y(count(shape));
    for (I point = 0; point < shape[0] * points; ++point) {
        Taps taps{{0, 1}};
        for (std::size_t axis = 0; axis < image.size(); ++axis) {
            // The grid lists the innermost axis first.
            const double unit = (grid[(point + 1) * image.size() - 1 - axis] + 1) / 2;
            const auto size = static_cast<double>(image[axis]);
            const double at = sampler.align_corners ? unit * (size - 1) : unit * size - 0.5;
            taps = crossed(taps, sampler.taps(precision == DType::f32 ? static_cast<float>(at) : at, image[axis]),
                           image[axis]);
        }
        for (I plane = point / points * shape[1]; plane < (point / points + 1) * shape[1]; ++plane)
            y[plane * points + point % points] = sample(x, plane * area, taps);
    }
    call.give(y);
}

void infer_roi_align(const Site& site) {
    const Dim regions = unify(site.dims(1, 2)[0], site.dims(2, 1)[0]);
    site.expect(1, {regions, 4});
    site.set(SymDims{regions, site.dims(0, 4)[1], site.attributes.get_int("output_height", 1),
                     site.attributes.get_int("output_width", 1)});
}

/// The taps of each sample of each bin, along one side of a region.
std::vector<std::vector<Taps>> bin_samples(const Call& call, double start, double end, I bins, I size) {
    const bool centred = call.choice("coordinate_transformation_mode", {"half_pixel", "output_half_pixel"}) == 0;
    const double scale = call.attributes.get_float("spatial_scale", 1);
    const double length = centred ? (end - start) * scale : std::max((end - start) * scale, 1.0);
    const double bin = length / static_cast<double>(bins);
    const I ratio = call.attributes.get_int("sampling_ratio", 0);
    const double samples = ratio > 0 ? static_cast<double>(ratio) : std::ceil(bin);
    if (!(samples < 0x1p16))
        fail("a region of interest is too large");
    std::vector<std::vector<Taps>> all(bins);
    for (I i = 0; i < bins; ++i) {
        for (int k = 0; k < samples; ++k) {
            const double x = start * scale - (centred ? 0.5 : 0) + (static_cast<double>(i) + (k + 0.5) / samples) * bin;
            const bool near = x >= -1 && x <= static_cast<double>(size) && size > 0;
            all[i].push_back(near ? Sampler{.padding = Sampler::Padding::border}.taps(x, size) : Taps{});
        }
    }
    return all;
}

/// In `max` mode ONNX takes the largest weighted corner, not the largest interpolated value.
double pool_bin(const Reals& values, I first, const std::vector<Taps>& samples, bool largest) {
    double result = 0;
    for (std::size_t i = 0; i < samples.size(); ++i) {
        if (!largest) {
            result += sample(values, first, samples[i]) / static_cast<double>(samples.size());
            continue;
        }
        double peak = samples[i].empty() ? 0 : -HUGE_VAL;
        for (const Tap& tap : samples[i])
            peak = std::max(peak, tap.weight * values[first + tap.at]);
        result = i == 0 ? peak : std::max(result, peak);
    }
    return result;
}

void roi_align(const Call& call) {
    const bool largest = call.choice("mode", {"avg", "max"}) == 1;
    const Ints& image = call[0].shape();
    const Ints shape = call.sizes();
    const Reals x = reals(call[0]);
    const Reals boxes = reals(call[1]);
    const I bins = shape[2] * shape[3];
    Reals y(count(shape));
    for (I region = 0; region < shape[0]; ++region) {
        const I batch = checked_index(call[2].int_at(region), image[0]);
        const auto rows = bin_samples(call, boxes[4 * region + 1], boxes[4 * region + 3], shape[2], image[2]);
        const auto columns = bin_samples(call, boxes[4 * region], boxes[4 * region + 2], shape[3], image[3]);
        for (I bin = 0; bin < bins; ++bin) {
            std::vector<Taps> samples;
            for (const Taps& row : rows[bin / shape[3]])
                for (const Taps& column : columns[bin % shape[3]])
                    samples.push_back(crossed(row, column, image[3]));
            for (I c = 0; c < shape[1]; ++c)
                y[(region * shape[1] + c) * bins + bin] =
                    pool_bin(x, (batch * image[1] + c) * image[2] * image[3], samples, largest);
        }
    }
    call.give(y);
}

void infer_deformable(const Site& site) {
    infer_convolution(site, 1, 3);
    const I groups = site.attributes.get_int("offset_group", 1);
    require(groups >= 1, "attribute 'offset_group' must be positive");
    if (!site.outputs[0].shape.has_rank())
        return;
    SymDims dims = site.outputs[0].shape.dims();
    const Dim channels = site.dims(0, dims.size())[1];
    require(!channels.is_known() || channels.value() % groups == 0, "'offset_group' must divide the channels");
    dims[1] = product(site.dims(1, dims.size()), 2, dims.size()) * groups;
    site.expect(4, dims);
    dims[1] = dims[1] * (std::ssize(dims) - 2);
    site.expect(2, dims);
}

/// Samples the image into [batch, channels, kernel positions, windows], and multiplies by the weights.
void deformable(const Call& call) {
    const Ints shape = call.sizes();
    const Ints image = spatial(call[0].shape());
    const Ints kernel = spatial(call[1].shape());
    const Window window(call, Shape::of(kernel).dims());
    const I groups = call.attributes.get_int("offset_group", 1);
    const I channels = call[0].shape()[1] / groups;
    const I positions = count(kernel);
    const I windows = count(shape, 2);
    const Reals x = reals(call[0]);
    const Reals offsets = reals(call[2]);
    const Reals mask = call.has(4) ? reals(call[4]) : Reals(count({shape[0], groups, positions, windows}), 1);
    Reals columns(count({shape[0], groups * channels, positions, windows}));
    Ints tap(kernel.size());
    Ints place(kernel.size());
    for (I row = 0; row < shape[0] * groups * positions; ++row, advance(tap, kernel)) {
        for (I w = 0; w < windows; ++w, advance(place, spatial(shape))) {
            Taps taps{{0, mask[row * windows + w]}};
            for (std::size_t axis = 0; axis < kernel.size(); ++axis) {
                const I at =
                    place[axis] * window.strides[axis] + tap[axis] * window.dilations[axis] - window.pads[axis];
                const double shift = offsets[(row * kernel.size() + axis) * windows + w];
                taps = crossed(taps, Sampler().taps(static_cast<double>(at) + shift, image[axis]), image[axis]);
            }
            for (I plane = row / positions * channels; plane < (row / positions + 1) * channels; ++plane)
                columns[(plane * positions + row % positions) * windows + w] = sample(x, plane * count(image), taps);
        }
    }
    const I parts = call.attributes.get_int("group", 1);
    const I depth = count(call[1].shape(), 1);
    const Tensor result = matmul(cast(call[1], DType::f64).reshaped({parts, shape[1] / parts, depth}),
                                 Tensor::of({shape[0], parts, depth, windows}, columns));
    call.give(call.has(3) ? compute("Add", {result, cast(call[3], DType::f64).reshaped({parts, shape[1] / parts, 1})})
                          : result);
}

} // namespace

Family sampling_operators() {
    return {
        {"GridSample", one_to_many, shapes_only, infer_grid_sample, grid_sample},
        {"RoiAlign", many_to_many, shapes_only, infer_roi_align, roi_align},
        {"DeformConv", many_to_many, shapes_only, infer_deformable, deformable},
        {"AffineGrid", many_to_many, 1},
    };
}

} // namespace reweave::ops
