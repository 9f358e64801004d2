// The form that is planned and compiled: a score of primitives on tensors of known rank.
//
// Each primitive makes one tensor, and stands after its operands. Convolutions and windows take
// their channels last, so that the last axis is the one to vectorise everywhere.
#pragma once

#include "fusion/coding.hpp"
#include "fusion/symbols.hpp"
#include "graph/graph.hpp"

namespace reweave::fusion {

using TensorId = std::uint32_t;
constexpr TensorId no_tensor = 0xFFFFFFFF;

enum class Kind : std::uint8_t {
    input, ///< the graph's input number `axis`
    constant,
    table, ///< `fill` of the `parameters`, made anew when they change
    // Views: each element is one element of the operand.
    reshape,
    transpose, ///< axis i is the operand's `axes[i]`
    slice,     ///< from `starts`, by `steps`
    broadcast,
    // The other primitives that can be computed one element at a time.
    iota,   ///< the coordinate along `axis`
    map,    ///< `function` of operands of the same rank, broadcast
    pad,    ///< operand 0 placed at `starts`, among copies of the scalar operand 1
    concat, ///< along `axis`
    gather, ///< coordinate i of operand 0 is the result's `axes[i]` or, for -1, the next operand's value
    // Anchors: many-to-many, each with a loop nest of its own.
    reduce,     ///< `function` over `axes`, which are kept with size 1
    normalize,  ///< `norm` along the last axis
    matmul,     ///< [B.., M, K] by [B.., K, N]
    conv,       ///< [N, S.., G*C] by [G, taps, C, O]; only Winograd's has padding of its own
    window,     ///< `function` over a window of [N, S.., C], less operand 2 and times the weights [taps, C] if given
    cumulative, ///< running sums along `axis`
    scatter,    ///< operand 0, with operand 1 combined in by `function` (`select` replaces) where a gather would read
    attention,  ///< see `Attention`
    recurrent,  ///< see `Recurrence`
    // What runs outside the kernels.
    external, ///< runs `node` on the reference engine, or its bodies; has no tensor of its own
    read,     ///< its `symbols` are the elements of the operand; has no tensor of its own
    result,   ///< output `axis` of an external, or a further one of an anchor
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
    atan,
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

enum class Norm : std::uint8_t {
    softmax,
    log_softmax,
    standardize,
    root_mean_square,
    /// Each run of `axis` floats becomes words: its scale, its sum times `epsilon`, and signed bytes.
    blocks
};

/// One entry for each spatial axis.
struct Window {
    Dims kernel, strides, dilations;
    /// Before the first element; what follows the last is implied by the result's shape.
    Sizes pads;
    /// The outputs of one Winograd tile; empty for a direct convolution.
    Dims tile;
    /// Of a direct convolution: its operand is all zeros outside [data_begin, data_end).
    Sizes data_begin = {}, data_end = {};
};

/// Gives [B, S, H, E]. With a cache, the keys and values follow the past ones, and its two results are both joined.
struct Attention {
    /// [B, H, S, D], [B, G, T, D], [B, G, T, E], [B, H, S, past + T] to be added, and [B, G, past, D or E].
    enum Operand : std::uint8_t { query, key, value, mask, past_key, past_value };

    float scale = 1;
    /// Unless it is 0, a score s becomes this times the tanh of s over this, before any mask.
    float softcap = 0;
    bool has_mask = false, has_cache = false;
    /// Query i sees the keys up to i plus this.
    std::optional<Size> horizon;
    /// A row of weights that would be NaN is zeros.
    bool zeroes_lost_rows = false;
};

/// Gives [T + `planes`, directions, B, H]: the output of each step, the last hidden state, and working planes.
struct Recurrence {
    /// [T, B, directions, gates, H], already multiplied and biased; [directions, gates, H, H]; two of
    /// [directions, B, H]; [B]; [directions, 3, H]: an LSTM's peepholes, or a GRU's recurrent biases; and
    /// [directions, gates, H], by which the products with the weights are multiplied.
    enum Operand : std::uint8_t { inputs, weights, first_hidden, first_memory, lengths, extra, scales };
    enum Plane : std::uint8_t { hidden, other_hidden, memory, update_gate, planes };
    enum class Cell : std::uint8_t { plain, gated, gated_after_product, long_short_term };
    /// `sigmoid`, `tanh`, or `at_least` for `alpha * x + beta` between 0 and `top`.
    struct Activation {
        Scalar function = Scalar::tanh;
        float alpha = 1, beta = 0, top = 0;
        friend bool operator==(const Activation&, const Activation&) = default;
    };

    Cell cell = Cell::plain;
    std::vector<Activation> activations;
    float clip = 0;
    /// Whether the last direction runs backwards.
    bool reverses = false;
    bool has_lengths = false, has_peepholes = false, has_scales = false, couples_gates = false;

    /// A `gated` cell's second product needs all of the first, so each step has two parts.
    [[nodiscard]] Int parts() const { return cell == Cell::gated ? 2 : 1; }
};

struct Primitive {
    Kind kind = Kind::constant;
    DType dtype = DType::f32;
    Sizes shape;
    std::vector<TensorId> operands;
    Scalar function = Scalar::add;
    Norm norm = Norm::softmax;
    float epsilon = 0;
    Int axis = 0;
    Dims axes;
    Sizes starts;
    Dims steps;
    Window window;
    Attention attention;
    Recurrence recurrence;
    /// Of a contraction whose weights are these `codes`. Its second operand then gives only the shape.
    std::shared_ptr<const Coding> coding;
    Tensor codes;
    /// Below 1 for a contraction that leaves out the zeros of its first operand: the share that is expected to remain.
    double density = 1;
    /// Of running sums.
    bool exclusive = false, reversed = false;
    Tensor constant;
    Sizes parameters;
    std::function<Tensor(const Dims&)> fill;
    /// Of a read, for each element, and of a result, for each axis: the symbol that takes its value, or -1.
    Dims symbols;
    /// No plain tensor of known rank, so only externals read it.
    bool opaque = false;
    /// The operator that it is a part of.
    ir::NodeId node;
    /// Its last bit could move an integer, so it is no part of a fused multiply-add.
    bool rounds_each_step = false;
    /// A view that only adapts shapes or layouts, and is no operator in any fusion scheme.
    bool glue = false;

