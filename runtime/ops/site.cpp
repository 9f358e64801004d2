// The helpers that definitions are written with.
#include "ops/arrays.hpp"
#include "ops/float8.hpp"
#include "ops/infer.hpp"
#include "support/hash.hpp"

#include <algorithm>

namespace reweave::ops {
namespace {

std::uint64_t content_key(const Facts& facts) {
    if (facts.constant && (facts.constant.size() <= max_elements || facts.identity == 0))
        return mix(static_cast<std::uint64_t>(facts.dtype), hash_bytes(facts.constant.bytes()));
    if (!facts.elements)
        return facts.identity;
    std::uint64_t key = 0;
    for (const Dim& element : *facts.elements)
        key = mix(key, element.hash());
    return key;
}

std::uint64_t site_key(const Site& site, std::size_t first_read) {
    std::uint64_t key = mix(mix(site.op.hash(), site.attributes.hash()), site.outputs.size());
    for (std::size_t i = 0; i < site.inputs.size(); ++i) {
        key = mix(key, site.has(i) ? site.shape(i).hash() : 0);
        if (site.has(i) && i >= first_read)
            key = mix(key, content_key(*site.inputs[i]));
    }
    return key;
}

} // namespace

bool Site::flag(std::string_view name, bool fallback) const {
    return attributes.get_int(name, fallback ? 1 : 0) != 0;
}

std::size_t Site::axis(std::int64_t fallback) const {
    return checked_axis(attributes.get_int("axis", fallback), shape(0).rank());
}

std::size_t Site::choice(std::string_view name, std::initializer_list<std::string_view> options) const {
    const std::string given = attributes.get_string(name, *options.begin());
    const auto* at = std::find(options.begin(), options.end(), given);
    if (at == options.end())
        fail<TypeError>("attribute ", quote(name), " is ", quote(given), ", but must be one of ", join(options));
    return static_cast<std::size_t>(at - options.begin());
}

DType Site::type_attribute(std::string_view name, DType fallback) const {
    const std::int64_t number = attributes.get_int(name, 0);
    if (number < 0 || number >= 64)
        fail<TypeError>("attribute ", quote(name), " is ", number, ", which is no element type");
    return number == 0 ? fallback : static_cast<DType>(number);
}

std::optional<SymDims> Site::list(std::size_t i) const {
    if (!has(i))
        return SymDims{};
    const Facts& facts = *inputs[i];
    if (facts.constant && is_plain(facts.dtype)) {
        const Ints values = integers(facts.constant);
        return SymDims(values.begin(), values.end());
    }
    if (facts.elements)
        return *facts.elements;
    const Dim count = product(facts.shape.dims());
    if (!facts.shape.has_rank() || !count.is_known() || count.value() < 0 || count.value() > max_elements)
        return std::nullopt;
    SymDims elements(count.value());
    for (std::size_t at = 0; at < elements.size(); ++at)
        elements[at] = ir::arbitrary(mix(facts.identity, at));
    return elements;
}

std::optional<Ints> Site::ints(std::size_t i) const {
    if (has(i) && inputs[i]->constant && is_plain(dtype(i)))
        return integers(inputs[i]->constant);
    const std::optional<SymDims> elements = list(i);
    return elements ? numbers(*elements) : std::nullopt;
}

Dim Site::scalar(std::size_t i) const {
    expect_one_element(i);
    const std::optional<SymDims> elements = list(i);
    return elements ? elements->at(0) : ir::arbitrary(mix(inputs[i]->identity, 0));
}

SymDims Site::dims(std::size_t i, std::size_t rank) const {
    if (!shape(i).has_rank()) {
        SymDims result(rank);
        for (std::size_t at = 0; at < rank; ++at)
            result[at] = Dim::unknown(mix(shape(i).hash(), at));
        return result;
    }
    if (shape(i).rank() != rank)
        fail<TypeError>("input ", i, " has the shape ", shape(i), ", but must have rank ", rank);
    return shape(i).dims();
}

void Site::expect(std::size_t i, const SymDims& expected) const {
    if (!has(i) || !shape(i).has_rank())
        return;
    bool fits = shape(i).rank() == expected.size();
    for (std::size_t at = 0; fits && at < expected.size(); ++at)
        fits = ir::is_equal(shape(i)[at], expected[at]).value_or(true);
    if (!fits)
        fail<TypeError>("input ", i, " has the shape ", shape(i), ", but must have ", Shape(expected));
}

void Site::expect_one_element(std::size_t i) const {
    if (has(i) && std::ranges::any_of(shape(i).dims(), [](const Dim& dim) { return dim.is_known() && dim != 1; }))
        fail<TypeError>("input ", i, " has the shape ", shape(i), ", but must be a scalar");
}

std::uint64_t Site::key() const {
    return site_key(*this, first_operand);
}

std::uint64_t Site::data_key() const {
    return site_key(*this, 0);
}

Dim Site::unknown(std::size_t salt) const {
    return Dim::unknown(mix(key(), salt));
}

SymDims Site::unknowns(std::size_t rank) const {
    SymDims result(rank);
    const std::uint64_t base = key();
    for (std::size_t at = 0; at < rank; ++at)
        result[at] = Dim::unknown(mix(base, at));
    return result;
}

void Site::set(Shape shape, std::size_t slot) const {
    for (const Dim& dim : shape.dims())
        if (dim.is_known() && dim.value() < 0)
            fail<TypeError>("the result would have the shape ", shape);
    if (slot < outputs.size())
        outputs[slot].shape = std::move(shape);
}

Tensor Call::zeros(std::size_t slot) const {
    const DType type = outputs[slot].dtype;
    return !is_plain(type) ? cast(Tensor::zeros(DType::u8, sizes(slot)), type) : Tensor::zeros(type, sizes(slot));
}

void Call::give(const Tensor& result, std::size_t slot) const {
    if (slot >= results.size())
        return;
    results[slot] = cast(result, outputs[slot].dtype);
    if (outputs[slot].shape.is_static())
        if (Ints shape = sizes(slot); shape != result.shape())
            results[slot] = results[slot].reshaped(std::move(shape));
}

void Call::give(const Reals& result, std::size_t slot) const {
    if (slot < results.size())
        results[slot] = Tensor::from_doubles(outputs[slot].dtype, sizes(slot), result);
}

void Call::give(const Ints& result, std::size_t slot) const {
    if (slot < results.size())
        results[slot] = Tensor::from_ints(outputs[slot].dtype, sizes(slot), result);
}

void require(bool holds, const char* message) {
    if (!holds)
        throw TypeError(message);
}

std::size_t checked_axis(std::int64_t axis, std::size_t rank) {
    const auto limit = static_cast<std::int64_t>(rank);
    if (axis < -limit || axis >= limit)
        fail<TypeError>("axis ", axis, " is out of range for rank ", rank);
    return static_cast<std::size_t>(axis < 0 ? axis + limit : axis);
}

Ints checked_axes(Ints axes, std::size_t rank) {
    std::vector<char> seen(rank);
    for (std::int64_t& axis : axes) {
        axis = static_cast<std::int64_t>(checked_axis(axis, rank));
        if (seen[axis]++ != 0)
            fail<TypeError>("axis ", axis, " is given twice");
    }
    return axes;
}

Dim unify(const Dim& a, const Dim& b) {
    if (a == b)
        return a;
    if (!ir::is_equal(a, b).value_or(true))
        fail<TypeError>("the dimensions ", a, " and ", b, " must be equal");
    if (a.is_known() || b.is_known())
        return a.is_known() ? a : b;
    return ir::has_unknown(a) && !ir::has_unknown(b) ? b : a;
}

Dim as_size(const Dim& element) {
    return ir::is_arbitrary(element) ? Dim::unknown(element.hash()) : element;
}

Dim ceil_div(const Dim& a, const Dim& b) {
    // The first form is the one that other arithmetic arrives at; the second cannot overflow.
    if (!a.is_known() && b.is_known() && b.value() > 0 && b.value() < 1 << 30)
        return floor_div(a + b - 1, b);
    return 0 - floor_div(0 - a, b);
}

Dim product(const Shape& shape, std::size_t first, std::size_t last) {
    return product(std::span(shape.dims()).subspan(first, last - first));
}

Shape broadcast(const Shape& a, const Shape& b) {
    if (a == b || (b.has_rank() && b.rank() == 0))
        return a;
    if (a.has_rank() && a.rank() == 0)
        return b;
    if (!a.has_rank() || !b.has_rank())
        return Shape::unranked(mix(std::min(a.hash(), b.hash()), std::max(a.hash(), b.hash())));
    const Shape& shorter = a.rank() < b.rank() ? a : b;
    SymDims dims = (a.rank() < b.rank() ? b : a).dims();
    for (std::size_t i = 0; i < shorter.rank(); ++i) {
        Dim& dim = dims[dims.size() - shorter.rank() + i];
        std::optional<Dim> both = ir::broadcast(dim, shorter[i]);
        if (!both)
            fail<TypeError>("the shapes ", a, " and ", b, " do not broadcast");
        dim = std::move(*both);
    }
    return dims;
}

void check_stretches(const Shape& from, const Shape& to) {
    if (!from.has_rank() || !to.has_rank())
        return;
    bool fits = from.rank() <= to.rank();
    for (std::size_t i = 0; fits && i < from.rank(); ++i) {
        const Dim& target = to[to.rank() - from.rank() + i];
        fits = !from[i].is_known() || !target.is_known() || from[i] == 1 || from[i] == target;
    }
    if (!fits)
        fail<TypeError>("the shape ", from, " does not broadcast to ", to);
}

std::optional<Ints> numbers(std::span<const Dim> dims) {
    Ints values(dims.size());
    for (std::size_t i = 0; i < dims.size(); ++i) {
        if (!dims[i].is_known())
            return std::nullopt;
        values[i] = dims[i].value();
    }
    return values;
}

double typical_size(const Dim& dim) {
    return dim.is_known() ? static_cast<double>(dim.value()) : std::max(1.0, ir::estimate(dim, 32));
}

double typical_count(const Shape& shape) {
    double count = shape.has_rank() ? 1 : 32768;
    for (const Dim& dim : shape.dims())
        count *= typical_size(dim);
    return count;
}

void same_shape(const Site& site) {
    site.outputs[0].shape = site.shape(0);
}

} // namespace reweave::ops
