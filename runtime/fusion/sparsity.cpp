#include "fusion/sparsity.hpp"

#include "fusion/cost.hpp"

#include <algorithm>

namespace reweave::fusion {
namespace {

// The share of its results that a rectifier usually leaves, and of the zeros that usually outlast a max pooling.
constexpr double rectified = 0.5, rectified_trunk = 0.8, pooled_zeros = 0.7;

bool is_zero(const Program& program, TensorId id) {
    const Tensor& constant = program[id].constant;
    return constant && constant.size() == 1 && constant.double_at(0) == 0;
}

/// A guess at the share of each tensor's elements that are not 0.
std::vector<double> densities(const Program& program) {
    std::vector<double> result(program.size(), 1);
    for (TensorId id = 0; id < program.size(); ++id) {
        const Primitive& primitive = program[id];
        const auto& operands = primitive.operands;
        if (primitive.is_view() || primitive.kind == Kind::pad) {
            result[id] = result[operands[0]];
        } else if (primitive.kind == Kind::concat) {
            for (const TensorId piece : operands)
                result[id] -= (1 - result[piece]) * program[piece].count / primitive.count;
        } else if (primitive.kind == Kind::window && primitive.function == Scalar::at_least) {
            result[id] = 1 - (1 - result[operands[0]]) * pooled_zeros;
        } else if (primitive.kind == Kind::map && primitive.function == Scalar::at_least) {
            // A trunk to which residuals are added grows more positive with each.
            const Primitive& sum = program[operands[0]];
            const bool is_trunk = sum.kind == Kind::map && sum.function == Scalar::add &&
                                  std::min(result[sum.operands[0]], result[sum.operands[1]]) < 1;
            const bool is_pooled = sum.kind == Kind::window && sum.function == Scalar::at_least;
            result[id] = !is_zero(program, operands[1]) ? 1
                         : is_trunk                     ? rectified_trunk
                         : is_pooled                    ? 1 - (1 - rectified) * pooled_zeros
                                                        : rectified;
        } else if (primitive.kind == Kind::map &&
                   (primitive.function == Scalar::at_most || primitive.function == Scalar::mul)) {
            result[id] = std::min(result[operands[0]], result[operands[1]]);
        }
    }
    return result;
}

/// Zero times anything else is no zero.
bool is_finite(const Tensor& weights) {
    const auto has_none = [](auto words, std::uint32_t exponent) {
        std::uint32_t found = 0;
        for (const std::uint32_t word : words)
            found |= (word & exponent) == exponent ? 1 : 0;
        return found == 0;
    };
    if (is_integer(weights.dtype()))
        return true;
    return weights.dtype() == DType::f32
               ? has_none(weights.data<std::uint32_t>(), 0x7F800000)
               : has_none(weights.data<std::uint16_t>(), weights.dtype() == DType::f16 ? 0x7C00 : 0x7F80);
}

/// The constant that the product's second operand is a single matrix of, at every size.
Tensor single_matrix(const Program& program, const Primitive& product) {
    TensorId base = product.operands[1];
    for (int depth = 0;
         depth < 4 && program[base].is_view() && (program[base].glue || program[base].node == product.node); ++depth)
        base = program[base].operands[0];
    const Sizes& shape = program[product.operands[1]].shape;
    const Size matrix = fusion::product(std::span(shape).last(product.kind == Kind::conv ? 3 : 2));
    const bool is_single = program[base].size == matrix && (product.kind == Kind::matmul || shape[0] == 1);
    return is_single ? program[base].constant : Tensor();
}

} // namespace

void mark_sparse(Program& program, const Machine& machine) {
    if (machine.lanes < 8) // closing the gaps takes AVX2's permutation
        return;
    const std::vector<double> density = densities(program);
    for (TensorId id = 0; id < program.size(); ++id) {
        Primitive& product = program[id];
        if (!product.is_contraction() || product.dtype != DType::f32 || product.coding ||
            !product.window.tile.empty() || density[product.operands[0]] == 1)
            continue;
        const Tensor weights = single_matrix(program, product);
        if (!weights)
            continue;
        const Dims shape = program.typical(program[product.operands[1]].shape);
        const Int rows = program.typical(product.rows()), taps = fusion::product(product.window.kernel);
        if (gains_by_zeros(machine, density[product.operands[0]], rows, taps, shape[shape.size() - 2], shape.back()) &&
            is_finite(weights))
            product.density = density[product.operands[0]];
    }
}

} // namespace reweave::fusion
