#include "codegen/scalars.hpp"

#include "codegen/elementary.hpp"
#include "codegen/narrow.hpp"
#include "support/text.hpp"

#include <limits>
#include <numbers>

namespace reweave::codegen {
namespace {

using fusion::Scalar;

Value less(IrWriter& b, DType type, const Value& x, const Value& y) {
    return b.compare(is_float(type) ? "olt" : is_signed(type) ? "slt" : "ult", x, y);
}

/// A NaN stays one.
Value clamp(IrWriter& b, const Value& x, double low, double high) {
    const Value raised = apply(b, Scalar::at_least, DType::f32, {x, IrWriter::real(low)});
    return apply(b, Scalar::at_most, DType::f32, {raised, IrWriter::real(high)});
}

/// e^(sign x) as `fraction` * 2^`exponent`.
struct Exponential {
    Value fraction, exponent;
};

Exponential split_exp(IrWriter& b, const Value& x, double sign = 1) {
    // Adding 1.5 * 2^23 rounds to a whole number, which is then in the low bits.
    const Value shift = IrWriter::real(12582912);
    const Value shifted = b.fma(x, IrWriter::real(sign * std::numbers::log2e), shift);
    const Value whole = b.sub(shifted, shift);
    // ln 2 in two parts, the first so short that its product is exact.
    constexpr double head = 0.693359375;
    const Value rest =
        b.fma(whole, IrWriter::real(sign * (head - std::numbers::ln2)), b.fma(whole, IrWriter::real(-sign * head), x));
    return {polynomial(b, rest, {1, sign, 0.5, sign * 0.166665768, 0.0416664646, sign * 0.00836320389, 0.001393368}),
            b.add(b.convert("bitcast", shifted, DType::i32), -0x4B400000)};
}

Value power_of_two(IrWriter& b, const Value& exponent) {
    return b.convert("bitcast", b.binary("shl", b.add(exponent, 127), IrWriter::integer(23, DType::i32)), DType::f32);
}

Value exp_f32(IrWriter& b, const Value& x) {
    const auto [fraction, exponent] = split_exp(b, clamp(b, x, -104, 89));
    // In two steps, so that results overflow and become subnormal as they should.
    const Value half = b.binary("ashr", exponent, IrWriter::integer(1, DType::i32));
    return b.binary("fmul", b.binary("fmul", fraction, power_of_two(b, half)), power_of_two(b, b.sub(exponent, half)));
}

/// Below -20 the power no longer shows in the sum, and at 89 it is infinite, which gives 0.
Value sigmoid_f32(IrWriter& b, const Value& x) {
    const auto [fraction, exponent] = split_exp(b, clamp(b, x, -89, 20), -1);
    return b.binary("fdiv", IrWriter::real(1), b.fma(fraction, power_of_two(b, exponent), IrWriter::real(1)));
}

/// x P(x^2) / Q(x^2) within `limit`, and exactly 1 in size beyond. The coefficients are minimax
/// fits; in single precision their relative error is below 4e-7.
Value odd_rational(IrWriter& b, const Value& x, double limit, std::initializer_list<double> numerator,
                   std::initializer_list<double> denominator) {
    const Value near = clamp(b, x, -limit, limit);
    // The floor keeps the powers of a tiny argument from being subnormal.
    const Value square = b.fma(near, near, IrWriter::real(1e-20));
    const Value ratio =
        b.binary("fdiv", b.mul(near, polynomial(b, square, numerator)), polynomial(b, square, denominator));
    const Value beyond = b.compare("ogt", b.intrinsic("fabs", {x}), IrWriter::real(limit));
    return clamp(b, b.select(beyond, x, ratio), -1, 1);
}

Value integer_division(IrWriter& b, Scalar function, DType type, const Value& x, const Value& y) {
    // The processor traps on a divisor of 0, and on the least integer over -1. Lanes that are
    // masked off, and code that is lifted above its check, may still hold either.
    const Value one = IrWriter::integer(1, type), zero = IrWriter::integer(0, type);
    Value divisor = b.select(b.compare("eq", y, zero), one, y);
    if (!is_signed(type))
        return b.binary(function == Scalar::div ? "udiv" : "urem", x, divisor);
    const Value negates = b.compare("eq", y, IrWriter::integer(-1, type));
    divisor = b.select(negates, one, divisor);
    if (function == Scalar::div)
        return b.select(negates, b.sub(zero, x), b.binary("sdiv", x, divisor));
    return b.binary("srem", x, divisor);
}

Value modulo(IrWriter& b, DType type, const Value& x, const Value& y) {
    const Value rest = apply(b, Scalar::rem, type, {x, y});
    const Value zero = neutral(Scalar::bit_or, type);
    const Value signs_differ = b.binary("xor", less(b, type, rest, zero), less(b, type, y, zero));
    const Value wraps = b.binary("and", signs_differ, b.compare(is_float(type) ? "one" : "ne", rest, zero));
    return b.select(wraps, b.add(rest, y), rest);
}

} // namespace

Value exp_of_negative(IrWriter& b, const Value& x) {
    const Value least = IrWriter::real(-87);
    const auto [fraction, exponent] = split_exp(b, apply(b, Scalar::at_least, DType::f32, {x, least}));
    return b.select(b.compare("olt", x, least), IrWriter::real(0),
                    b.binary("fmul", fraction, power_of_two(b, exponent)));
}

Value apply(IrWriter& b, Scalar function, DType type, const Values& operands) {
    const Value& x = operands[0];
    const Value& y = operands.back();
    const bool real = is_float(type);
    switch (function) {
    case Scalar::add: return b.add(x, y);
    case Scalar::sub: return b.sub(x, y);
    case Scalar::mul: return b.mul(x, y);
    case Scalar::div: return real ? b.binary("fdiv", x, y) : integer_division(b, function, type, x, y);
    case Scalar::rem: return real ? b.binary("frem", x, y) : integer_division(b, function, type, x, y);
    case Scalar::mod: return modulo(b, type, x, y);
    case Scalar::pow: return type == DType::f32 ? pow_f32(b, x, y) : b.intrinsic("pow", {x, y});
    case Scalar::max: return b.intrinsic(real ? "maximum" : is_signed(type) ? "smax" : "umax", {x, y});
    case Scalar::min: return b.intrinsic(real ? "minimum" : is_signed(type) ? "smin" : "umin", {x, y});
    case Scalar::at_least: return b.select(less(b, type, x, y), y, x);
    case Scalar::at_most: return b.select(less(b, type, y, x), y, x);
    case Scalar::neg: return b.sub(real ? IrWriter::real(-0.0, type) : IrWriter::integer(0, type), x);
    case Scalar::abs:
        if (real)
            return b.intrinsic("fabs", {x});
        return is_signed(type) ? b.max(x, apply(b, Scalar::neg, type, {x})) : x;
    case Scalar::sqrt: return b.intrinsic("sqrt", {x});
    case Scalar::exp: return type == DType::f32 ? exp_f32(b, x) : b.intrinsic("exp", {x});
    case Scalar::log: return type == DType::f32 ? log_f32(b, x) : b.intrinsic("log", {x});
    case Scalar::tanh:
        if (type != DType::f32)
            return b.intrinsic("tanh", {x});
        return odd_rational(b, x, 9.02, {1, 0.133797199, 0.00349403755, 2.05835277e-05, 1.3319128e-08},
                            {1, 0.467130363, 0.025871085, 0.000328309747, 7.76204388e-07});
    case Scalar::erf:
        return odd_rational(b, x, 3.92,
                            {1.12837911, 0.19040677, 0.0527487658, 0.00376563077, 0.000284883194, 2.05008701e-06},
                            {1, 0.502076328, 0.11410924, 0.0149692446, 0.00116253912, 3.80917372e-05});
    case Scalar::sigmoid: return sigmoid_f32(b, x);
    case Scalar::sin: return type == DType::f32 ? sin_f32(b, x, false) : b.intrinsic("sin", {x});
    case Scalar::cos: return type == DType::f32 ? sin_f32(b, x, true) : b.intrinsic("cos", {x});
    case Scalar::atan: return type == DType::f32 ? atan_f32(b, x) : b.intrinsic("atan", {x});
    case Scalar::floor: return b.intrinsic("floor", {x});
    case Scalar::ceil: return b.intrinsic("ceil", {x});
    case Scalar::round: return b.intrinsic("rint", {x});
    case Scalar::equal: return b.compare(real ? "oeq" : "eq", x, y);
    case Scalar::less: return less(b, type, x, y);
    case Scalar::less_equal: return b.compare(real ? "ole" : is_signed(type) ? "sle" : "ule", x, y);
    case Scalar::bit_and: return b.binary("and", x, y);
    case Scalar::bit_or: return b.binary("or", x, y);
    case Scalar::bit_xor: return b.binary("xor", x, y);
    case Scalar::select: return b.select(x, operands[1], y);
    case Scalar::cast: break;
    }
    fail<InternalError>("a cast needs its two types");
}

Value cast(IrWriter& b, const Value& value, DType from, DType to) {
    if (from == to)
        return value;
    if (fusion::is_half(from))
        return cast(b, from_half(b, value, from), DType::f32, to);
    if (fusion::is_half(to))
        return to_half(b, cast(b, value, from, DType::f32), to);
    if (from == DType::f32 && is_integer(to) && size_of(to) <= 2)
        return to_narrow_integer(b, value, to);
    if (to == DType::boolean)
        return b.compare(is_float(from) ? "une" : "ne", value, neutral(Scalar::bit_or, from));
    if (is_float(from) && is_float(to))
        return b.convert(to == DType::f64 ? "fpext" : "fptrunc", value, to);
    if (is_float(to))
        return b.convert(is_signed(from) ? "sitofp" : "uitofp", value, to);
    if (is_float(from))
        return b.convert_by(is_signed(to) ? "fptosi.sat" : "fptoui.sat", value, to);
    if (from != DType::boolean && size_of(to) < size_of(from))
        return b.convert("trunc", value, to);
    return b.convert(is_signed(from) ? "sext" : "zext", value, to);
}

Value neutral(Scalar function, DType type) {
    const bool greatest = function == Scalar::max || function == Scalar::at_least;
    const bool least = function == Scalar::min || function == Scalar::at_most;
    const int one_or_zero = function == Scalar::mul ? 1 : 0;
    if (is_float(type)) {
        constexpr double infinity = std::numeric_limits<double>::infinity();
        return IrWriter::real(greatest ? -infinity : least ? infinity : one_or_zero, type);
    }
    const Int top = is_signed(type) ? std::numeric_limits<Int>::max() >> (64 - 8 * size_of(type)) : -1;
    return IrWriter::integer(greatest ? ~top : least ? top : one_or_zero, type);
}

Value reduce_lanes(IrWriter& b, Scalar function, DType type, const Value& vector) {
    const Int count = vector.type.lanes;
    if (count == 1)
        return vector;
    const Int half = count / 2;
    const Value pairs = apply(b, function, type, {b.lanes(vector, 0, half), b.lanes(vector, half, half)});
    const Value total = reduce_lanes(b, function, type, pairs);
    return count % 2 == 0 ? total : apply(b, function, type, {total, b.lanes(vector, count - 1, 1)});
}

} // namespace reweave::codegen
