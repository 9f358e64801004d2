// Operators that sort or pick elements by their values. Most have shapes that depend on the data.
#include "ops/arrays.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <numeric>

namespace reweave::ops {
namespace {

using I = std::int64_t;

/// Integers that are ordered as the elements are, with NaN above everything.
Ints sort_keys(const Tensor& tensor) {
    constexpr I top = std::numeric_limits<I>::max();
    if (!is_float(tensor.dtype())) {
        Ints keys = integers(tensor);
        if (tensor.dtype() == DType::u64)
            for (I& key : keys)
                key ^= ~top;
        return keys;
    }
    Ints keys(tensor.size());
    std::ranges::transform(reals(tensor), keys.begin(), [](double x) {
        const auto magnitude = std::bit_cast<I>(std::abs(x));
        return std::isnan(x) ? top : (x < 0 ? -magnitude : magnitude);
    });
    return keys;
}

/// The numbers below `size`, ordered by `before` and then by themselves.
Ints ordered(I size, const std::function<bool(I, I)>& before) {
    Ints order(size);
    std::iota(order.begin(), order.end(), 0);
    std::sort(order.begin(), order.end(), [&](I a, I b) { return a < b ? !before(b, a) : before(a, b); });
    return order;
}

void infer_top(const Site& site) {
    const Dim k = as_size(site.scalar(1));
    if (!site.shape(0).has_rank())
        return;
    SymDims dims = site.shape(0).dims();
    Dim& size = dims[site.axis(-1)];
    if (ir::is_less(size, k).value_or(false))
        fail<TypeError>("cannot take the top ", k, " of ", size, " elements");
    size = k;
    site.set(dims);
    site.set(dims, 1);
}

void top(const Call& call) {
    const Lanes from(call[0].shape(), call.axis(-1));
    const Lanes to(call.sizes(), call.axis(-1));
    const Ints keys = sort_keys(call[0]);
    const bool largest = call.flag("largest", true);
    Ints indices(to.size() * to.length);
    Ints offsets(indices.size());
    for (I lane = 0; lane < from.size(); ++lane) {
        const I* const first = &keys[from.at(lane, 0)];
        const Ints order = ordered(from.length, [&](I a, I b) {
            return first[(largest ? b : a) * from.inner] < first[(largest ? a : b) * from.inner];
        });
        for (I i = 0; i < to.length; ++i) {
            indices[to.at(lane, i)] = order[i];
            offsets[to.at(lane, i)] = from.at(lane, order[i]);
        }
    }
    call.give(take_flat(call[0], offsets));
    call.give(indices, 1);
}

/// The first input's shape with `size` along `axis`; with no such attribute, just `size`.
void set_selected(const Site& site, const Dim& size) {
    if (!site.attributes.has("axis"))
        return site.set(SymDims{size});
    if (!site.shape(0).has_rank())
        return;
    SymDims dims = site.shape(0).dims();
    dims[site.axis(0)] = size;
    site.set(std::move(dims));
}

/// The first input and the axis to select along; with no `axis`, it is flattened.
std::pair<Tensor, std::size_t> selected_from(const Call& call) {
    if (call.attributes.has("axis"))
        return {call[0], call.axis(0)};
    return {call[0].reshaped({count(call[0].shape())}), 0};
}

Ints nonzero_positions(const Tensor& tensor) {
    const Reals values = reals(tensor);
    Ints positions;
    for (I i = 0; i < std::ssize(values); ++i)
        if (values[i] != 0)
            positions.push_back(i);
    return positions;
}

void compress(const Call& call) {
    const auto [data, axis] = selected_from(call);
    const Ints kept = nonzero_positions(call[1]);
    if (!kept.empty())
        checked_index(kept.back(), data.shape()[axis]);
    call.give(take(data, axis, kept));
}

void infer_nonzero(const Site& site) {
    // For a scalar, ONNX gives no row and ONNX Runtime one.
    const I rank = std::ssize(site.shape(0).dims());
    site.set(SymDims{rank > 0 ? rank : site.unknown(0), site.unknown(1)});
}

void nonzero(const Call& call) {
    const Ints positions = nonzero_positions(call[0]);
    const Ints shape = call[0].rank() > 0 ? call[0].shape() : Ints{1};
    const Ints strides = strides_of(shape);
    Ints indices;
    for (std::size_t axis = 0; axis < shape.size(); ++axis)
        for (const I position : positions)
            indices.push_back(position / strides[axis] % shape[axis]);
    call.give(Tensor::of({std::ssize(shape), std::ssize(positions)}, indices));
}

void infer_unique(const Site& site) {
    const Shape& input = site.shape(0);
    set_selected(site, site.unknown(0));
    site.set(SymDims{site.unknown(0)}, 1);
    site.set(SymDims{site.unknown(0)}, 3);
    if (!input.has_rank())
        return site.set(SymDims{site.unknown(1)}, 2);
    site.set(SymDims{site.attributes.has("axis") ? input[site.axis(0)] : product(input.dims())}, 2);
}

void unique(const Call& call) {
    const auto [data, axis] = selected_from(call);
    const Lanes lanes(data.shape(), axis);
    const Ints keys = sort_keys(transpose(data.reshaped({lanes.outer, lanes.length, lanes.inner}), {1, 0, 2}));
    const auto before = [&](I a, I b) {
        const auto row = [&](I i) { return keys.begin() + i * lanes.size(); };
        return std::lexicographical_compare(row(a), row(a + 1), row(b), row(b + 1));
    };
    Ints firsts;
    Ints first_of(lanes.length);
    for (const I i : ordered(lanes.length, before)) {
        if (firsts.empty() || before(firsts.back(), i))
            firsts.push_back(i);
        first_of[i] = firsts.back();
    }
    if (!call.flag("sorted", true))
        std::sort(firsts.begin(), firsts.end());
    Ints place(lanes.length);
    for (I i = 0; i < std::ssize(firsts); ++i)
        place[firsts[i]] = i;
    Ints counts(firsts.size());
    for (I& entry : first_of) {
        entry = place[entry];
        ++counts[entry];
    }
    call.give(take(data, axis, firsts));
    call.give(Tensor::list(firsts), 1);
    call.give(first_of, 2);
    call.give(Tensor::list(counts), 3);
}

void infer_suppression(const Site& site) {
    const SymDims scores = site.dims(1, 3);
    site.expect(0, {scores[0], scores[2], 4});
    for (std::size_t i = 2; i < 5; ++i)
        site.expect_one_element(i);
    site.set(SymDims{site.unknown(0), 3});
}

/// Intersection over union, in `float` so that a value at the threshold falls as it does elsewhere.
float overlap(const float* a, const float* b, bool centred) {
    float shared = 1;
    float area_a = 1;
    float area_b = 1;
    for (int axis = 0; axis < 2; ++axis) {
        const auto ends = [&](const float* box) -> std::pair<float, float> {
            if (centred)
                return {box[axis] - box[axis + 2] / 2, box[axis] + box[axis + 2] / 2};
            return std::minmax(box[axis], box[axis + 2]);
        };
        const auto [a_low, a_high] = ends(a);
        const auto [b_low, b_high] = ends(b);
        shared *= std::max(0.0F, std::min(a_high, b_high) - std::max(a_low, b_low));
        area_a *= a_high - a_low;
        area_b *= b_high - b_low;
    }
    return shared > 0 ? shared / (area_a + area_b - shared) : 0;
}

void suppress(const Call& call) {
    const Ints& shape = call[1].shape();
    const I limit = call.has(2) ? call[2].int_at(0) : 0;
    const double threshold = call.has(3) ? call[3].double_at(0) : 0;
    const bool centred = call.flag("center_point_box");
    const Ints keys = sort_keys(call[1]);
    Ints selected;
    for (I row = 0; row * shape[2] < std::ssize(keys); ++row) {
        const float* const boxes = &call[0].data<float>()[row / shape[1] * shape[2] * 4];
        const I first = row * shape[2];
        Ints kept;
        for (const I box : ordered(shape[2], [&](I a, I b) { return keys[first + a] > keys[first + b]; })) {
            if (std::ssize(kept) >= limit || (call.has(4) && call[1].double_at(first + box) <= call[4].double_at(0)))
                break;
            if (std::ranges::none_of(
                    kept, [&](I k) { return overlap(boxes + 4 * k, boxes + 4 * box, centred) > threshold; })) {
                kept.push_back(box);
                selected.insert(selected.end(), {row / shape[1], row % shape[1], box});
            }
        }
    }
    call.give(Tensor::of({std::ssize(selected) / 3, 3}, selected));
}

} // namespace

Family selection_operators() {
    return {
        {"TopK", many_to_many, 1, infer_top, top},
        {"Compress", many_to_many, 1, [](const Site& site) { set_selected(site, site.unknown(0)); }, compress},
        {"NonZero", many_to_many, 0, infer_nonzero, nonzero},
        {"Unique", many_to_many, 0, infer_unique, unique},
        {"NonMaxSuppression", many_to_many, 0, infer_suppression, suppress},
    };
}

} // namespace reweave::ops
