// Convolutions, as one matrix product for each position of the kernel.
#include "ops/product.hpp"
#include "ops/window.hpp"

#include <algorithm>

namespace reweave::ops {
namespace {

using I = std::int64_t;

I group_count(const Site& site) {
    const I groups = site.attributes.get_int("group", 1);
    require(groups >= 1, "attribute 'group' must be positive");
    return groups;
}

void check_groups(const Dim& channels, I groups) {
    if (channels.is_known() && channels.value() % groups != 0)
        fail<TypeError>(channels, " channels do not divide into ", groups, " groups");
}

/// The rank of the data, from whatever tells it; 0 if nothing does.
std::size_t convolution_rank(const Site& site, std::size_t weights) {
    const std::size_t listed = site.attributes.get_ints("kernel_shape").size();
    const Shape& ranked = site.shape(site.shape(0).has_rank() ? 0 : weights);
    if (!ranked.has_rank())
        return listed > 0 ? listed + 2 : 0;
    require(ranked.rank() >= 3, "a convolution needs a batch, channels and a spatial dimension");
    return ranked.rank();
}

SymDims kernel_shape(const Site& site, const SymDims& weights) {
    SymDims kernel(weights.begin() + 2, weights.end());
    const Ints listed = site.attributes.get_ints("kernel_shape");
    require(listed.empty() || listed.size() == kernel.size(), "'kernel_shape' does not have the rank of the weights");
    for (std::size_t i = 0; i < listed.size(); ++i)
        kernel[i] = unify(kernel[i], listed[i]);
    return kernel;
}

Tensor with_bias(const Tensor& result, const Tensor& bias) {
    if (!bias)
        return result;
    Ints view(result.rank() - 1, 1);
    view[0] = result.shape()[1];
    return compute("Add", {result, cast(bias, result.dtype()).reshaped(view)});
}

void infer_transposed(const Site& site) {
    const std::size_t rank = convolution_rank(site, 1);
    if (rank == 0)
        return;
    SymDims dims = site.dims(0, rank);
    const SymDims weights = site.dims(1, rank);
    check_groups(unify(dims[1], weights[0]), group_count(site));
    dims[1] = weights[1] * group_count(site);
    site.expect(2, {dims[1]});
    const Window window(site, kernel_shape(site, weights));
    const Ints wanted = site.attributes.get_ints("output_shape");
    require(wanted.empty() || wanted.size() == rank - 2 || wanted.size() == rank,
            "'output_shape' has the wrong length");
    for (std::size_t i = 0; i + 2 < rank; ++i) {
        Dim& size = dims[i + 2];
        const Dim full = window.spread(site, i, size);
        if (!wanted.empty())
            size = wanted[wanted.size() + 2 - rank + i];
        else if (window.padding >= Window::Padding::same_upper)
            size = min(size * window.strides[i], full);
        else
            size = full - (window.pads[i] + window.pads[i + rank - 2]);
    }
    site.set(std::move(dims));
}

/// Adds each row of `columns` into a plane of `sum`, at `offsets`.
void scatter_rows(Reals& sum, I first, I plane, const Reals& columns, const Ints& offsets) {
    for (std::size_t at = 0; at < columns.size(); first += plane)
        for (const I offset : offsets)
            if (const double value = columns[at++]; offset >= 0)
                sum[first + offset] += value;
}

void transposed(const Call& call) {
    const Ints shape = call.sizes();
    const Ints kernel = spatial(call[1].shape());
    Window window(call, Shape::of(kernel).dims());
    window.image = spatial(shape);
    window.grid = spatial(call[0].shape());
    for (std::size_t i = 0; i < kernel.size(); ++i)
        window.pads[i] = window.cropping(call, i, window.grid[i], window.image[i]).first.value();
    const DType type = accumulator_type(call.dtype(0));
    const Tensor data = cast(call[0], type);
    const Tensor weights = cast(call[1], type);
    const I groups = group_count(call);
    const I taps = count(kernel);
    const I filters = shape[1] / groups;
    const ProductShape product{filters, count(window.grid), data.shape()[1] / groups, taps, filters * taps};
    Reals sum(count(shape));
    Ints tap(kernel.size());
    for (I k = 0; k < taps; ++k, advance(tap, kernel)) {
        const Ints offsets = window.reads(tap);
        for (I part = 0; part < shape[0] * groups; ++part) {
            Tensor columns = Tensor::zeros(type, {filters, product.columns});
            add_product(columns, 0, weights, part % groups * product.depth * filters * taps + k, data,
                        part * product.depth * product.columns, product);
            scatter_rows(sum, part * filters * count(window.image), count(window.image), reals(columns), offsets);
        }
    }
    call.give(with_bias(Tensor::of(shape, sum), call.has(2) ? call[2] : Tensor()));
}

void infer_columns_to_image(const Site& site) {
    const SymDims columns = site.dims(0, 3);
    std::optional<SymDims> image = site.list(1);
    std::optional<SymDims> block = site.list(2);
    if (!image || !block)
        return;
    require(image->size() == block->size(), "the image and the block differ in rank");
    std::ranges::transform(*image, image->begin(), as_size);
    std::ranges::transform(*block, block->begin(), as_size);
    unify(product(Window(site, *block).slide(*image)), columns[2]);
    const Dim channels = floor_div(columns[1], product(*block));
    unify(channels * product(*block), columns[1]);
    image->insert(image->begin(), {columns[0], channels});
    site.set(std::move(*image));
}

void columns_to_image(const Call& call) {
    const Ints shape = call.sizes();
    const Ints block = *call.ints(2);
    Window window(call, *call.list(2));
    window.place(spatial(shape), *numbers(window.slide(*call.list(1))));
    const Tensor columns = call[0].reshaped({shape[0] * shape[1], count(block), count(window.grid)});
    Reals sum(count(shape));
    Ints tap(block.size());
    for (I k = 0; k < count(block); ++k, advance(tap, block))
        scatter_rows(sum, 0, count(window.image), reals(slice(columns, 1, k, 1)), window.reads(tap));
    call.give(sum);
}

} // namespace

void infer_convolution(const Site& site, std::size_t weights, std::size_t bias) {
    const std::size_t rank = convolution_rank(site, weights);
    if (rank == 0)
        return;
    const SymDims x = site.dims(0, rank);
    const SymDims w = site.dims(weights, rank);
    const I groups = group_count(site);
    if (!ir::is_equal(x[1], w[1] * groups).value_or(true))
        fail<TypeError>("the input has ", x[1], " channels, but the weights take ", w[1] * groups);
    check_groups(w[0], groups);
    site.expect(bias, {w[0]});
    SymDims dims = Window(site, kernel_shape(site, w)).slide(std::span(x).subspan(2));
    dims.insert(dims.begin(), {x[0], w[0]});
    site.set(std::move(dims));
}

Tensor convolve(const Call& call, const Tensor& data, const Tensor& weights, const Tensor& bias) {
    const Ints shape = call.sizes();
    const Ints kernel = spatial(weights.shape());
    Window window(call, Shape::of(kernel).dims());
    window.place(spatial(data.shape()), spatial(shape));
    const DType type = accumulator_type(data.dtype());
    const Tensor planes = cast(data, type).reshaped({count(data.shape(), 0, 2), count(window.image)});
    const Tensor filters = cast(weights, type);
    const I groups = group_count(call);
    const I taps = count(kernel);
    const I channels = weights.shape()[1];
    const ProductShape product{shape[1] / groups, count(window.grid), channels, channels * taps, taps};
    Tensor sum = Tensor::zeros(type, shape);
    Ints tap(kernel.size());
    for (I k = 0; k < taps && channels > 0; ++k, advance(tap, kernel)) {
        const Tensor columns = take(planes, 1, window.reads(tap));
        for (I part = 0; part < shape[0] * groups; ++part)
            add_product(sum, part * product.rows * product.columns, filters,
                        part % groups * product.rows * product.left_row + k, columns, part * channels * product.columns,
                        product);
    }
    return with_bias(sum, bias);
}

Family convolution_operators() {
    return {
        {"Conv", many_to_many, shapes_only, [](const Site& site) { infer_convolution(site, 1, 2); },
         [](const Call& call) { call.give(convolve(call, call[0], call[1], call.has(2) ? call[2] : Tensor())); },
         convolution_flops<1>},
        {"ConvTranspose", many_to_many, shapes_only, infer_transposed, transposed,
         [](const Site& site) { return filter_flops(site.shape(0), site.shape(1)); }},
        {"Col2Im", many_to_many, 1, infer_columns_to_image, columns_to_image},
        {"CausalConvWithState", many_to_many, shapes_only},
    };
}

} // namespace reweave::ops
