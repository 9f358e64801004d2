#include "support/half.hpp"
#include "support/pages.hpp"
#include "support/text.hpp"

#include <reweave/tensor.hpp>

#include <cmath>
#include <cstdlib>
#include <cstring>
#include <limits>

namespace reweave {
namespace {

/// Calls `visit` with a zero of the C++ type that stores `type`; the 16-bit floats are not covered.
template <class Visit> auto with_native(DType type, Visit visit) {
    switch (type) {
    case DType::f32: return visit(float{});
    case DType::f64: return visit(double{});
    case DType::i8: return visit(std::int8_t{});
    case DType::i16: return visit(std::int16_t{});
    case DType::i32: return visit(std::int32_t{});
    case DType::i64: return visit(std::int64_t{});
    case DType::boolean:
    case DType::u8: return visit(std::uint8_t{});
    case DType::u16: return visit(std::uint16_t{});
    case DType::u32: return visit(std::uint32_t{});
    case DType::u64: return visit(std::uint64_t{});
    default: fail<Unsupported>("unsupported element type ", type);
    }
}

/// A cast that is defined for every input: a float saturates, and NaN becomes 0.
template <class To, class From> To convert(From value) {
    if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
        if (std::isnan(value))
            return 0;
        if (value <= static_cast<From>(std::numeric_limits<To>::min()))
            return std::numeric_limits<To>::min();
        if (value >= static_cast<From>(std::numeric_limits<To>::max()))
            return std::numeric_limits<To>::max();
    }
    return static_cast<To>(value);
}

template <class To> To element(const Tensor& tensor, std::size_t index) {
    if (tensor.dtype() == DType::f16)
        return convert<To>(f16_to_float(tensor.data<std::uint16_t>()[index]));
    if (tensor.dtype() == DType::bf16)
        return convert<To>(bf16_to_float(tensor.data<std::uint16_t>()[index]));
    return with_native(tensor.dtype(), [&]<class T>(T) { return convert<To>(tensor.data<T>()[index]); });
}

template <class To> std::vector<To> elements(const Tensor& tensor) {
    std::vector<To> values(tensor.size());
    for (std::size_t i = 0; i < values.size(); ++i)
        values[i] = element<To>(tensor, i);
    return values;
}

template <class From> Tensor converted(DType type, Tensor::Dims shape, std::span<const From> values) {
    Tensor tensor = Tensor::zeros(type, std::move(shape));
    if (tensor.size() != values.size())
        fail(values.size(), " values do not fill the shape ", list_text(tensor.shape()));
    const auto fill = [&]<class T>(T, auto function) {
        const std::span<T> out = tensor.mutable_data<T>();
        for (std::size_t i = 0; i < out.size(); ++i)
            out[i] = function(values[i]);
    };
    if (type == DType::f16 || type == DType::bf16)
        fill(std::uint16_t{}, [&](From v) { return (type == DType::f16 ? to_f16 : to_bf16)(static_cast<double>(v)); });
    else if (type == DType::boolean)
        fill(bool{}, [](From v) { return v != 0; });
    else
        with_native(type, [&]<class T>(T zero) { fill(zero, convert<T, From>); });
    return tensor;
}

} // namespace

std::size_t element_count(std::span<const std::int64_t> shape) {
    // Zeros are left out of the overflow check, so that no product of a part can overflow either.
    std::int64_t count = 1;
    bool empty = false;
    for (const std::int64_t dim : shape) {
        if (dim < 0)
            fail("the shape ", list_text(shape), " has a negative dimension");
        empty |= dim == 0;
        if (dim != 0 && (__builtin_mul_overflow(count, dim, &count) || count > std::int64_t{1} << 56U))
            fail("the shape ", list_text(shape), " has more elements than memory can hold");
    }
    return empty ? 0 : static_cast<std::size_t>(count);
}

Tensor Tensor::zeros(DType type, Dims shape) {
    if (!is_plain(type))
        fail<Unsupported>("unsupported element type ", type);
    constexpr std::size_t alignment = 64;
    const std::size_t size = element_count(shape) * size_of(type);
    std::size_t room = size + alignment;
    // Weights that have been folded or packed must not stay behind in the heap.
    constexpr std::size_t large = std::size_t{256} << 10U;
    const std::shared_ptr<void> owner =
        size >= large ? map_pages(size) : std::shared_ptr<void>(std::calloc(room, 1), std::free);
    void* start = owner.get();
    if (start == nullptr)
        fail("not enough memory for a tensor of ", size_text(static_cast<double>(size)));
    std::align(alignment, size, start, room);
    return borrow(type, std::move(shape), {static_cast<const std::byte*>(start), size}, owner);
}

Tensor Tensor::borrow(DType type, Dims shape, std::span<const std::byte> bytes, std::shared_ptr<const void> owner) {
    const std::size_t size = element_count(shape);
    if (is_plain(type) && bytes.size() != size * size_of(type))
        fail(type, list_text(shape), " takes ", size * size_of(type), " bytes, not ", bytes.size());
    Tensor tensor;
    tensor.storage_ = std::make_shared<const Storage>(Storage{type, std::move(shape), size, bytes, std::move(owner)});
    return tensor;
}

Tensor Tensor::copy(DType type, Dims shape, std::span<const std::byte> bytes) {
    Tensor raw = zeros(DType::u8, {static_cast<std::int64_t>(bytes.size())});
    if (!bytes.empty())
        std::memcpy(raw.mutable_bytes().data(), bytes.data(), bytes.size());
    return borrow(type, std::move(shape), raw.bytes(), raw.owner());
}

Tensor Tensor::from_doubles(DType type, Dims shape, std::span<const double> values) {
    return converted(type, std::move(shape), values);
}

Tensor Tensor::from_ints(DType type, Dims shape, std::span<const std::int64_t> values) {
    return converted(type, std::move(shape), values);
}

Tensor Tensor::scalar(DType type, double value) {
    return from_doubles(type, {}, {&value, 1});
}

Tensor Tensor::list(std::span<const std::int64_t> values) {
    return from_ints(DType::i64, {static_cast<std::int64_t>(values.size())}, values);
}

const void* Tensor::checked_data(std::size_t element_size) const {
    if (size_of(dtype()) != element_size)
        fail("a tensor of ", dtype(), " was read as elements of ", element_size, " bytes");
    return bytes().data();
}

double Tensor::double_at(std::size_t index) const {
    return element<double>(*this, index);
}

std::int64_t Tensor::int_at(std::size_t index) const {
    return element<std::int64_t>(*this, index);
}

std::vector<std::int64_t> Tensor::to_ints() const {
    return elements<std::int64_t>(*this);
}

std::vector<double> Tensor::to_doubles() const {
    return elements<double>(*this);
}

Tensor Tensor::reshaped(Dims shape) const {
    if (element_count(shape) != size())
        fail<TypeError>("cannot reshape ", list_text(this->shape()), " to ", list_text(shape));
    return borrow(dtype(), std::move(shape), bytes(), owner());
}

bool operator==(const Tensor& a, const Tensor& b) {
    if (!a || !b || a.storage_ == b.storage_)
        return a.storage_ == b.storage_;
    const auto x = a.bytes();
    const auto y = b.bytes();
    return a.dtype() == b.dtype() && a.shape() == b.shape() && x.size() == y.size() &&
           (x.empty() || x.data() == y.data() || std::memcmp(x.data(), y.data(), x.size()) == 0);
}

} // namespace reweave
