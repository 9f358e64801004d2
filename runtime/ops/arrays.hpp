// The loops that reference kernels are made of. Those that only move elements work on their bytes,
// and arithmetic is done in a few wide types, so no kernel is compiled once for each element type.
#pragma once

#include "ops/definition.hpp"

namespace reweave::ops {

/// As ONNX's `Cast`: integers wrap, and a float that is out of range saturates (NaN gives 0).
Tensor cast(const Tensor& tensor, DType type);
/// The elements of any plain type, converted. A `u64` keeps its bits in `integers`.
Reals reals(const Tensor& tensor);
Ints integers(const Tensor& tensor);
/// Copies of the one element of `value`.
Tensor filled(const Tensor& value, Ints shape);

/// In elements, row-major.
Ints strides_of(const Ints& shape);
/// The strides that read `shape` as if it were broadcast to `rank` axes.
Ints broadcast_strides(const Ints& shape, std::size_t rank);
/// The product of `shape[first, last)`.
std::int64_t count(const Ints& shape, std::size_t first = 0, std::size_t last = ~std::size_t{0});
/// Steps `index` to the next position in `shape`; false after the last.
bool advance(Ints& index, const Ints& shape);
/// An index in [-size, size), made non-negative. Throws `Error` on any other.
std::int64_t checked_index(std::int64_t index, std::int64_t size);

/// Walks a shape in row-major order through two strided views, in runs as long as both allow.
class Rows {
  public:
    Rows(const Ints& shape, const Ints& first, const Ints& second);
    /// Moves to the first run, then to each later one.
    bool next();

    std::int64_t length = 1;
    /// Of the run's first element: its row-major position, and its offset in each view.
    std::int64_t position = 0, a = 0, b = 0;
    std::int64_t step_a = 0, step_b = 0;

  private:
    struct Axis {
        std::int64_t size, a, b, index;
    };
    std::vector<Axis> outer_;
    bool started_ = false, empty_ = false;
};

/// A tensor seen as [outer, length, inner]: `outer * inner` lanes along one axis.
struct Lanes {
    Lanes(const Ints& shape, std::size_t axis)
        : outer(count(shape, 0, axis)), length(shape[axis]), inner(count(shape, axis + 1)) {}

    [[nodiscard]] std::int64_t size() const { return outer * inner; }
    [[nodiscard]] std::int64_t at(std::int64_t lane, std::int64_t i) const {
        return (lane / inner * length + i) * inner + lane % inner;
    }

    std::int64_t outer, length, inner;
};

/// The view of `data` that starts at `offset` and has these strides, as a dense tensor.
Tensor strided_copy(const Tensor& data, const Ints& shape, const Ints& strides, std::int64_t offset = 0);
Tensor expand(const Tensor& data, const Ints& shape);
Tensor transpose(const Tensor& data, const Ints& permutation);
Tensor slice(const Tensor& data, std::size_t axis, std::int64_t start, std::int64_t length);
/// The slices of `data` at `indices` along `axis`. A negative index gives `fill`, or zeros.
Tensor take(const Tensor& data, std::size_t axis, const Ints& indices, const Tensor& fill = {});
/// The same on the flattened tensor.
Tensor take_flat(const Tensor& data, const Ints& indices);
/// The parts must agree in type, and in shape off the axis.
Tensor concatenate(std::span<const Tensor> parts, std::size_t axis);

/// The first output of a standard operator, for kernels that are made of others.
Tensor compute(std::string_view op, const std::vector<Tensor>& inputs, const ir::Attributes& attributes = {});

} // namespace reweave::ops
