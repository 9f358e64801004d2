// Operators that change or read a tensor's shape, and keep all its elements.
#include "ops/arrays.hpp"
#include "support/few.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

namespace reweave::ops {
namespace {

constexpr Traits identity{.mapping = Mapping::one_to_one, .elementwise = true, .unary = true, .reshape = true};
constexpr Traits reshaping{.mapping = Mapping::one_to_one, .layout = true, .reshape = true};
constexpr Traits transposing{.mapping = Mapping::one_to_one, .layout = true};

void share(const Call& call) {
    call.give(call[0]);
}

void infer_identity(const Site& site) {
    same_shape(site);
    site.outputs[0].kind = site.inputs[0]->kind;
    site.outputs[0].items = site.inputs[0]->items;
}

/// Provably not negative, as an expression or as a product of neighbouring dimensions of `shape`.
bool is_size(const Dim& element, const Shape& shape) {
    if (ir::is_at_most(0, element))
        return true;
    for (std::size_t first = 0; first < shape.rank(); ++first)
        for (std::size_t last = first + 1; last <= shape.rank(); ++last)
            if (element == product(shape, first, last))
                return true;
    return false;
}

/// Whether `size` is 0 only if an input of the model is empty, or smaller than a strided window on it.
/// What a Slice leaves is neither: that is clamped at 0, or follows its input one for one.
bool is_rarely_zero(const Dim& size) {
    if (ir::has_unknown(size))
        return false;
    const Dim grown = substitute(size, [](std::string_view name) { return Dim::symbol(name) + 1; });
    return ir::is_at_most(1, grown) || (!ir::is_at_most(0, size) && !(grown - size).is_known());
}

/// Whether the symbolic element at `axis` of a Reshape's target is the size of that axis, although
/// a 0 would copy the input's dimension instead.
bool survives_zero(const SymDims& target, std::size_t axis, const Shape& input) {
    if (!input.has_rank())
        return false;
    if (axis >= input.rank() || ir::zero_implies_zero(target[axis], input[axis]))
        return true;
    if (!ir::zero_implies_zero(target[axis], product(input.dims())))
        return false;
    // So it is 0 only for an empty input. For the model's named dimensions that case is set aside:
    // `[b, h, s, n]` to `[-1, s, n]` is in every transformer.
    if (is_rarely_zero(target[axis]))
        return true;
    // Any other size may well be 0. The copy then makes the counts disagree and the
    // node fails, unless another axis can take up the difference by being -1 or 0.
    for (std::size_t i = 0; i < target.size(); ++i)
        if (i != axis && !ir::is_at_most(1, target[i]))
            return false;
    return true;
}

void infer_reshape(const Site& site) {
    const Shape& input = site.shape(0);
    require(!site.shape(1).has_rank() || site.shape(1).rank() == 1, "the shape of a Reshape must be a list");
    const std::optional<SymDims> target = site.list(1);
    if (!target)
        return;
    const bool literal_zero = site.flag("allowzero");
    SymDims dims = *target;
    std::vector<std::size_t> open;
    for (std::size_t i = 0; i < dims.size(); ++i) {
        if (dims[i] == 0 && !literal_zero) {
            require(!input.has_rank() || i < input.rank(), "a 0 in the shape has no dimension to copy");
            dims[i] = input.has_rank() ? input[i] : site.unknown(i);
        } else if (dims[i].is_known()
                       ? dims[i] == -1
                       : !is_size(dims[i], input) || !(literal_zero || survives_zero(*target, i, input))) {
            open.push_back(i);
            dims[i] = 1;
        }
    }
    require(std::ranges::count(*target, Dim(-1)) <= 1, "only one dimension of a shape can be -1");
    const Dim total = input.has_rank() ? product(input.dims()) : site.unknown(dims.size());
    const Dim rest = product(dims);
    const bool solvable = open.size() == 1 && input.has_rank() && rest != 0;
    const bool overflows = !rest.is_known() && numbers(dims);
    const bool mismatch = open.empty() && !ir::is_equal(total, rest).value_or(true);
    const bool indivisible = !open.empty() && total.is_known() && rest.is_known() &&
                             (rest == 0 ? numbers(*target).has_value() : !exact_div(total, rest));
    if (overflows || mismatch || indivisible)
        fail<TypeError>("cannot reshape ", input, " to ", Shape(*target));
    // Only a -1 is fixed by the count: beside a dimension of 0, any other element would fit.
    for (const std::size_t i : open)
        dims[i] =
            solvable && ((*target)[i] == -1 || ir::is_at_most(1, rest)) ? floor_div(total, rest) : site.unknown(i);
    site.set(std::move(dims));
}

void infer_flatten(const Site& site) {
    const Shape& input = site.shape(0);
    const std::int64_t given = site.attributes.get_int("axis", 1);
    if (!input.has_rank())
        return site.set(SymDims{given == 0 ? 1 : site.unknown(0), site.unknown(1)});
    const std::size_t axis = given == std::ssize(input.dims()) ? input.rank() : site.axis(1);
    site.set(SymDims{product(input, 0, axis), product(input, axis, input.rank())});
}

void infer_squeeze(const Site& site) {
    const Shape& input = site.shape(0);
    const std::optional<SymDims> listed = site.list(1);
    if (!input.has_rank() || !listed)
        return;
    const std::optional<Ints> given = numbers(*listed);
    if (!given) {
        require(listed->size() <= input.rank(), "there are more axes than dimensions");
        return site.set(site.unknowns(input.rank() - listed->size()));
    }
    const Ints axes = checked_axes(*given, input.rank());
    SymDims dims;
    for (std::size_t i = 0; i < input.rank(); ++i) {
        const std::optional<bool> is_one = ir::is_equal(input[i], 1);
        if (axes.empty() && !is_one)
            return;
        if (axes.empty() ? !*is_one : std::ranges::count(axes, i) == 0)
            dims.push_back(input[i]);
        else if (!is_one.value_or(true))
            fail<TypeError>("cannot squeeze axis ", i, " of ", input);
    }
    site.set(std::move(dims));
}

void infer_unsqueeze(const Site& site) {
    const std::optional<SymDims> listed = site.list(1);
    if (!site.shape(0).has_rank() || !listed)
        return;
    SymDims dims = site.shape(0).dims();
    const std::size_t rank = dims.size() + listed->size();
    const std::optional<Ints> given = numbers(*listed);
    if (!given)
        return site.set(site.unknowns(rank));
    Ints axes = checked_axes(*given, rank);
    std::sort(axes.begin(), axes.end());
    for (const std::int64_t axis : axes)
        dims.insert(dims.begin() + axis, 1);
    site.set(std::move(dims));
}

Ints permutation(const Site& site) {
    Ints order = site.attributes.get_ints("perm");
    if (!site.attributes.has("perm")) {
        order.resize(site.shape(0).rank());
        std::iota(order.rbegin(), order.rend(), 0);
    }
    Few<char, 8> seen(order.size());
    for (const std::int64_t axis : order)
        if (axis < 0 || axis >= std::ssize(order) || std::exchange(seen[axis], 1) != 0)
            fail<TypeError>(list_text(order), " is not a permutation");
    return order;
}

void infer_transpose(const Site& site) {
    if (!site.shape(0).has_rank() && !site.attributes.has("perm"))
        return;
    const Ints order = permutation(site);
    const SymDims input = site.dims(0, order.size());
    SymDims dims(order.size());
    for (std::size_t i = 0; i < order.size(); ++i)
        dims[i] = input[order[i]];
    site.set(std::move(dims));
}

std::optional<SymDims> shape_elements(const Site& site) {
    if (!site.shape(0).has_rank())
        return std::nullopt;
    const SymDims& dims = site.shape(0).dims();
    const std::int64_t rank = std::ssize(dims);
    const auto bound = [&](std::string_view name, std::int64_t fallback) {
        const std::int64_t at = site.attributes.get_int(name, fallback);
        return std::clamp<std::int64_t>(at < 0 ? at + rank : at, 0, rank);
    };
    const std::int64_t start = bound("start", 0);
    return SymDims(dims.begin() + start, dims.begin() + std::max(start, bound("end", rank)));
}

void infer_shape(const Site& site) {
    const std::optional<SymDims> elements = shape_elements(site);
    site.set(SymDims{elements ? std::ssize(*elements) : site.unknown(0)});
}

std::optional<SymDims> size_elements(const Site& site) {
    return site.shape(0).has_rank() ? std::optional(SymDims{product(site.shape(0).dims())}) : std::nullopt;
}

std::int64_t block_size(const Site& site) {
    const std::int64_t size = site.attributes.get_int("blocksize", 0);
    require(size >= 1 && size <= 1 << 20, "'blocksize' is out of range");
    return size;
}

Dim blocks(const Dim& size, std::int64_t block) {
    if (size.is_known() && size.value() % block != 0)
        fail<TypeError>("the dimension ", size, " is not a multiple of ", block);
    return floor_div(size, block);
}

void infer_depth_to_space(const Site& site) {
    const SymDims x = site.dims(0, 4);
    const std::int64_t b = block_size(site);
    site.set(SymDims{x[0], blocks(x[1], b * b), x[2] * b, x[3] * b});
}

void depth_to_space(const Call& call) {
    const Ints& x = call[0].shape();
    const std::int64_t b = block_size(call);
    const std::int64_t channels = x[1] / (b * b);
    if (call.choice("mode", {"DCR", "CRD"}) == 0)
        call.give(transpose(call[0].reshaped({x[0], b, b, channels, x[2], x[3]}), {0, 3, 4, 1, 5, 2}));
    else
        call.give(transpose(call[0].reshaped({x[0], channels, b, b, x[2], x[3]}), {0, 1, 4, 2, 5, 3}));
}

void infer_space_to_depth(const Site& site) {
    const SymDims x = site.dims(0, 4);
    const std::int64_t b = block_size(site);
    site.set(SymDims{x[0], x[1] * (b * b), blocks(x[2], b), blocks(x[3], b)});
}

void space_to_depth(const Call& call) {
    const Ints& x = call[0].shape();
    const std::int64_t b = block_size(call);
    call.give(transpose(call[0].reshaped({x[0], x[1], x[2] / b, b, x[3] / b, b}), {0, 3, 5, 1, 2, 4}));
}

} // namespace

Family layout_operators() {
    return {
        {"Identity", identity, 0, infer_identity, share, nullptr, 1},
        {"Reshape", reshaping, 1, infer_reshape, share, nullptr, 1},
        {"Flatten", reshaping, shapes_only, infer_flatten, share, nullptr, 1},
        {"Squeeze", reshaping, 1, infer_squeeze, share, nullptr, 1},
        {"Unsqueeze", reshaping, 1, infer_unsqueeze, share, nullptr, 1},
        {"Transpose", transposing, shapes_only, infer_transpose,
         [](const Call& call) { call.give(transpose(call[0], permutation(call))); }, nullptr, 1},
        {"DepthToSpace", one_to_one, shapes_only, infer_depth_to_space, depth_to_space, nullptr, 1},
        {"SpaceToDepth", one_to_one, shapes_only, infer_space_to_depth, space_to_depth, nullptr, 1},
        {"Shape", opaque, shapes_only, infer_shape,
         [](const Call& call) { call.give(*numbers(*shape_elements(call))); }, nullptr, 0, shape_elements},
        {"Size", opaque, shapes_only, [](const Site& site) { site.set({}); },
         [](const Call& call) { call.give(Ints{count(call[0].shape())}); }, nullptr, 0, size_elements},
    };
}

} // namespace reweave::ops
