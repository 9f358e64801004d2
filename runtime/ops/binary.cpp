// Elementwise operators with several inputs, which broadcast.
#include "graph/float_format.hpp"
#include "ops/elementwise.hpp"
#include "support/hash.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace reweave::ops {
namespace {

using I = std::int64_t;
using U = std::uint64_t;
using Symbols = std::span<const Dim>;
using Result = std::optional<Dim>;

/// One operator on each kind of number. Integers are widened to 64 bits, and the result wraps.
struct Formula {
    double (*real)(double, double) = nullptr;
    I (*integer)(I, I, DType) = nullptr;
    /// A faster way for `f32`.
    void (*single)(const Tensor&, const Tensor&, Tensor&) = nullptr;
};

Rows broadcast_rows(const Tensor& a, const Tensor& b, const Ints& shape) {
    return {shape, broadcast_strides(a.shape(), shape.size()), broadcast_strides(b.shape(), shape.size())};
}

/// The three loops are apart so that each vectorises.
template <class Operation> void combine_singles(const Tensor& a, const Tensor& b, Tensor& result) {
    const Operation operation;
    const float* const first = a.data<float>().data();
    const float* const second = b.data<float>().data();
    float* const target = result.mutable_data<float>().data();
    for (Rows rows = broadcast_rows(a, b, result.shape()); rows.next();) {
        const float* __restrict x = first + rows.a;
        const float* __restrict y = second + rows.b;
        float* __restrict out = target + rows.position;
        if (rows.step_b == 0)
            for (I i = 0; i < rows.length; ++i)
                out[i] = operation(x[i], *y);
        else if (rows.step_a == 0)
            for (I i = 0; i < rows.length; ++i)
                out[i] = operation(*x, y[i]);
        else
            for (I i = 0; i < rows.length; ++i)
                out[i] = operation(x[i], y[i]);
    }
}

Tensor combine(const Formula& formula, const Tensor& a, const Tensor& b, const Ints& shape, DType type) {
    if (formula.single != nullptr && is_float(type) && type != DType::f64) {
        // For the four basic operations, rounding to `f32` first does not change a 16-bit result.
        Tensor result = Tensor::zeros(DType::f32, shape);
        formula.single(cast(a, DType::f32), cast(b, DType::f32), result);
        return cast(result, type);
    }
    Rows rows = broadcast_rows(a, b, shape);
    if (is_float(a.dtype()) || is_float(b.dtype())) {
        const Reals x = reals(a);
        const Reals y = reals(b);
        Reals out(element_count(shape));
        while (rows.next())
            for (I i = 0; i < rows.length; ++i)
                out[rows.position + i] = formula.real(x[rows.a + i * rows.step_a], y[rows.b + i * rows.step_b]);
        return Tensor::from_doubles(type, shape, out);
    }
    const Ints x = integers(a);
    const Ints y = integers(b);
    const DType operand = a.dtype();
    Ints out(element_count(shape));
    while (rows.next())
        for (I i = 0; i < rows.length; ++i)
            out[rows.position + i] = formula.integer(x[rows.a + i * rows.step_a], y[rows.b + i * rows.step_b], operand);
    return Tensor::from_ints(type, shape, out);
}

/// Combines all the inputs, from the left.
Tensor fold(const Call& call, const Formula& formula) {
    Tensor result = call[0];
    for (std::size_t i = 1; i < call.inputs.size(); ++i) {
        const Ints shape = broadcast(Shape::of(result.shape()), call.shape(i)).sizes();
        result = combine(formula, result, call[i], shape, call.outputs[0].dtype);
    }
    return result;
}

void infer_broadcast(const Site& site) {
    Shape& shape = site.outputs[0].shape;
    shape = broadcast(site.shape(0), site.shape(site.inputs.size() > 1 ? 1 : 0));
    for (std::size_t i = 2; i < site.inputs.size(); ++i)
        shape = broadcast(shape, site.shape(i));
}

double broadcast_flops(const Site& site) {
    return typical_count(site.outputs[0].shape) * static_cast<double>(site.inputs.size() - 1);
}

Definition custom(std::string_view name, std::function<void(const Call&)> kernel, SymbolicFormula symbolic = nullptr) {
    return {name,
            elementwise,
            shapes_only,
            infer_broadcast,
            std::move(kernel),
            broadcast_flops,
            0,
            symbolic ? symbolically(symbolic) : nullptr};
}

Definition binary(std::string_view name, Formula formula, SymbolicFormula symbolic = nullptr) {
    return custom(name, [=](const Call& call) { call.give(fold(call, formula)); }, symbolic);
}

void check_divisor(I divisor) {
    if (divisor == 0)
        fail("integer division by zero");
}

I quotient(I a, I b, DType type) {
    check_divisor(b);
    if (type == DType::u64)
        return static_cast<I>(static_cast<U>(a) / static_cast<U>(b));
    return b == -1 ? wrapping_mul(a, -1) : a / b;
}

I truncated_remainder(I a, I b, DType type) {
    return wrapping_add(a, wrapping_mul(wrapping_mul(quotient(a, b, type), b), -1));
}

I floored_remainder(I a, I b, DType type) {
    const I rest = truncated_remainder(a, b, type);
    return is_signed(type) && rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

I power(I base, I exponent, DType /*type*/) {
    if (exponent < 0) {
        check_divisor(base);
        return base == -1 && exponent % 2 != 0 ? -1 : (base == 1 || base == -1 ? 1 : 0);
    }
    I result = 1;
    for (; exponent > 0; exponent /= 2, base = wrapping_mul(base, base))
        if (exponent % 2 != 0)
            result = wrapping_mul(result, base);
    return result;
}

constexpr Formula add{[](double a, double b) { return a + b; }, [](I a, I b, DType) { return wrapping_add(a, b); },
                      combine_singles<std::plus<>>};
constexpr Formula subtract{[](double a, double b) { return a - b; },
                           [](I a, I b, DType) { return wrapping_add(a, wrapping_mul(b, -1)); },
                           combine_singles<std::minus<>>};
constexpr Formula multiply{[](double a, double b) { return a * b; }, [](I a, I b, DType) { return wrapping_mul(a, b); },
                           combine_singles<std::multiplies<>>};
constexpr Formula divide{[](double a, double b) { return a / b; }, quotient, combine_singles<std::divides<>>};
constexpr Formula maximum{nan_max, [](I a, I b, DType t) { return integer_less(a, b, t) ? b : a; }};
constexpr Formula minimum{nan_min, [](I a, I b, DType t) { return integer_less(b, a, t) ? b : a; }};

void mean(const Call& call) {
    const Tensor divisor = Tensor::scalar(call.dtype(0), static_cast<double>(call.inputs.size()));
    call.give(combine(divide, fold(call, add), divisor, call.sizes(), call.dtype(0)));
}

void modulo(const Call& call) {
    const bool truncated = call.flag("fmod");
    require(truncated || !is_float(call.dtype(0)), "Mod on floats needs 'fmod' to be 1");
    call.give(fold(call, {[](double a, double b) { return std::fmod(a, b); },
                          truncated ? truncated_remainder : floored_remainder}));
}

void shift(const Call& call) {
    const auto left = [](I a, I b, DType) {
        return static_cast<U>(b) < 64 ? static_cast<I>(static_cast<U>(a) << b) : 0;
    };
    const auto right = [](I a, I b, DType) {
        return static_cast<U>(b) < 64 ? static_cast<I>(static_cast<U>(a) >> b) : 0;
    };
    call.give(fold(call, {nullptr, call.choice("direction", {"LEFT", "RIGHT"}) == 0 ? +left : +right}));
}

void infer_clip(const Site& site) {
    site.expect_one_element(1);
    site.expect_one_element(2);
    same_shape(site);
}

/// A bound that is left out is the type's limit, so an infinity does not pass.
void clip(const Call& call) {
    Tensor result = call[0];
    const DType type = result.dtype();
    for (const std::size_t i : {1, 2}) {
        if (!call.has(i) && !is_float(type))
            continue;
        const Tensor bound =
            call.has(i) ? call[i].reshaped({}) : Tensor::scalar(type, (i == 1 ? -1 : 1) * float_format(type).largest());
        result = combine(i == 1 ? maximum : minimum, result, bound, result.shape(), type);
    }
    call.give(result);
}

void infer_prelu(const Site& site) {
    check_stretches(site.shape(1), site.shape(0));
    same_shape(site);
}

void prelu(const Call& call) {
    call.give(fold(call, {[](double x, double slope) { return x < 0 ? slope * x : x; },
                          [](I x, I slope, DType t) { return integer_less(x, 0, t) ? wrapping_mul(slope, x) : x; }}));
}

void where(const Call& call) {
    const Ints shape = call.sizes();
    const Tensor condition = expand(call[0], shape);
    const std::vector<Tensor> both{call[1].reshaped({count(call[1].shape())}),
                                   call[2].reshaped({count(call[2].shape())})};
    const I second = both[0].shape()[0];
    const std::span<const std::byte> chosen = condition.bytes();
    Ints offsets(chosen.size());
    for (Rows rows = broadcast_rows(call[1], call[2], shape); rows.next();)
        for (I i = 0; i < rows.length; ++i)
            offsets[rows.position + i] = chosen[rows.position + i] != std::byte{0} ? rows.a + i * rows.step_a
                                                                                   : second + rows.b + i * rows.step_b;
    call.give(take(concatenate(both, 0), 0, offsets));
}

Result truth(std::optional<bool> answer, bool negated = false) {
    return answer ? Result(*answer != negated ? 1 : 0) : std::nullopt;
}

/// Rounding down and towards zero agree where the division is exact, or nothing is negative.
Result symbolic_quotient(const Site& /*site*/, Symbols x) {
    if (x[1] == 0)
        return std::nullopt;
    if (Result exact = exact_div(x[0], x[1]))
        return exact;
    return ir::is_at_most(0, x[0]) && ir::is_at_most(0, x[1]) ? Result(floor_div(x[0], x[1])) : std::nullopt;
}

Result symbolic_remainder(const Site& site, Symbols x) {
    const Result whole = symbolic_quotient(site, x);
    return whole ? Result(x[0] - *whole * x[1]) : std::nullopt;
}

Result symbolic_extreme(const Site& site, Symbols x) {
    Dim result = x[0];
    for (const Dim& next : x.subspan(1))
        result = site.op.is("Max") ? max(result, next) : min(result, next);
    return result;
}

Result symbolic_where(const Site& /*site*/, Symbols x) {
    return x[0].is_known() || x[1] == x[2] ? Result(x[0] == 0 ? x[2] : x[1]) : std::nullopt;
}

/// Sizes are taken to be small enough that arithmetic with modest factors does not wrap.
bool cannot_wrap(const Dim& element, DType type) {
    if (type == DType::boolean)
        return true;
    if (type == DType::i64)
        return element.is_known() || ir::largest_coefficient(element) <= 0x1p24;
    return type == DType::i32 && ir::largest_coefficient(element) < (element.is_known() ? 0x1p31 : 0x1p12);
}

std::optional<SymDims> map_elements(const Site& site, SymbolicFormula formula) {
    const Ints shape = site.outputs[0].shape.sizes();
    const std::size_t arity = site.op.is("CastLike") ? 1 : site.inputs.size();
    const auto inputs = site.inputs.first(arity);
    if (std::ranges::none_of(inputs, [](const Facts* input) { return input->elements != nullptr; }))
        return std::nullopt;
    std::vector<SymDims> operands(element_count(shape));
    for (std::size_t i = 0; i < arity; ++i) {
        if (!site.shape(i).is_static() || is_float(site.dtype(i)) || site.dtype(i) == DType::u64 || operands.empty())
            return std::nullopt;
        const SymDims elements = *site.list(i);
        const Ints strides = broadcast_strides(site.shape(i).sizes(), shape.size());
        for (Rows rows(shape, strides, strides); rows.next();)
            for (I at = 0; at < rows.length; ++at)
                operands[rows.position + at].push_back(elements[rows.a + at * rows.step_a]);
    }
    SymDims results(operands.size());
    for (std::size_t at = 0; at < results.size(); ++at) {
        // An arbitrary element may be anywhere in its type's range, so arithmetic on it may wrap.
        const bool exact = formula == symbolic_where || std::ranges::none_of(operands[at], ir::is_arbitrary);
        const Result result = exact ? formula(site, operands[at]) : std::nullopt;
        const bool kept = result && cannot_wrap(*result, site.outputs[0].dtype);
        results[at] = kept ? *result : ir::arbitrary(mix(site.data_key(), at));
    }
    return results;
}

} // namespace

std::function<std::optional<SymDims>(const Site&)> symbolically(SymbolicFormula formula) {
    return [formula](const Site& site) { return map_elements(site, formula); };
}

Family binary_operators() {
    using D = double;
    return {
        binary("Add", add, [](const Site&, Symbols x) -> Result { return x[0] + x[1]; }),
        binary("Sub", subtract, [](const Site&, Symbols x) -> Result { return x[0] - x[1]; }),
        binary("Mul", multiply, [](const Site&, Symbols x) -> Result { return x[0] * x[1]; }),
        binary("Div", divide, symbolic_quotient),
        binary("Pow", {[](D a, D b) { return std::pow(a, b); }, power}),
        binary("Sum", add),
        binary("Max", maximum, symbolic_extreme),
        binary("Min", minimum, symbolic_extreme),
        binary("And", {nullptr, [](I a, I b, DType) { return a & b; }}),
        binary("Or", {nullptr, [](I a, I b, DType) { return a | b; }}),
        binary("Xor", {nullptr, [](I a, I b, DType) { return a ^ b; }}),
        binary("BitwiseAnd", {nullptr, [](I a, I b, DType) { return a & b; }}),
        binary("BitwiseOr", {nullptr, [](I a, I b, DType) { return a | b; }}),
        binary("BitwiseXor", {nullptr, [](I a, I b, DType) { return a ^ b; }}),
        binary("Equal", {[](D a, D b) -> D { return a == b; }, [](I a, I b, DType) -> I { return a == b; }},
               [](const Site&, Symbols x) { return truth(ir::is_equal(x[0], x[1])); }),
        binary("Less",
               {[](D a, D b) -> D { return a < b; }, [](I a, I b, DType t) -> I { return integer_less(a, b, t); }},
               [](const Site&, Symbols x) { return truth(ir::is_less(x[0], x[1])); }),
        binary("Greater",
               {[](D a, D b) -> D { return a > b; }, [](I a, I b, DType t) -> I { return integer_less(b, a, t); }},
               [](const Site&, Symbols x) { return truth(ir::is_less(x[1], x[0])); }),
        binary("LessOrEqual",
               {[](D a, D b) -> D { return a <= b; }, [](I a, I b, DType t) -> I { return !integer_less(b, a, t); }},
               [](const Site&, Symbols x) { return truth(ir::is_less(x[1], x[0]), true); }),
        binary("GreaterOrEqual",
               {[](D a, D b) -> D { return a >= b; }, [](I a, I b, DType t) -> I { return !integer_less(a, b, t); }},
               [](const Site&, Symbols x) { return truth(ir::is_less(x[0], x[1]), true); }),
        custom("Mean", mean),
        custom("Mod", modulo, symbolic_remainder),
        custom("BitShift", shift),
        custom("Where", where, symbolic_where),
        {"Clip", elementwise, shapes_only, infer_clip, clip},
        {"PRelu", elementwise, shapes_only, infer_prelu, prelu},
    };
}

} // namespace reweave::ops
