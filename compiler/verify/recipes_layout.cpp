// Valid inputs and attributes for the operators that move, select and repeat elements.
#include "compiler/verify/draft.hpp"

#include <algorithm>
#include <numeric>

namespace reweave::verify {
namespace {

Ints all_axes(std::size_t rank) {
    Ints axes(rank);
    std::iota(axes.begin(), axes.end(), 0);
    return axes;
}

Ints permutation(std::size_t rank, Choices& choices) {
    Ints perm = all_axes(rank);
    for (std::size_t i = 0; i < rank; ++i)
        std::swap(perm[i], perm[i + choices.below(rank - i)]);
    return perm;
}

/// A permutation, often one of those that guards single out.
Ints typical_permutation(std::size_t rank, Choices& choices) {
    const std::uint32_t kind = choices.below(8);
    Ints perm = kind < 6 || rank < 2 ? permutation(rank, choices) : all_axes(rank);
    if (kind >= 6 && rank >= 2)
        std::swap(perm[rank - 1], perm[rank - 2]);
    return perm;
}

/// Another shape of as many elements.
Dims regrouped(Dims shape, Choices& choices) {
    for (std::uint32_t edits = choices.pick({0, 1, 1, 1, 2, 2, 3}); edits > 0; --edits) {
        const std::uint32_t kind = choices.below(5);
        const auto at = shape.begin() + choices.below(shape.size());
        const bool has_next = shape.end() - at > 1;
        if (kind <= 1 && has_next) {
            at[0] *= at[1];
            shape.erase(at + 1);
        } else if (kind == 2 && has_next) {
            std::swap(at[0], at[1]);
        } else if (kind == 3 && !shape.empty() && *at > 2 && *at % 2 == 0) {
            *at /= 2;
            shape.insert(at, 2);
        } else if (shape.size() < 5) {
            shape.insert(shape.begin() + choices.below(shape.size() + 1), 1);
        }
    }
    return shape;
}

Ints random_indices(const Dims& shape, std::int64_t bound, Choices& choices) {
    Ints values(element_count(shape));
    require(bound > 0 || values.empty());
    const std::uint32_t kind = choices.below(4);
    Random random(choices.below(1U << 16U));
    for (std::size_t i = 0; i < values.size(); ++i)
        values[i] =
            kind == 0 ? static_cast<std::int64_t>(i) % bound : random.between(kind == 1 ? -bound : 0, bound - 1);
    if (bound > 64 && !values.empty()) // only the far end of a long axis needs all the bits
        values.back() = bound - 1;
    return values;
}

void transpose(Draft& d) {
    const std::optional<ir::Attribute> stated = d.stated("perm");
    const Dims result =
        stated ? d.start_shape(std::get<Ints>(*stated).size(), std::get<Ints>(*stated).size()) : d.start_shape(1);
    Ints perm = stated ? std::get<Ints>(*stated) : typical_permutation(result.size(), d.choices);
    Dims source(result.size());
    for (std::size_t i = 0; i < perm.size(); ++i)
        source[from_front(perm[i], perm.size())] = result[i];
    if (const std::size_t rank = d.input(0, source).size(); rank != perm.size())
        perm = typical_permutation(rank, d.choices);
    if (perm.empty())
        d.withhold("perm");
    else
        d.offer("perm", perm);
}

void reshape(Draft& d) {
    Dims target = d.stated_list(1).value_or(d.start_shape());
    for (std::int64_t& dim : target)
        dim = dim > 0 ? dim : d.builder.size();
    const Dims source = d.input(0, regrouped(target, d.choices));
    if (element_count(source) != element_count(target) || (!d.want.shape && d.choices.one_in(2)))
        target = regrouped(source, d.choices);
    const bool literal_zeros = d.offer_int("allowzero", d.choices.one_in(3) ? 1 : 0, 0) != 0;
    for (std::size_t i = 0; i < std::min(source.size(), target.size()); ++i)
        if (d.choices.one_in(4) && !literal_zeros && source[i] == target[i])
            target[i] = 0;
    if (d.choices.one_in(4) && !target.empty())
        target[d.choices.below(target.size())] = -1;
    d.list(1, target);
}

void flatten(Draft& d) {
    const auto rank = std::ssize(d.input(0, d.builder.shape(1)));
    d.offer("axis", d.choices.between(0, rank) - (d.choices.one_in(4) ? rank : 0));
}

void squeeze(Draft& d) {
    Dims shape = d.start_shape();
    const std::size_t rank = shape.size() + d.choices.pick({1, 1, 2});
    Ints axes = d.stated_list(1).value_or(Ints{d.choices.below(shape.size() + 1)});
    for (const std::int64_t axis : axes)
        shape.insert(shape.begin() + std::min(from_front(axis, std::max(rank, shape.size() + 1)), shape.size()), 1);
    if (shape.size() < rank)
        shape.insert(shape.begin() + d.choices.below(shape.size() + 1), 1);
    shape = d.input(0, shape);
    axes.clear();
    for (const std::int64_t axis : permutation(shape.size(), d.choices))
        if (shape[axis] == 1 && (axes.empty() || d.choices.one_in(2)))
            axes.push_back(d.choices.one_in(4) ? axis - std::ssize(shape) : axis);
    require(!axes.empty() || !d.has(1));
    d.list(1, axes);
}

void unsqueeze(Draft& d) {
    Dims shape = d.start_shape();
    Ints axes;
    if (const auto one = std::ranges::find(shape, 1); d.want.shape && one != shape.end()) {
        axes.push_back(one - shape.begin());
        shape.erase(one);
    }
    const std::size_t rank = d.input(0, shape).size();
    if (axes.empty() || rank != shape.size()) {
        const std::size_t count = d.choices.pick({1, 1, 2});
        axes = permutation(rank + count, d.choices);
        axes.resize(count);
        for (std::int64_t& axis : axes)
            axis -= d.choices.one_in(4) ? static_cast<std::int64_t>(rank + count) : 0;
    }
    d.list(1, axes);
}

void expand(Draft& d) {
    Dims target = d.stated_list(1).value_or(d.start_shape());
    const Dims wish = broadcast_source(target, d.choices);
    if (const Dims source = d.input(0, wish); source != wish) {
        target = source;
        for (std::int64_t& dim : target)
            dim = dim == 1 ? d.builder.size() : dim;
        if (d.choices.one_in(3))
            target.insert(target.begin(), d.builder.size());
    }
    d.list(1, d.choices.one_in(4) ? broadcast_source(target, d.choices) : target);
}

void tile(Draft& d) {
    Ints repeats(d.input(0, broadcast_source(d.start_shape(1), d.choices)).size());
    for (std::int64_t& count : repeats)
        count = d.choices.pick({1, 1, 2, 3});
    d.list(1, repeats);
}

void concat(Draft& d) {
    const std::vector<std::size_t> order = d.rigid_first();
    Dims shape = d.start_shape(1);
    // The parts should add up to the shape that is wanted, so then the axis comes first.
    const bool is_steered = d.want.shape == shape && !d.choices.one_in(4);
    const std::size_t rank = shape.size();
    std::size_t axis = is_steered ? d.axis(rank, 0) : 0;
    if (is_steered)
        shape[axis] = std::max<std::int64_t>(1, shape[axis] / std::ssize(order));
    shape = d.input(order[0], shape);
    require(!is_steered || shape.size() == rank);
    if (!is_steered)
        axis = d.axis(shape.size(), 0);
    const bool equal = d.choices.one_in(3) || is_steered;
    for (const std::size_t index : std::span(order).subspan(1)) {
        if (!equal)
            shape[axis] = d.choices.one_in(10) ? 0 : d.builder.size();
        d.input(index, shape);
    }
}

void split(Draft& d) {
    const Dims shape = d.input(0, d.start_shape(1));
    const std::int64_t length = shape[d.axis(shape.size(), 0)];
    const std::optional<ir::Attribute> stated = d.stated("num_outputs");
    d.outputs = std::max<std::size_t>(d.outputs, d.choices.pick({2, 2, 1, 3}));
    if (!d.has(1)) {
        d.outputs = stated ? std::clamp<std::int64_t>(std::get<std::int64_t>(*stated), d.outputs, 64) : d.outputs;
        require(d.offer("num_outputs", static_cast<std::int64_t>(d.outputs)).has_value());
        return;
    }
    Ints sizes(d.outputs, 0);
    const bool even = d.choices.one_in(3) || length > 64;
    for (std::int64_t i = 0; i < length; ++i)
        ++sizes[i < std::ssize(sizes) || even ? i % sizes.size() : d.choices.below(sizes.size())];
    const std::size_t pieces = d.list(1, sizes).size();
    require(pieces >= d.outputs || pieces > 1);
    d.outputs = pieces;
}

void slice(Draft& d) {
    const Dims shape = d.input(0, d.start_shape(1));
    require(!shape.empty());
    Ints axes = d.has(3) ? d.list(3, some_axes(shape.size(), d.choices)) : all_axes(d.choices.between(1, shape.size()));
    if (const std::optional<Ints> starts = d.stated_list(1); starts && !d.has(3))
        axes = all_axes(starts->size());
    Ints steps(axes.size(), 1), starts, ends;
    if (d.has(4)) {
        for (std::int64_t& step : steps)
            step = d.choices.pick({1, 1, 1, 2, -1, -1, -2, 3});
        steps = d.list(4, steps);
        require(steps.size() == axes.size());
    }
    const std::int64_t far = d.input_type(1) == DType::i64 ? INT64_MAX : INT32_MAX;
    for (std::size_t i = 0; i < axes.size(); ++i) {
        const std::int64_t n = shape[from_front(axes[i], shape.size())];
        const std::int64_t low = d.choices.between(0, n - 1), high = d.choices.between(low + 1, n);
        if (steps[i] > 0) {
            starts.push_back(d.choices.pick<std::int64_t>({0, 0, low, low, low - n, -n - 1}));
            ends.push_back(d.choices.pick<std::int64_t>({n, far, high, high, high - n - 1, n + 2}));
        } else {
            starts.push_back(d.choices.pick<std::int64_t>({-1, n - 1, high - 1, far}));
            ends.push_back(d.choices.pick<std::int64_t>({-far, -n - 1, low - n - 1, low}));
        }
    }
    d.list(1, starts);
    d.list(2, ends);
}

void pad(Draft& d) {
    const std::optional<Ints> stated = d.has(3) ? std::nullopt : d.stated_list(1);
    const std::size_t rank =
        d.input(0, stated ? d.start_shape(stated->size() / 2, stated->size() / 2) : d.start_shape(1)).size();
    require(rank > 0);
    const std::size_t count = d.has(3) ? d.list(3, some_axes(rank, d.choices)).size() : rank;
    // Padding of images leaves the batch and the channels alone.
    const std::size_t first = count > 2 && !d.choices.one_in(4) ? 2 : 0;
    const std::uint32_t kind = d.choices.below(8);
    Ints pads(2 * count, 0);
    for (std::size_t i = 0; kind != 6 && i < pads.size(); ++i)
        if (i % count >= first)
            pads[i] = d.choices.pick({0, 1, 1, 2, kind == 7 ? -1 : 0});
    d.list(1, pads);
    d.input(2, d.choices.one_in(2) ? Want{Dims()} : Want{.data = Tensor::scalar(DType::f32, 0), .may_be_fed = true});
}

void gather(Draft& d) {
    const Dims shape = d.input(0, d.start_shape(1));
    const std::int64_t length = shape[d.axis(shape.size(), 0)];
    const Dims picked = d.choices.one_in(4) ? Dims{length} : d.builder.shape(0, d.choices.pick({0, 1, 1, 2}));
    d.indices(1, picked, random_indices(picked, length, d.choices));
}

/// `GatherElements` and `ScatterElements`.
void by_elements(Draft& d) {
    Dims shape = d.input(0, d.start_shape(1));
    const std::size_t axis = d.axis(shape.size(), 0);
    const std::int64_t length = shape[axis];
    shape[axis] = d.has(2) ? 1 : d.builder.size(); // repeated targets would make a scatter's result undefined
    d.input(2, d.indices(1, shape, random_indices(shape, length, d.choices)));
}

/// `GatherND` and `ScatterND`.
void by_coordinates(Draft& d) {
    Dims shape = d.input(0, d.start_shape(1));
    require(!shape.empty());
    const Dims rows{d.has(2) ? 1 : d.builder.size(), 1};
    d.indices(1, rows, random_indices(rows, shape[0], d.choices));
    shape[0] = rows[0];
    d.input(2, shape);
}

void shape_of(Draft& d) {
    const bool is_dictated = d.want.data && d.want.data.rank() == 1 && d.op.is("Shape");
    Dims wish = is_dictated ? d.want.data.to_ints() : d.builder.shape();
    for (std::int64_t& dim : wish)
        dim = !is_dictated || (dim > 0 && dim < 64) ? dim : d.builder.size();
    const auto rank = std::ssize(d.input(0, wish));
    if (!is_dictated || d.choices.one_in(4)) {
        d.offer("start", d.choices.pick<std::int64_t>({0, 1, -1, -2}));
        d.offer("end", d.choices.pick<std::int64_t>({rank, -1, 1, 2}));
    }
}

void constant_of_shape(Draft& d) {
    d.list(0, d.start_shape());
    const DType type = d.builder.type(~schema::TypeSet{0}, d.want.dtype);
    d.offer("value", random_constant(type, {1}, false, d.builder.subject.palette, d.choices));
}

void range(Draft& d) {
    const std::int64_t start = d.choices.pick({0, 0, 1, -2}), step = d.choices.pick({1, 1, 2, -1});
    const Ints values{start, start + step * d.start_shape(1, 1)[0], step};
    for (std::size_t i = 0; i < values.size(); ++i)
        d.input(i, Want{.data = Tensor::of({}, Ints{values[i]})});
}

void one_hot(Draft& d) {
    const std::int64_t depth = d.builder.size();
    const Dims shape = d.builder.shape(0, 3);
    d.axis(d.indices(0, shape, random_indices(shape, depth, d.choices)).size() + 1, -1);
    d.input(1, Want{.data = Tensor::of({}, Ints{depth})});
    d.input(2, Dims{2});
}

void trilu(Draft& d) {
    d.input(0, d.start_shape(2));
    d.indices(1, {}, {d.choices.pick({0, 1, -1, 2})});
}

/// `DepthToSpace` and `SpaceToDepth`.
void blocks(Draft& d) {
    const std::int64_t block = d.offer_int("blocksize", d.choices.pick({2, 2, 1, 3}), 2);
    require(block > 0 && block < 16);
    Dims shape = d.start_shape(4, 4);
    for (const std::size_t axis : {2, 3})
        shape[d.op.is("DepthToSpace") ? 1 : axis] *= block;
    d.input(0, shape);
}

void resize(Draft& d) {
    Dims shape = d.input(0, d.start_shape(2, 4));
    std::vector<float> scales(shape.size(), 1);
    const bool keeps = d.choices.one_in(3);
    for (std::size_t i = shape.size() > 2 ? 2 : 0; !keeps && i < shape.size(); ++i) {
        scales[i] = d.choices.pick({2.0F, 1.0F, 0.5F, 1.5F, 1.25F});
        shape[i] = std::max<std::int64_t>(1, static_cast<std::int64_t>(static_cast<float>(shape[i]) * scales[i]));
    }
    const Tensor none = Tensor::zeros(DType::f32, {0});
    std::vector<float> region(2 * shape.size(), 1);
    for (std::size_t i = 0; i < shape.size(); ++i)
        region[i] = i + 2 < shape.size() ? 0 : 0.25F;
    d.input(1, Want{.data = d.choices.one_in(2) ? Tensor::of({std::ssize(region)}, region) : none});
    d.input(2, Want{.data = d.has(3) ? none : Tensor::of({std::ssize(scales)}, scales)});
    d.list(3, shape);
}

void split_to_sequence(Draft& d) {
    const Dims shape = d.input(0, d.start_shape(1));
    const std::int64_t length = shape[d.axis(shape.size(), 0)];
    const std::int64_t first = d.choices.between(1, length);
    if (first >= length || d.choices.one_in(3))
        d.input(1, Want{.data = Tensor::of({}, Ints{first})});
    else
        d.list(1, {first, length - first});
}

/// `SequenceAt` and `ConcatFromSequence`.
void from_sequence(Draft& d) {
    const Dims shape = d.start_shape(1);
    d.input(0, shape);
    d.input(1, Want{.data = Tensor::of({}, Ints{d.choices.pick({0, 1, -1, 2, -2})})});
    if (!d.has(1))
        d.axis(shape.size(), 0);
}

constexpr NamedRecipe recipes[] = {
    {"Transpose", transpose},
    {"Reshape", reshape},
    {"Flatten", flatten},
    {"Squeeze", squeeze},
    {"Unsqueeze", unsqueeze},
    {"Expand", expand},
    {"Tile", tile},
    {"Concat", concat},
    {"Split", split},
    {"Slice", slice},
    {"Pad", pad},
    {"Gather", gather},
    {"GatherElements", by_elements},
    {"ScatterElements", by_elements},
    {"GatherND", by_coordinates},
    {"ScatterND", by_coordinates},
    {"Shape", shape_of},
    {"Size", shape_of},
    {"ConstantOfShape", constant_of_shape},
    {"Range", range},
    {"OneHot", one_hot},
    {"Trilu", trilu},
    {"DepthToSpace", blocks},
    {"SpaceToDepth", blocks},
    {"Resize", resize},
    {"SplitToSequence", split_to_sequence},
    {"SequenceAt", from_sequence},
    {"ConcatFromSequence", from_sequence},
};

} // namespace

std::span<const NamedRecipe> layout_recipes() {
    return recipes;
}

Ints some_axes(std::size_t rank, Choices& choices) {
    require(rank > 0);
    const std::uint32_t kind = choices.below(8);
    Ints axes = permutation(rank, choices);
    axes.resize(choices.one_in(2) ? choices.between(1, rank) : 1);
    if (kind == 7) // the trailing ones, as normalisation and pooling have them
        std::iota(axes.begin(), axes.end(), rank - axes.size());
    else if (kind < 5)
        std::ranges::sort(axes);
    const bool negative = choices.one_in(3);
    for (std::int64_t& axis : axes)
        axis -= negative && !choices.one_in(4) ? static_cast<std::int64_t>(rank) : 0;
    return axes;
}

} // namespace reweave::verify
