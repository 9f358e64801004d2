// What is known about a value before the model runs.
#pragma once

#include "graph/dim.hpp"

#include <reweave/tensor.hpp>

#include <vector>

namespace reweave::ir {

/// A list of dimensions, or a symbol for a shape whose rank is unknown. `==` means provably equal.
class Shape {
  public:
    /// The shape of a scalar.
    Shape() = default;
    Shape(std::vector<Dim> dims) : dims_(std::move(dims)) {} // NOLINT(google-explicit-constructor)
    static Shape of(std::span<const std::int64_t> dims) { return std::vector<Dim>(dims.begin(), dims.end()); }
    /// Equal keys give equal shapes.
    static Shape unranked(std::uint64_t key);

    [[nodiscard]] bool has_rank() const { return key_ == 0; }
    /// 0 and empty where the rank is unknown: ask `has_rank` first.
    [[nodiscard]] std::size_t rank() const { return dims_.size(); }
    [[nodiscard]] const std::vector<Dim>& dims() const { return dims_; }
    const Dim& operator[](std::size_t axis) const { return dims_[axis]; }
    /// The rank and every dimension are numbers.
    [[nodiscard]] bool is_static() const;
    /// The dimensions of a static shape.
    [[nodiscard]] std::vector<std::int64_t> sizes() const;
    [[nodiscard]] std::uint64_t hash() const;

    friend bool operator==(const Shape&, const Shape&) = default;

  private:
    std::vector<Dim> dims_;
    std::uint64_t key_ = 0;
};

struct Facts {
    /// `other` is an optional, a map, a sparse tensor, or the result of an unknown operator.
    enum class Kind : std::uint8_t { tensor, sequence, other };

    Kind kind = Kind::tensor;
    /// Of a tensor, or of the tensors in a sequence. May be `undefined`.
    DType dtype = DType::undefined;
    Shape shape;
    /// Set if and only if the value is a stored constant, in this graph or an enclosing one.
    Tensor constant;
    /// The elements of a small integer or `bool` tensor that is computed from shapes, row-major.
    std::shared_ptr<const std::vector<Dim>> elements;
    /// The members of a sequence of known length.
    std::shared_ptr<const std::vector<Facts>> items;
    /// Differs between any two values that might hold different data, across nested graphs too.
    /// Dimensions that depend on the data are keyed by it.
    std::uint64_t identity = 0;

    static Facts tensor(DType type, Shape shape);
    static Facts of(Tensor constant);
};

/// "[batch, 3]", or "[..]" with no rank.
std::string to_string(const Shape& shape);
/// "f32[batch, 3]".
std::string to_string(const Facts& facts);

} // namespace reweave::ir
