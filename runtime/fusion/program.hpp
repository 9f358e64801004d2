// The form that is planned and compiled: a dozen primitives on tensors of static shape.
//
// Each primitive makes one tensor, and stands after its operands. Convolutions and windows take
// their channels last, so that the last axis is the one to vectorise everywhere.
#pragma once

#include "graph/graph.hpp"

namespace reweave::fusion {

using Int = std::int64_t;
using Dims = std::vector<Int>;
using TensorId = std::uint32_t;
constexpr TensorId no_tensor = 0xFFFFFFFF;

enum class Kind : std::uint8_t {
    input, ///< the graph's input number `axis`
    constant,
    // Views: each element is one element of the operand.
    reshape,
    transpose, ///< axis i is the operand's `axes[i]`
    slice,     ///< from `starts`, by `steps`
    broadcast,
    // The other primitives that can be computed one element at a time.
    map,    ///< `function` of operands of the same rank, broadcast
    pad,    ///< operand 0 placed at `starts`, among copies of the scalar operand 1
    concat, ///< along `axis`
    gather, ///< coordinate i of operand 0 is the result's `axes[i]` or, for -1, the next operand's value
    // Anchors: many-to-many, each with a loop nest of its own.
    reduce,    ///< `function` over `axes`, which are kept with size 1
    normalize, ///< `norm` along the last axis
    matmul,    ///< [B.., M, K] by [B.., K, N]
    conv,      ///< [N, S.., G*C] by [G, taps, C, O]; only Winograd's has padding of its own
    window,    ///< `function` over a window of [N, S.., C], times the weights [taps, C] if given
    // The reference engine.
    external, ///< runs `node`; has no tensor of its own
    result,   ///< output `axis` of an external
};

enum class Scalar : std::uint8_t {
    add,
    sub,
    mul,
    div,
    mod, ///< with the sign of the divisor
    rem, ///< with the sign of the dividend
    pow,
    max,
    min,
    at_least, ///< `max` that passes on a NaN only from its first operand
    at_most,
    neg,
    abs,
    sqrt,
    exp,
    log,
    tanh,
    erf,
    sigmoid, ///< of `f32` only; what would be subnormal is 0
    sin,
    cos,
    floor,
    ceil,
    round,
    equal,
    less,
    less_equal,
    bit_and,
    bit_or,
    bit_xor,
    select,
    cast,
};

enum class Norm : std::uint8_t { softmax, log_softmax, standardize, root_mean_square };

/// One entry for each spatial axis.
struct Window {
    Dims kernel, strides, dilations;
    /// Before the first element; what follows the last is implied by the result's shape.
    Dims pads;
    /// The outputs of one Winograd tile; empty for a direct convolution.
    Dims tile;
    /// Of a direct convolution: its operand is all zeros outside [data_begin, data_end).
    Dims data_begin = {}, data_end = {};
};

struct Primitive {
    Kind kind = Kind::constant;
    DType dtype = DType::f32;
    Dims shape;
    std::vector<TensorId> operands;
    Scalar function = Scalar::add;
    Norm norm = Norm::softmax;
    float epsilon = 0;
    Int axis = 0;
    Dims axes, starts, steps;
    Window window;
    Tensor constant;
    /// The operator that it is a part of.
    ir::NodeId node;
    /// A view that only adapts shapes or layouts, and is no operator in any fusion scheme.
    bool glue = false;

    [[nodiscard]] Int size() const;
    [[nodiscard]] Int bytes() const { return size() * static_cast<Int>(size_of(dtype)); }
    [[nodiscard]] Int columns() const { return shape.empty() ? 1 : shape.back(); }
    [[nodiscard]] bool is_source() const { return kind <= Kind::constant; }
    [[nodiscard]] bool is_view() const { return kind >= Kind::reshape && kind <= Kind::broadcast; }
    [[nodiscard]] bool is_light() const { return kind >= Kind::reshape && kind <= Kind::gather; }
    [[nodiscard]] bool is_anchor() const { return kind >= Kind::reduce && kind <= Kind::window; }
    [[nodiscard]] bool is_contraction() const { return kind == Kind::matmul || kind == Kind::conv; }
    /// It walks its operands by pointer, so they must be in memory.
    [[nodiscard]] bool is_strided() const { return is_contraction() || kind == Kind::window; }
};

class Program {
  public:
    struct Output {
        TensorId tensor;
        Dims shape;
    };

    const Primitive& operator[](TensorId id) const { return primitives_[id]; }
    Primitive& operator[](TensorId id) { return primitives_[id]; }
    [[nodiscard]] TensorId size() const { return static_cast<TensorId>(primitives_.size()); }

    TensorId add(Primitive primitive);
    TensorId constant(Tensor tensor);
    // A view that changes nothing gives its operand, and two of a kind become one.
    TensorId reshape(TensorId source, Dims shape);
    TensorId transpose(TensorId source, Dims axes, bool glue = true);
    TensorId slice(TensorId source, Dims starts, Dims steps, Dims shape);
    TensorId broadcast(TensorId source, Dims shape);
    TensorId pad(TensorId source, Dims starts, Dims shape, TensorId fill);
    /// `source` with leading axes of size 1, up to `rank`.
    TensorId with_rank(TensorId source, std::size_t rank);
    /// The result has the type of the last operand, or `bool` for a comparison.
    TensorId map(Scalar function, std::vector<TensorId> operands);
    TensorId cast(TensorId source, DType type);

    /// The tensor under any reshapes of `id`.
    [[nodiscard]] TensorId unshaped(TensorId id) const;
    /// Drops what no output needs, and renumbers the rest.
    void remove_dead();
    /// For each tensor, the primitives that read it, ascending and once each.
    [[nodiscard]] std::vector<std::vector<TensorId>> users() const;

    std::vector<Output> outputs;
    /// Given to each primitive that is added.
    ir::NodeId origin;

  private:
    std::vector<Primitive> primitives_;
};

Int product(std::span<const Int> dims);
constexpr Int ceil_div(Int a, Int b) {
    return (a + b - 1) / b;
}
constexpr Int round_up(Int a, Int multiple) {
    return ceil_div(a, multiple) * multiple;
}
/// 0, 1, .., count - 1.
Dims iota(std::size_t count);
/// Element i is `values[axes[i]]`.
Dims permute(const Dims& values, const Dims& axes);
Dims inverse(const Dims& axes);
Dims dense_strides(const Dims& shape);

} // namespace reweave::fusion
