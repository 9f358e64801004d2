// Pooling over windows, and over whole planes.
#include "ops/window.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

namespace reweave::ops {
namespace {

using I = std::int64_t;

Window pooling_window(const Site& site) {
    const Ints kernel = site.attributes.get_ints("kernel_shape");
    require(!kernel.empty(), "attribute 'kernel_shape' is empty");
    return {site, Shape::of(kernel).dims()};
}

void infer_pool(const Site& site) {
    const Window window = pooling_window(site);
    const SymDims input = site.dims(0, window.kernel.size() + 2);
    SymDims dims = window.slide(std::span(input).subspan(2));
    dims.insert(dims.begin(), {input[0], input[1]});
    site.set(dims);
    site.set(dims, 1);
}

double pool_flops(const Site& site) {
    return typical_count(site.outputs[0].shape) * typical_count(Shape::of(site.attributes.get_ints("kernel_shape")));
}

/// Calls `visit(result, source)` with flat positions, for every position of every window, in
/// row-major order of the kernel. Off the image, `source` is negative as in `Window::reads`.
template <class Visit> void visit_windows(const Call& call, Visit visit) {
    Window window = pooling_window(call);
    window.place(spatial(call[0].shape()), spatial(call.sizes()));
    const Ints kernel = *numbers(window.kernel);
    const I planes = count(call[0].shape(), 0, 2);
    const I area = count(window.image);
    Ints tap(kernel.size());
    do {
        const Ints offsets = window.reads(tap);
        for (I plane = 0, result = 0; plane < planes; ++plane)
            for (const I offset : offsets)
                visit(result++, offset < 0 ? offset : plane * area + offset);
    } while (advance(tap, kernel));
}

/// A flat position, with its spatial axes read in column-major order.
I column_major(I position, const Ints& shape) {
    const I area = count(shape, 2);
    I rest = position % area;
    I flipped = 0;
    for (std::size_t axis = shape.size(); axis-- > 2; rest /= shape[axis])
        flipped = flipped * shape[axis] + rest % shape[axis];
    return position - position % area + flipped;
}

void max_pool(const Call& call) {
    const Reals x = reals(call[0]);
    Reals peaks(count(call.sizes()), -std::numeric_limits<double>::infinity());
    Ints places(peaks.size(), -1);
    visit_windows(call, [&](I result, I source) {
        if (source >= 0 && (places[result] < 0 || x[source] > peaks[result] || std::isnan(x[source]))) {
            peaks[result] = x[source];
            places[result] = source;
        }
    });
    call.give(peaks);
    if (call.flag("storage_order"))
        for (I& place : places)
            place = place < 0 ? place : column_major(place, call[0].shape());
    call.give(places, 1);
}

void average_pool(const Call& call) {
    const Reals x = reals(call[0]);
    const I lowest = call.flag("count_include_pad") ? Window::in_padding : 0;
    Reals totals(count(call.sizes()));
    Reals counts(totals.size());
    visit_windows(call, [&](I result, I source) {
        totals[result] += source >= 0 ? x[source] : 0;
        counts[result] += source >= lowest ? 1 : 0;
    });
    for (std::size_t i = 0; i < totals.size(); ++i)
        totals[i] /= std::max(counts[i], 1.0);
    call.give(totals);
}

Reals powers(Reals values, double exponent) {
    for (double& value : values)
        value = std::pow(std::abs(value), exponent);
    return values;
}

double norm_order(const Call& call) {
    return static_cast<double>(call.attributes.get_int("p", 2));
}

void lp_pool(const Call& call) {
    const Reals x = powers(reals(call[0]), norm_order(call));
    Reals totals(count(call.sizes()));
    visit_windows(call, [&](I result, I source) { totals[result] += source >= 0 ? x[source] : 0; });
    call.give(powers(totals, 1 / norm_order(call)));
}

void infer_global(const Site& site) {
    if (!site.shape(0).has_rank())
        return;
    SymDims dims = site.shape(0).dims();
    require(dims.size() >= 2, "the input needs a batch and channels");
    std::fill(dims.begin() + 2, dims.end(), 1);
    site.set(std::move(dims));
}

Tensor reduce_planes(std::string_view op, const Tensor& x) {
    return compute(op, {x.reshaped({count(x.shape(), 0, 2), count(x.shape(), 2)}), Tensor::list(Ints{1})});
}

void global_lp_pool(const Call& call) {
    const Tensor raised = Tensor::of(call[0].shape(), powers(reals(call[0]), norm_order(call)));
    call.give(powers(reals(reduce_planes("ReduceSum", raised)), 1 / norm_order(call)));
}

SymDims unpooled_shape(const Site& site) {
    const Window window = pooling_window(site);
    const std::size_t axes = window.kernel.size();
    SymDims dims = site.dims(0, axes + 2);
    for (std::size_t i = 0; i < axes; ++i)
        dims[i + 2] =
            (dims[i + 2] - 1) * window.strides[i] + window.kernel[i] - (window.pads[i] + window.pads[i + axes]);
    return dims;
}

void infer_unpool(const Site& site) {
    SymDims dims = unpooled_shape(site);
    site.expect(1, site.dims(0, dims.size()));
    site.expect(2, {std::ssize(dims)});
    if (site.has(2))
        std::ranges::transform(site.list(2).value_or(site.unknowns(dims.size())), dims.begin(), as_size);
    site.set(std::move(dims));
}

/// The indices address the shape that pooling implies; `output_shape` pads that at the far ends.
void unpool(const Call& call) {
    const Ints implied = *numbers(unpooled_shape(call));
    const Ints places = integers(call[1]);
    Ints sources(count(implied), -1);
    for (std::size_t i = 0; i < places.size(); ++i)
        sources[checked_index(places[i], std::ssize(sources))] = static_cast<I>(i);
    Ints pads(2 * implied.size());
    for (std::size_t i = 0; i < implied.size(); ++i)
        pads[implied.size() + i] = call.sizes()[i] - implied[i];
    call.give(compute("Pad", {take_flat(call[0], sources).reshaped(implied), Tensor::list(pads)}));
}

} // namespace

Family pooling_operators() {
    return {
        {"MaxPool", many_to_many, shapes_only, infer_pool, max_pool, pool_flops},
        {"AveragePool", many_to_many, shapes_only, infer_pool, average_pool, pool_flops},
        {"LpPool", many_to_many, shapes_only, infer_pool, lp_pool, pool_flops},
        {"GlobalMaxPool", many_to_many, shapes_only, infer_global,
         [](const Call& call) { call.give(reduce_planes("ReduceMax", call[0])); }},
        {"GlobalAveragePool", many_to_many, shapes_only, infer_global,
         [](const Call& call) { call.give(reduce_planes("ReduceMean", call[0])); }},
        {"GlobalLpPool", many_to_many, shapes_only, infer_global, global_lp_pool},
        {"MaxUnpool", many_to_many, 2, infer_unpool, unpool},
    };
}

} // namespace reweave::ops
