#include "ops/arrays.hpp"

#include "ops/float8.hpp"
#include "ops/nibbles.hpp"
#include "support/half.hpp"

#include <algorithm>
#include <cstring>

namespace reweave::ops {
namespace {

template <class From, class To> void widen(const Tensor& tensor, std::size_t first, std::span<To> out) {
    const From* in = tensor.data<From>().data() + first;
    for (std::size_t i = 0; i < out.size(); ++i)
        out[i] = static_cast<To>(in[i]); // NOLINT(bugprone-signed-char-misuse): an i8 is a number
}

template <class To> void load_integers(const Tensor& tensor, std::size_t first, std::span<To> out) {
    switch (tensor.dtype()) {
    case DType::i8: return widen<std::int8_t>(tensor, first, out);
    case DType::i16: return widen<std::int16_t>(tensor, first, out);
    case DType::i32: return widen<std::int32_t>(tensor, first, out);
    case DType::i64: return widen<std::int64_t>(tensor, first, out);
    case DType::u8: return widen<std::uint8_t>(tensor, first, out);
    case DType::u16: return widen<std::uint16_t>(tensor, first, out);
    case DType::u32: return widen<std::uint32_t>(tensor, first, out);
    case DType::u64: return widen<std::uint64_t>(tensor, first, out);
    case DType::boolean:
        for (std::size_t i = 0; i < out.size(); ++i)
            out[i] = tensor.bytes()[first + i] == std::byte{0} ? 0 : 1;
        return;
    default: fail<Unsupported>("unsupported element type ", tensor.dtype());
    }
}

void load_reals(const Tensor& tensor, std::size_t first, std::span<double> out) {
    if (tensor.dtype() == DType::f32)
        return widen<float>(tensor, first, out);
    if (tensor.dtype() == DType::f64)
        return widen<double>(tensor, first, out);
    if (!is_float(tensor.dtype()))
        return load_integers(tensor, first, out);
    const auto decode = tensor.dtype() == DType::f16 ? f16_to_float : bf16_to_float;
    const std::uint16_t* in = tensor.data<std::uint16_t>().data() + first;
    for (std::size_t i = 0; i < out.size(); ++i)
        out[i] = decode(in[i]);
}

Tensor cast_piece(const Tensor& tensor, DType type, std::size_t first, std::size_t size) {
    const Ints shape{static_cast<std::int64_t>(size)};
    if (!is_float(tensor.dtype()) && !is_float(type)) {
        Ints values(size);
        load_integers(tensor, first, std::span(values));
        return Tensor::from_ints(type, shape, values);
    }
    if (!is_float(tensor.dtype()) && type == DType::f32) {
        // Straight to `float`: through `double`, a 64-bit integer would be rounded twice.
        Tensor piece = Tensor::zeros(type, shape);
        load_integers(tensor, first, piece.mutable_data<float>());
        return piece;
    }
    Reals values(size);
    load_reals(tensor, first, values);
    return Tensor::from_doubles(type, shape, values);
}

template <std::size_t Size> void copy_run(std::byte* to, const std::byte* from, std::int64_t step, std::int64_t n) {
    for (std::int64_t i = 0; i < n; ++i)
        std::memcpy(to + i * Size, from + i * step * static_cast<std::int64_t>(Size), Size);
}

/// Copies `n` elements of `size` bytes that lie `step` elements apart.
void copy_run(std::byte* to, const std::byte* from, std::int64_t size, std::int64_t step, std::int64_t n) {
    if (step == 1)
        std::memcpy(to, from, n * size);
    else if (size == 4)
        copy_run<4>(to, from, step, n);
    else if (size == 8)
        copy_run<8>(to, from, step, n);
    else if (size == 2)
        copy_run<2>(to, from, step, n);
    else
        copy_run<1>(to, from, step, n);
}

std::int64_t element_size(const Tensor& tensor) {
    return static_cast<std::int64_t>(size_of(tensor.dtype()));
}

} // namespace

Tensor cast(const Tensor& tensor, DType type) {
    if (tensor.dtype() == type)
        return tensor;
    if (is_float8(tensor.dtype()))
        return cast(from_float8(tensor), type);
    if (is_float8(type))
        return to_float8(tensor, type, true);
    if (is_nibble(tensor.dtype()))
        return cast(from_nibbles(tensor), type);
    if (is_nibble(type))
        return to_nibbles(tensor, type);
    constexpr std::size_t chunk = 8192;
    Tensor result = Tensor::zeros(type, tensor.shape());
    for (std::size_t first = 0; first < tensor.size(); first += chunk) {
        const Tensor piece = cast_piece(tensor, type, first, std::min(chunk, tensor.size() - first));
        std::memcpy(&result.mutable_bytes()[first * size_of(type)], piece.bytes().data(), piece.bytes().size());
    }
    return result;
}

Reals reals(const Tensor& tensor) {
    Reals values(tensor.size());
    load_reals(tensor, 0, values);
    return values;
}

Ints integers(const Tensor& tensor) {
    Ints values(tensor.size());
    load_integers(is_float(tensor.dtype()) ? cast(tensor, DType::i64) : tensor, 0, std::span(values));
    return values;
}

Tensor filled(const Tensor& value, Ints shape) {
    // Zeroed storage is not touched, so a large tensor of zeros costs nothing.
    if (std::ranges::all_of(value.bytes(), [](std::byte byte) { return byte == std::byte{0}; }))
        return Tensor::zeros(value.dtype(), std::move(shape));
    return strided_copy(value, shape, Ints(shape.size()));
}

Ints strides_of(const Ints& shape) {
    Ints strides(shape.size(), 1);
    for (std::size_t i = shape.size(); i > 1; --i)
        strides[i - 2] = strides[i - 1] * shape[i - 1];
    return strides;
}

Ints broadcast_strides(const Ints& shape, std::size_t rank) {
    Ints strides = strides_of(shape);
    for (std::size_t i = 0; i < shape.size(); ++i)
        if (shape[i] == 1)
            strides[i] = 0;
    strides.insert(strides.begin(), rank - shape.size(), 0);
    return strides;
}

std::int64_t count(const Ints& shape, std::size_t first, std::size_t last) {
    return static_cast<std::int64_t>(
        element_count(std::span(shape).first(std::min(last, shape.size())).subspan(first)));
}

bool advance(Ints& index, const Ints& shape) {
    for (std::size_t i = index.size(); i-- > 0;) {
        if (++index[i] < shape[i])
            return true;
        index[i] = 0;
    }
    return false;
}

std::int64_t checked_index(std::int64_t index, std::int64_t size) {
    if (index < -size || index >= size)
        fail("index ", index, " is out of range for a dimension of ", size);
    return index < 0 ? index + size : index;
}

Rows::Rows(const Ints& shape, const Ints& first, const Ints& second) {
    for (std::size_t i = 0; i < shape.size(); ++i) {
        empty_ |= shape[i] == 0;
        if (shape[i] <= 1)
            continue;
        Axis axis{shape[i], first[i], second[i], 0};
        if (!outer_.empty() && outer_.back().a == axis.a * axis.size && outer_.back().b == axis.b * axis.size) {
            axis.size *= outer_.back().size;
            outer_.pop_back();
        }
        outer_.push_back(axis);
    }
    if (!outer_.empty()) {
        length = outer_.back().size;
        step_a = outer_.back().a;
        step_b = outer_.back().b;
        outer_.pop_back();
    }
}

bool Rows::next() {
    if (!started_) {
        started_ = true;
        return !empty_;
    }
    position += length;
    for (std::size_t i = outer_.size(); i-- > 0;) {
        Axis& axis = outer_[i];
        const std::int64_t steps = axis.index + 1 < axis.size ? 1 : -axis.index;
        axis.index += steps;
        a += steps * axis.a;
        b += steps * axis.b;
        if (steps == 1)
            return true;
    }
    return false;
}

Tensor strided_copy(const Tensor& data, const Ints& shape, const Ints& strides, std::int64_t offset) {
    Tensor result = Tensor::zeros(data.dtype(), shape);
    const std::int64_t size = element_size(data);
    std::byte* const to = result.mutable_bytes().data();
    const std::byte* const from = data.bytes().data();
    // A long strided run is copied in bands, so that the next run finds its cache lines still there.
    const Rows all(shape, strides, strides);
    const std::int64_t band = all.step_a > 1 ? 128 : all.length;
    for (std::int64_t first = 0; first < all.length; first += band)
        for (Rows rows = all; rows.next();)
            copy_run(to + (rows.position + first) * size, from + (offset + rows.a + first * rows.step_a) * size, size,
                     rows.step_a, std::min(band, rows.length - first));
    return result;
}

Tensor expand(const Tensor& data, const Ints& shape) {
    if (element_count(shape) == data.size())
        return data.reshaped(shape);
    return strided_copy(data, shape, broadcast_strides(data.shape(), shape.size()));
}

Tensor transpose(const Tensor& data, const Ints& permutation) {
    const Ints source = strides_of(data.shape());
    Ints shape(permutation.size());
    Ints strides(permutation.size());
    for (std::size_t i = 0; i < permutation.size(); ++i) {
        shape[i] = data.shape()[permutation[i]];
        strides[i] = source[permutation[i]];
    }
    return std::ranges::is_sorted(permutation) ? data : strided_copy(data, shape, strides);
}

Tensor slice(const Tensor& data, std::size_t axis, std::int64_t start, std::int64_t length) {
    Ints shape = data.shape();
    const Ints strides = strides_of(shape);
    shape[axis] = length;
    return strided_copy(data, shape, strides, start * strides[axis]);
}

Tensor take(const Tensor& data, std::size_t axis, const Ints& indices, const Tensor& fill) {
    const Lanes lanes(data.shape(), axis);
    Ints shape = data.shape();
    shape[axis] = std::ssize(indices);
    Tensor result = fill ? filled(fill, shape) : Tensor::zeros(data.dtype(), shape);
    const std::int64_t block = lanes.inner * element_size(data);
    std::byte* to = result.mutable_bytes().data();
    for (std::int64_t outer = 0; outer < lanes.outer && result.size() > 0; ++outer) {
        for (const std::int64_t index : indices) {
            if (index >= 0)
                std::memcpy(to, data.bytes().data() + (outer * lanes.length + index) * block, block);
            to += block;
        }
    }
    return result;
}

Tensor take_flat(const Tensor& data, const Ints& indices) {
    return take(data.reshaped({count(data.shape())}), 0, indices);
}

Tensor concatenate(std::span<const Tensor> parts, std::size_t axis) {
    Ints shape = parts[0].shape();
    for (const Tensor& part : parts.subspan(1))
        shape[axis] += part.shape()[axis];
    Tensor result = Tensor::zeros(parts[0].dtype(), shape);
    const auto outer = static_cast<std::size_t>(result.size() == 0 ? 0 : count(shape, 0, axis));
    std::byte* to = result.mutable_bytes().data();
    for (std::size_t i = 0; i < outer; ++i) {
        for (const Tensor& part : parts) {
            const std::size_t block = part.bytes().size() / outer;
            to = std::copy_n(part.bytes().data() + i * block, block, to);
        }
    }
    return result;
}

Tensor compute(std::string_view op, const std::vector<Tensor>& inputs, const ir::Attributes& attributes) {
    return evaluate(ir::Op(op), attributes, inputs, 1)[0];
}

} // namespace reweave::ops
