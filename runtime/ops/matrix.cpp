// Matrix products and what is made of them.
#include "ops/product.hpp"

#include <algorithm>
#include <cmath>

namespace reweave::ops {
namespace {

using I = std::int64_t;

/// Works on one panel of `right` at a time, which stays in the cache, and on four of its rows at once.
template <class T> void add_typed_product(T* sum, const T* left, const T* right, const ProductShape& shape) {
    constexpr I panel_columns = 512;
    constexpr I panel_depth = 64;
    const I n = shape.columns;
    const I step = shape.left_column;
    for (I first = 0; first < n; first += panel_columns) {
        const I width = std::min(panel_columns, n - first);
        for (I top = 0; top < shape.depth; top += panel_depth) {
            const I bottom = std::min(top + panel_depth, shape.depth);
            for (I row = 0; row < shape.rows; ++row) {
                T* __restrict out = sum + row * n + first;
                const T* a = left + row * shape.left_row;
                I k = top;
                for (; k + 4 <= bottom; k += 4) {
                    const T* __restrict b = right + k * n + first;
                    const T a0 = a[k * step], a1 = a[(k + 1) * step], a2 = a[(k + 2) * step], a3 = a[(k + 3) * step];
                    for (I j = 0; j < width; ++j)
                        out[j] += a0 * b[j] + a1 * b[j + n] + (a2 * b[j + 2 * n] + a3 * b[j + 3 * n]);
                }
                for (; k < bottom; ++k)
                    for (I j = 0; j < width; ++j)
                        out[j] += a[k * step] * right[k * n + first + j];
            }
        }
    }
}

void infer_matmul(const Site& site) {
    if (std::optional<Shape> shape = matmul_shape(site.shape(0), site.shape(1)))
        site.set(std::move(*shape));
}

void infer_gemm(const Site& site) {
    const SymDims a = site.dims(0, 2);
    const SymDims b = site.dims(1, 2);
    const std::size_t flip_a = site.flag("transA") ? 1 : 0;
    const std::size_t flip_b = site.flag("transB") ? 1 : 0;
    unify(a[1 - flip_a], b[flip_b]);
    site.set(SymDims{a[flip_a], b[1 - flip_b]});
    if (site.has(2))
        check_stretches(site.shape(2), site.outputs[0].shape);
}

void gemm(const Call& call) {
    const auto operand = [&](std::size_t i, const char* flag) {
        return call.flag(flag) ? transpose(call[i], {1, 0}) : call[i];
    };
    Tensor result = matmul(operand(0, "transA"), operand(1, "transB"));
    const double alpha = call.attributes.get_float("alpha", 1);
    const double beta = call.attributes.get_float("beta", 1);
    // Integers stay exact unless a factor is a fraction.
    const bool fractional = alpha != std::floor(alpha) || beta != std::floor(beta);
    const DType type = fractional && !is_float(result.dtype()) ? DType::f64 : result.dtype();
    result = compute("Mul", {cast(result, type), Tensor::scalar(type, alpha)});
    if (call.has(2) && beta != 0)
        result = compute("Add", {result, compute("Mul", {cast(call[2], type), Tensor::scalar(type, beta)})});
    call.give(result);
}

double gemm_flops(const Site& site) {
    const Shape& a = site.shape(0);
    const double depth = a.rank() == 2 ? typical_size(a[site.flag("transA") ? 0 : 1]) : 32;
    return (2 * depth + (site.has(2) ? 1 : 0)) * typical_count(site.outputs[0].shape);
}

void infer_determinant(const Site& site) {
    if (!site.shape(0).has_rank())
        return;
    const SymDims& dims = site.shape(0).dims();
    require(dims.size() >= 2, "a determinant needs a matrix");
    unify(dims.back(), dims[dims.size() - 2]);
    site.set(SymDims(dims.begin(), dims.end() - 2));
}

/// Gaussian elimination with partial pivoting, in place.
double eliminate(double* matrix, I n) {
    double result = 1;
    for (I column = 0; column < n && result != 0; ++column) {
        I pivot = column;
        for (I row = column + 1; row < n; ++row)
            if (std::abs(matrix[row * n + column]) > std::abs(matrix[pivot * n + column]))
                pivot = row;
        double* const top = matrix + column * n;
        if (pivot != column)
            std::swap_ranges(top, top + n, matrix + pivot * n);
        result *= pivot == column ? top[column] : -top[column];
        for (I row = column + 1; row < n && result != 0; ++row) {
            const double factor = matrix[row * n + column] / top[column];
            for (I i = column; i < n; ++i)
                matrix[row * n + i] -= factor * top[i];
        }
    }
    return result;
}

void determinant(const Call& call) {
    const I n = call[0].shape().back();
    Reals values = reals(call[0]);
    Reals results(count(call.sizes()));
    for (I i = 0; i < std::ssize(results); ++i)
        results[i] = eliminate(values.data() + i * n * n, n);
    call.give(results);
}

/// Input `i` of an Attention as [batch, heads, length, head size].
SymDims by_heads(const Site& site, std::size_t i, std::string_view attribute) {
    if (site.shape(i).rank() != 3)
        return site.dims(i, 4);
    const Shape& packed = site.shape(i);
    const I heads = site.attributes.get_int(attribute, 0);
    if (heads <= 0 || (packed[2].is_known() && packed[2].value() % heads != 0))
        fail<TypeError>("attribute ", quote(attribute), " must divide the hidden size ", packed[2]);
    return {packed[0], heads, packed[1], floor_div(packed[2], heads)};
}

void infer_attention(const Site& site) {
    if (!site.shape(0).has_rank() || !site.shape(1).has_rank() || !site.shape(2).has_rank())
        return;
    require(site.shape(0).rank() == site.shape(1).rank() && site.shape(0).rank() == site.shape(2).rank(),
            "the queries, keys and values must have one rank");
    require(site.has(4) == site.has(5), "an Attention needs both past keys and past values, or neither");
    const SymDims q = by_heads(site, 0, "q_num_heads");
    const SymDims k = by_heads(site, 1, "kv_num_heads");
    const SymDims v = by_heads(site, 2, "kv_num_heads");
    unify(unify(q[0], k[0]), v[0]);
    unify(q[3], k[3]);
    unify(k[1], v[1]);
    require(!q[1].is_known() || !k[1].is_known() || exact_div(q[1], k[1]), "the key heads must divide the query heads");
    const Dim length = unify(k[2], v[2]) + (site.has(4) ? site.dims(4, 4)[2] : 0);
    if (site.has(3) && site.shape(3).rank() > 0) {
        // A mask may be shorter than the keys.
        const SymDims& mask = site.shape(3).dims();
        check_stretches(SymDims(mask.begin(), mask.end() - 1), SymDims{q[0], q[1], q[2]});
    }
    site.set(site.shape(0).rank() == 3 ? SymDims{q[0], q[2], q[1] * v[3]} : SymDims{q[0], q[1], q[2], v[3]});
    site.set(SymDims{q[0], k[1], length, k[3]}, 1);
    site.set(SymDims{q[0], k[1], length, v[3]}, 2);
    site.set(SymDims{q[0], q[1], q[2], length}, 3);
}

double attention_flops(const Site& site) {
    const SymDims& keys = site.shape(1).dims();
    const double length = keys.size() >= 3 ? typical_size(keys[keys.size() - 2]) : 32;
    return 2 * length * (typical_count(site.shape(0)) + typical_count(site.outputs[0].shape));
}

} // namespace

DType accumulator_type(DType type) {
    return type == DType::f64 ? type : (is_float(type) ? DType::f32 : DType::i64);
}

void add_product(Tensor& sum, I sum_at, const Tensor& left, I left_at, const Tensor& right, I right_at,
                 const ProductShape& shape) {
    const auto run = [&]<class T>(T) {
        add_typed_product(sum.mutable_data<T>().data() + sum_at, left.data<T>().data() + left_at,
                          right.data<T>().data() + right_at, shape);
    };
    if (sum.dtype() == DType::f32)
        run(float{});
    else if (sum.dtype() == DType::f64)
        run(double{});
    else
        run(std::uint64_t{});
}

std::optional<Shape> matmul_shape(const Shape& a, const Shape& b) {
    if (!a.has_rank() || !b.has_rank())
        return std::nullopt;
    require(a.rank() > 0 && b.rank() > 0, "a matrix product cannot take a scalar");
    if (!ir::is_equal(a.dims().back(), b[b.rank() > 1 ? b.rank() - 2 : 0]).value_or(true))
        fail<TypeError>("the shapes ", a, " and ", b, " cannot be multiplied");
    const auto batch = [](const Shape& shape) {
        return SymDims(shape.dims().begin(), shape.dims().end() - (shape.rank() > 1 ? 2 : 1));
    };
    SymDims dims = broadcast(batch(a), batch(b)).dims();
    if (a.rank() > 1)
        dims.push_back(a[a.rank() - 2]);
    if (b.rank() > 1)
        dims.push_back(b.dims().back());
    return dims;
}

Tensor matmul(const Tensor& a, const Tensor& b) {
    const DType type = accumulator_type(a.dtype());
    Tensor result = Tensor::zeros(type, matmul_shape(Shape::of(a.shape()), Shape::of(b.shape()))->sizes());
    const I depth = a.shape().back();
    const ProductShape shape{a.rank() > 1 ? a.shape()[a.rank() - 2] : 1, b.rank() > 1 ? b.shape().back() : 1, depth,
                             depth, 1};
    const Ints batch(result.shape().begin(), result.shape().end() - (a.rank() > 1 ? 1 : 0) - (b.rank() > 1 ? 1 : 0));
    const auto strides = [&](const Tensor& side) {
        return broadcast_strides({side.shape().begin(), side.shape().end() - (side.rank() > 1 ? 2 : 1)}, batch.size());
    };
    const Tensor left = cast(a, type);
    const Tensor right = cast(b, type);
    for (Rows rows(batch, strides(a), strides(b)); rows.next();)
        for (I i = 0; i < rows.length; ++i)
            add_product(result, (rows.position + i) * shape.rows * shape.columns, left,
                        (rows.a + i * rows.step_a) * shape.rows * depth, right,
                        (rows.b + i * rows.step_b) * depth * shape.columns, shape);
    return result;
}

Family matrix_operators() {
    return {
        {"MatMul", many_to_many, shapes_only, infer_matmul,
         [](const Call& call) { call.give(matmul(call[0], call[1])); }, matmul_flops<1>},
        {"Gemm", many_to_many, shapes_only, infer_gemm, gemm, gemm_flops},
        {"Det", many_to_many, shapes_only, infer_determinant, determinant},
        {"Attention", many_to_many, shapes_only, infer_attention, nullptr, attention_flops},
        {"RotaryEmbedding", many_to_many, shapes_only, same_shape},
        {"LinearAttention", many_to_many, shapes_only},
    };
}

} // namespace reweave::ops
