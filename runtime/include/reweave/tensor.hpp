// Dense row-major arrays.
#pragma once

#include <reweave/dtype.hpp>

#include <memory>
#include <span>
#include <vector>

namespace reweave {

/// A handle to shared storage: copying a tensor never copies its elements. Only the code that
/// allocated a tensor writes to it, before it hands the tensor on.
class Tensor {
  public:
    using Dims = std::vector<std::int64_t>;

    /// No tensor; false in a condition. Nothing else may be asked of it.
    Tensor() = default;

    /// Zeroed storage of a plain type, aligned to 64 bytes. Throws `Error` if it cannot be had.
    static Tensor zeros(DType type, Dims shape);
    /// Memory that lives as long as `owner` does. For a plain type it must be aligned to the
    /// element and have exactly the size that the shape implies; other types are kept as bytes.
    static Tensor borrow(DType type, Dims shape, std::span<const std::byte> bytes, std::shared_ptr<const void> owner);
    /// The numbers converted to `type`; there must be one for each element.
    static Tensor from_doubles(DType type, Dims shape, std::span<const double> values);
    static Tensor from_ints(DType type, Dims shape, std::span<const std::int64_t> values);
    /// A copy of `values`.
    template <class T> static Tensor of(Dims shape, const std::vector<T>& values) {
        return copy(dtype_of<T>(), std::move(shape), std::as_bytes(std::span(values)));
    }
    static Tensor copy(DType type, Dims shape, std::span<const std::byte> bytes);
    /// A tensor of rank 0.
    static Tensor scalar(DType type, double value);
    /// An `i64` tensor of rank 1.
    static Tensor list(std::span<const std::int64_t> values);

    explicit operator bool() const { return storage_ != nullptr; }
    [[nodiscard]] DType dtype() const { return storage_->dtype; }
    [[nodiscard]] const Dims& shape() const { return storage_->shape; }
    [[nodiscard]] std::size_t rank() const { return storage_->shape.size(); }
    /// The number of elements.
    [[nodiscard]] std::size_t size() const { return storage_->size; }
    [[nodiscard]] std::span<const std::byte> bytes() const { return storage_->bytes; }
    /// What keeps `bytes()` alive.
    [[nodiscard]] const std::shared_ptr<const void>& owner() const { return storage_->owner; }

    /// The elements. Throws `Error` unless `T` has the element's size.
    template <class T> [[nodiscard]] std::span<const T> data() const {
        return {static_cast<const T*>(checked_data(sizeof(T))), size()};
    }
    template <class T> [[nodiscard]] std::span<T> mutable_data() {
        return {static_cast<T*>(const_cast<void*>(checked_data(sizeof(T)))), size()};
    }
    [[nodiscard]] std::span<std::byte> mutable_bytes() {
        return {const_cast<std::byte*>(bytes().data()), bytes().size()};
    }

    /// One element of a plain type, converted. A float saturates in `int_at`; a `u64` wraps.
    [[nodiscard]] double double_at(std::size_t index) const;
    [[nodiscard]] std::int64_t int_at(std::size_t index) const;
    [[nodiscard]] std::vector<std::int64_t> to_ints() const;
    [[nodiscard]] std::vector<double> to_doubles() const;

    /// The same storage under another shape of as many elements.
    [[nodiscard]] Tensor reshaped(Dims shape) const;

    /// The same type, shape and bits.
    friend bool operator==(const Tensor& a, const Tensor& b);

  private:
    struct Storage {
        DType dtype;
        Dims shape;
        std::size_t size;
        std::span<const std::byte> bytes;
        std::shared_ptr<const void> owner;
    };
    [[nodiscard]] const void* checked_data(std::size_t element_size) const;

    std::shared_ptr<const Storage> storage_;
};

/// The product of `shape`. Throws `Error` on a negative dimension or an overflow.
std::size_t element_count(std::span<const std::int64_t> shape);

} // namespace reweave
