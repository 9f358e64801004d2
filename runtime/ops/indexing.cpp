// Operators that read or write at positions given by data.
#include "ops/arrays.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>

namespace reweave::ops {
namespace {

/// `dims` with `count` of them from `at` on replaced by `middle`.
SymDims spliced(SymDims dims, std::size_t at, std::size_t count, std::span<const Dim> middle) {
    const auto first = dims.begin() + static_cast<std::ptrdiff_t>(at);
    dims.insert(dims.erase(first, first + static_cast<std::ptrdiff_t>(count)), middle.begin(), middle.end());
    return dims;
}

void infer_gather(const Site& site) {
    if (site.shape(0).has_rank() && site.shape(1).has_rank())
        site.set(spliced(site.shape(0).dims(), site.axis(0), 1, site.shape(1).dims()));
}

void gather(const Call& call) {
    const std::size_t axis = call.axis(0);
    Ints indices = integers(call[1]);
    for (std::int64_t& index : indices)
        index = checked_index(index, call[0].shape()[axis]);
    call.give(take(call[0], axis, indices));
}

void check_element_indices(const Site& site) {
    if (!site.shape(0).has_rank())
        return;
    const std::size_t axis = site.axis(0);
    const SymDims indices = site.dims(1, site.shape(0).rank());
    for (std::size_t i = 0; i < indices.size(); ++i)
        if (i != axis && ir::is_less(site.shape(0)[i], indices[i]).value_or(false))
            fail<TypeError>("the indices ", site.shape(1), " are larger than the data ", site.shape(0));
}

/// For GatherElements and ScatterElements: the flat position that each index stands for.
Ints element_offsets(const Call& call) {
    const std::size_t axis = call.axis(0);
    Ints strides = strides_of(call[0].shape());
    const std::int64_t stride = strides[axis];
    strides[axis] = 0;
    Ints offsets = integers(call[1]);
    for (Rows rows(call[1].shape(), strides, strides); rows.next();) {
        for (std::int64_t i = 0; i < rows.length; ++i) {
            std::int64_t& offset = offsets[rows.position + i];
            offset = rows.a + i * rows.step_a + checked_index(offset, call[0].shape()[axis]) * stride;
        }
    }
    return offsets;
}

void infer_gather_elements(const Site& site) {
    check_element_indices(site);
    site.set(site.shape(1));
}

/// The shape of what the indices of a GatherND or ScatterND select.
std::optional<SymDims> selected_shape(const Site& site) {
    const Shape& data = site.shape(0);
    const Shape& indices = site.shape(1);
    if (!data.has_rank() || !indices.has_rank())
        return std::nullopt;
    const std::int64_t batch = site.attributes.get_int("batch_dims", 0);
    require(batch >= 0 && batch < std::ssize(indices.dims()), "the indices have too few dimensions");
    const Dim& depth = indices.dims().back();
    if (!depth.is_known())
        return std::nullopt;
    require(depth.value() <= std::ssize(data.dims()) - batch, "the indices address more dimensions than the data has");
    for (std::int64_t i = 0; i < batch; ++i)
        unify(data[i], indices[i]);
    return spliced(indices.dims(), indices.rank() - 1, 1, std::span(data.dims()).subspan(batch + depth.value()));
}

/// For GatherND and ScatterND: the flat position of every element that is selected.
Ints selected_offsets(const Call& call) {
    const Ints& shape = call[0].shape();
    const Ints strides = strides_of(shape);
    const Ints indices = integers(call[1]);
    const std::int64_t batch = call.attributes.get_int("batch_dims", 0);
    const std::int64_t depth = call[1].shape().back();
    const std::int64_t tuples = count(call[1].shape(), 0, call[1].rank() - 1);
    const std::int64_t per_batch = count(call[1].shape(), batch, call[1].rank() - 1);
    const std::int64_t block = count(shape, batch + depth);
    Ints offsets(count({tuples, block}));
    for (std::int64_t tuple = 0; tuple < tuples; ++tuple) {
        std::int64_t start = tuple / per_batch * count(shape, batch);
        for (std::int64_t i = 0; i < depth; ++i)
            start += checked_index(indices[tuple * depth + i], shape[batch + i]) * strides[batch + i];
        std::iota(offsets.begin() + tuple * block, offsets.begin() + (tuple + 1) * block, start);
    }
    return offsets;
}

void infer_gather_nd(const Site& site) {
    if (std::optional<SymDims> dims = selected_shape(site))
        site.set(std::move(*dims));
}

/// A copy of `data` with the elements of `updates` written at `offsets`, in order.
Tensor overwritten(const Tensor& data, const Ints& offsets, const Tensor& updates) {
    Tensor result = Tensor::copy(data.dtype(), data.shape(), data.bytes());
    const std::size_t size = size_of(data.dtype());
    for (std::size_t i = 0; i < offsets.size(); ++i)
        std::memcpy(&result.mutable_bytes()[offsets[i] * size], &updates.bytes()[i * size], size);
    return result;
}

void scatter(const Call& call, const Ints& offsets) {
    const std::size_t reduction = call.choice("reduction", {"none", "add", "mul", "max", "min"});
    if (reduction == 0)
        return call.give(overwritten(call[0], offsets, call[2]));
    const DType type = call.dtype(0);
    const char* op = std::array{"", "Add", "Mul", "Max", "Min"}[reduction];
    // Round n applies the n-th update of every position, so no position is written twice in one.
    std::vector<Ints> rounds;
    std::vector<std::size_t> seen(call[0].size());
    for (std::size_t i = 0; i < offsets.size(); ++i) {
        const std::size_t round = seen[offsets[i]]++;
        rounds.resize(std::max(rounds.size(), round + 1));
        rounds[round].push_back(static_cast<std::int64_t>(i));
    }
    Tensor result = Tensor::copy(type, call[0].shape(), call[0].bytes());
    const DType wide = type == DType::boolean ? DType::i64 : type;
    const std::size_t size = size_of(type);
    for (const Ints& round : rounds) {
        Ints targets(round.size());
        std::ranges::transform(round, targets.begin(), [&](std::int64_t i) { return offsets[i]; });
        const Tensor values =
            cast(compute(op, {cast(take_flat(result, targets), wide), cast(take_flat(call[2], round), wide)}), type);
        for (std::size_t i = 0; i < targets.size(); ++i)
            std::memcpy(&result.mutable_bytes()[targets[i] * size], &values.bytes()[i * size], size);
    }
    call.give(result);
}

void infer_scatter_elements(const Site& site) {
    check_element_indices(site);
    if (site.shape(1).has_rank())
        site.expect(2, site.shape(1).dims());
    same_shape(site);
}

void infer_scatter_nd(const Site& site) {
    if (const std::optional<SymDims> dims = selected_shape(site))
        site.expect(2, *dims);
    same_shape(site);
}

void infer_tensor_scatter(const Site& site) {
    same_shape(site);
    if (!site.shape(0).has_rank())
        return;
    SymDims dims = site.shape(0).dims();
    const std::size_t axis = site.axis(-2);
    require(axis != 0, "the axis of a TensorScatter cannot be the batch");
    dims[axis] = site.dims(1, dims.size())[axis];
    site.expect(1, dims);
    site.expect(2, {dims[0]});
}

void tensor_scatter(const Call& call) {
    const std::size_t axis = call.axis(-2);
    const bool circular = call.choice("mode", {"linear", "circular"}) == 1;
    const Lanes cache(call[0].shape(), axis);
    const Lanes update(call[1].shape(), axis);
    const std::int64_t batch = call[0].shape()[0];
    const Ints starts = call.has(2) ? integers(call[2]) : Ints(batch);
    Ints offsets(call[1].size());
    for (std::int64_t lane = 0; lane < update.size(); ++lane) {
        const std::int64_t start = starts[lane / (update.size() / batch)];
        if (start < 0 || (!circular && start > cache.length - update.length))
            fail("index ", start, " is out of range for a cache of ", cache.length);
        for (std::int64_t i = 0; i < update.length; ++i)
            offsets[update.at(lane, i)] = cache.at(lane, (start % cache.length + i) % cache.length);
    }
    call.give(overwritten(call[0], offsets, call[1]));
}

void infer_trilu(const Site& site) {
    require(!site.shape(0).has_rank() || site.shape(0).rank() >= 2, "a Trilu needs a matrix");
    site.expect_one_element(1);
    same_shape(site);
}

void trilu(const Call& call) {
    const std::int64_t columns = call[0].shape().back();
    const std::int64_t rows = call[0].shape()[call[0].rank() - 2];
    const std::int64_t k = call.has(1) ? call[1].int_at(0) : 0;
    const bool upper = call.flag("upper", true);
    Ints sources(rows * columns);
    for (std::int64_t at = 0; at < std::ssize(sources); ++at) {
        const std::int64_t diagonal = at % columns - at / columns;
        sources[at] = (upper ? diagonal >= k : diagonal <= k) ? at : -1;
    }
    call.give(take(call[0].reshaped({count(call[0].shape()) / (rows * columns), rows * columns}), 1, sources));
}

void infer_reverse_sequence(const Site& site) {
    const std::int64_t time = site.attributes.get_int("time_axis", 0);
    require((time == 0 || time == 1) && site.attributes.get_int("batch_axis", 1) == 1 - time,
            "'time_axis' and 'batch_axis' must be 0 and 1, in either order");
    if (site.shape(0).has_rank()) {
        require(site.shape(0).rank() >= 2, "a ReverseSequence needs two dimensions");
        site.expect(1, {site.shape(0)[1 - time]});
    }
    same_shape(site);
}

void reverse_sequence(const Call& call) {
    const Ints& shape = call[0].shape();
    const std::int64_t time = call.attributes.get_int("time_axis", 0);
    const Ints lengths = integers(call[1]);
    Ints sources;
    Ints index(2);
    do {
        Ints from = index;
        const std::int64_t length = lengths[index[1 - time]];
        if (length < 0 || length > shape[time])
            fail("the sequence length ", length, " is out of range");
        if (from[time] < length)
            from[time] = length - 1 - from[time];
        sources.push_back(from[0] * shape[1] + from[1]);
    } while (advance(index, shape));
    call.give(take(call[0].reshaped({shape[0] * shape[1], count(shape, 2)}), 0, sources));
}

void infer_one_hot(const Site& site) {
    site.expect(2, {2});
    const Dim depth = as_size(site.scalar(1));
    if (site.shape(0).has_rank()) {
        const std::size_t axis = checked_axis(site.attributes.get_int("axis", -1), site.shape(0).rank() + 1);
        site.set(spliced(site.shape(0).dims(), axis, 0, {&depth, 1}));
    }
}

void one_hot(const Call& call) {
    const Lanes lanes(call.sizes(), checked_axis(call.attributes.get_int("axis", -1), call[0].rank() + 1));
    const Ints indices = integers(call[0]);
    Ints hot(lanes.size() * lanes.length);
    for (std::int64_t lane = 0; lane < lanes.size(); ++lane)
        if (indices[lane] >= -lanes.length && indices[lane] < lanes.length)
            hot[lanes.at(lane, checked_index(indices[lane], lanes.length))] = 1;
    call.give(take_flat(call[2], hot));
}

} // namespace

Family indexing_operators() {
    return {
        {"Gather", one_to_many, shapes_only, infer_gather, gather, nullptr, 1},
        {"GatherElements", one_to_many, shapes_only, infer_gather_elements,
         [](const Call& call) { call.give(take_flat(call[0], element_offsets(call))); }, nullptr, 1},
        {"GatherND", one_to_many, shapes_only, infer_gather_nd,
         [](const Call& call) { call.give(take_flat(call[0], selected_offsets(call))); }, nullptr, 1},
        {"ScatterElements", many_to_many, shapes_only, infer_scatter_elements,
         [](const Call& call) { scatter(call, element_offsets(call)); }},
        {"ScatterND", many_to_many, shapes_only, infer_scatter_nd,
         [](const Call& call) { scatter(call, selected_offsets(call)); }},
        {"TensorScatter", many_to_many, shapes_only, infer_tensor_scatter, tensor_scatter},
        {"Trilu", one_to_one, shapes_only, infer_trilu, trilu},
        {"ReverseSequence", one_to_many, shapes_only, infer_reverse_sequence, reverse_sequence, nullptr, 1},
        {"OneHot", one_to_many, 1, infer_one_hot, one_hot},
    };
}

} // namespace reweave::ops