    /// Set when it is added: the number of elements, and its typical value.
    Size size;
    double count = 0;

    [[nodiscard]] double bytes() const { return count * static_cast<double>(size_of(dtype)); }
    [[nodiscard]] Size columns() const { return shape.empty() ? 1 : shape.back(); }
    /// All but the last axis, multiplied.
    [[nodiscard]] Size rows() const;
    [[nodiscard]] bool is_source() const { return kind <= Kind::table; }
    [[nodiscard]] bool is_outside() const { return kind == Kind::external || kind == Kind::read; }
    [[nodiscard]] bool is_view() const { return kind >= Kind::reshape && kind <= Kind::broadcast; }
    [[nodiscard]] bool is_light() const { return kind >= Kind::reshape && kind <= Kind::gather; }
    [[nodiscard]] bool is_anchor() const { return kind >= Kind::reduce && kind <= Kind::recurrent; }
    [[nodiscard]] bool is_contraction() const { return kind == Kind::matmul || kind == Kind::conv; }
    [[nodiscard]] bool is_sparse() const { return density < 1; }
    /// Whether it walks this operand by pointer, which must then be in memory.
    [[nodiscard]] bool walks(std::size_t operand) const {
        return (is_contraction() && (operand > 0 || !is_sparse())) || kind == Kind::window || kind == Kind::attention ||
               (kind == Kind::recurrent && operand == Recurrence::weights);
    }
};

class Program {
  public:
    struct Output {
        TensorId tensor;
        Sizes shape;
    };

    explicit Program(Symbols symbols = Symbols()) : symbols(std::move(symbols)) {}

    const Primitive& operator[](TensorId id) const { return primitives_[id]; }
    Primitive& operator[](TensorId id) { return primitives_[id]; }
    [[nodiscard]] TensorId size() const { return static_cast<TensorId>(primitives_.size()); }

    TensorId add(Primitive primitive);
    TensorId constant(Tensor tensor);
    /// A tensor that follows from sizes: a constant, if they are all numbers.
    TensorId table(DType type, Sizes shape, Sizes parameters, std::function<Tensor(const Dims&)> fill);
    /// Sizes as the elements of a tensor.
    TensorId list(DType type, const Dims& shape, Sizes elements);
    // A view that changes nothing gives its operand, and two of a kind become one.
    TensorId reshape(TensorId source, Sizes shape);
    TensorId transpose(TensorId source, Dims axes, bool glue = true);
    TensorId slice(TensorId source, Sizes starts, Dims steps, Sizes shape);
    /// `source` under another spelling of its shape, which a guard proves the same.
    TensorId fit(TensorId source, Sizes shape);
    TensorId broadcast(TensorId source, Sizes shape);
    TensorId pad(TensorId source, Sizes starts, Sizes shape, TensorId fill);
    /// `source` with leading axes of size 1, up to `rank`.
    TensorId with_rank(TensorId source, std::size_t rank);
    /// The result has the type of the last operand, or `bool` for a comparison.
    TensorId map(Scalar function, std::vector<TensorId> operands);
    TensorId cast(TensorId source, DType type);
    /// What two sizes broadcast to. Two that may be 1 are guessed equal; throws `TooGeneral` if they may not be.
    Size meet(const Size& a, const Size& b);
    /// At least 1.
    [[nodiscard]] Int typical(const Size& size) const;
    [[nodiscard]] Dims typical(const Sizes& sizes) const;

    /// The tensor under any reshapes of `id`.
    [[nodiscard]] TensorId unshaped(TensorId id) const;
    /// Drops what no output and no symbol needs, and renumbers the rest.
    void remove_dead();
    /// For each tensor, the primitives that read it, ascending and once each.
    [[nodiscard]] std::vector<std::vector<TensorId>> users() const;

    Symbols symbols;
    std::vector<Output> outputs;
    /// Given to each primitive that is added.
    ir::NodeId origin;
    bool rounds_each_step = false;

  private:
    std::vector<Primitive> primitives_;
};

constexpr bool is_half(DType type) {
    return type == DType::f16 || type == DType::bf16;
}

Int product(std::span<const Int> dims);
using ir::product;
/// 0, 1, .., count - 1.
Dims iota(std::size_t count);
/// Element i is `values[axes[i]]`.
template <class T> std::vector<T> permute(const std::vector<T>& values, const Dims& axes) {
    std::vector<T> result;
    result.reserve(axes.size());
    for (const Int axis : axes)
        result.push_back(values[axis]);
    return result;
}
Dims inverse(const Dims& axes);
template <class T> std::vector<T> dense_strides(const std::vector<T>& shape) {
    std::vector<T> strides(shape.size(), 1);
    for (std::size_t i = shape.size(); i > 1; --i)
        strides[i - 2] = strides[i - 1] * shape[i - 1];
    return strides;
}

} // namespace reweave::fusion
