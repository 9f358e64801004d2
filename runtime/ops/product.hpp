// The matrix product behind MatMul, Gemm and the convolutions.
#pragma once

#include "ops/arrays.hpp"

namespace reweave::ops {

/// The type that products of `type` are summed in: `f32`, `f64`, or `i64`, which wraps.
DType accumulator_type(DType type);

struct ProductShape {
    std::int64_t rows, columns, depth;
    /// The strides of the left matrix; the other two are dense.
    std::int64_t left_row, left_column;
};

/// Adds `left * right` to `sum`. Each matrix starts at an offset into a tensor of one accumulator type.
void add_product(Tensor& sum, std::int64_t sum_at, const Tensor& left, std::int64_t left_at, const Tensor& right,
                 std::int64_t right_at, const ProductShape& shape);

/// The shape of NumPy's `matmul`; nothing if a rank is unknown.
std::optional<Shape> matmul_shape(const Shape& a, const Shape& b);
/// NumPy's `matmul`, in the accumulator type.
Tensor matmul(const Tensor& a, const Tensor& b);

/// Inference and evaluation of a convolution whose data and weights are these inputs of the site.
void infer_convolution(const Site& site, std::size_t weights, std::size_t bias);
Tensor convolve(const Call& call, const Tensor& data, const Tensor& weights, const Tensor& bias);

/// Of a matrix product whose second operand is input `Right`.
template <std::size_t Right> double matmul_flops(const Site& site) {
    const SymDims &a = site.shape(0).dims(), &b = site.shape(Right).dims();
    const double depth = !a.empty() ? typical_size(a.back()) : (b.size() > 1 ? typical_size(b[b.size() - 2]) : 32);
    return 2 * depth * typical_count(site.outputs[0].shape);
}

/// Multiply-adds: one for each element of `each`, and each weight of one filter.
inline double filter_flops(const Shape& each, const Shape& weights) {
    return 2 * typical_count(each) * typical_count(weights) /
           (weights.rank() > 0 ? std::max(1.0, typical_size(weights[0])) : 32);
}

template <std::size_t Weights> double convolution_flops(const Site& site) {
    return filter_flops(site.outputs[0].shape, site.shape(Weights));
}

} // namespace reweave::ops
