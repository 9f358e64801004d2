#include "codegen/elementary.hpp"

#include <bit>
#include <limits>
#include <numbers>

namespace reweave::codegen {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();
/// Adding this to an `f64` rounds it to a whole number, which is then in the low bits.
constexpr double rounder = 0x1.8p52;

Value wide(double value) {
    return IrWriter::real(value, DType::f64);
}

Value magnitude(IrWriter& b, const Value& x) {
    return b.intrinsic("fabs", {x});
}

/// Of an `f32` that is positive and finite, as an `f64`.
Value logarithm(IrWriter& b, const Value& x) {
    // x is m 2^e with m between the square roots of 1/2 and 2, and ln m is 2 atanh((m - 1) / (m + 1)).
    constexpr auto least = std::bit_cast<Int>(std::numbers::sqrt2 / 2), one = std::bit_cast<Int>(1.0);
    const Value bits = b.add(b.convert("bitcast", b.convert("fpext", x, DType::f64), DType::i64), one - least);
    const Value biased =
        b.either(b.binary("lshr", bits, IrWriter::integer(52)), IrWriter::integer(std::bit_cast<Int>(0x1p52)));
    const Value exponent = b.sub(b.convert("bitcast", biased, DType::f64), wide(0x1p52 + 1023));
    const Value m =
        b.convert("bitcast", b.add(b.both(bits, IrWriter::integer((Int{1} << 52U) - 1)), least), DType::f64);
    const Value s = b.binary("fdiv", b.sub(m, wide(1)), b.add(m, wide(1)));
    const Value series =
        polynomial(b, b.mul(s, s), {2, 2.0 / 3, 2.0 / 5, 2.0 / 7, 2.0 / 9, 2.0 / 11, 2.0 / 13, 2.0 / 15});
    return b.fma(exponent, wide(std::numbers::ln2), b.mul(s, series));
}

/// Of an `f64`, rounded to an `f32`.
Value exponential(IrWriter& b, Value x) {
    constexpr double beyond = 200;
    x = b.select(b.compare("olt", x, wide(-beyond)), wide(-beyond), x);
    x = b.select(b.compare("olt", wide(beyond), x), wide(beyond), x);
    const Value shifted = b.fma(x, wide(std::numbers::log2e), wide(rounder));
    const Value rest = b.fma(b.sub(shifted, wide(rounder)), wide(-std::numbers::ln2), x);
    const Value series = polynomial(
        b, rest,
        {1, 1, 1.0 / 2, 1.0 / 6, 1.0 / 24, 1.0 / 120, 1.0 / 720, 1.0 / 5040, 1.0 / 40320, 1.0 / 362880, 1.0 / 3628800});
    const Value power = b.binary("shl", b.add(b.convert("bitcast", shifted, DType::i64), 1023), IrWriter::integer(52));
    return b.convert("fptrunc", b.binary("fmul", series, b.convert("bitcast", power, DType::f64)), DType::f32);
}

} // namespace

Value polynomial(IrWriter& builder, const Value& x, std::initializer_list<double> coefficients) {
    Value sum;
    for (auto next = std::rbegin(coefficients); next != std::rend(coefficients); ++next) {
        const Value coefficient = IrWriter::real(*next, x.type.element);
        sum = sum ? builder.fma(sum, x, coefficient) : coefficient;
    }
    return sum;
}

Value log_f32(IrWriter& b, const Value& x) {
    const Value zero = IrWriter::real(0);
    const Value usual =
        b.select(b.compare("olt", x, IrWriter::real(infinity)), b.convert("fptrunc", logarithm(b, x), DType::f32), x);
    return b.select(b.compare("ole", x, zero),
                    b.select(b.compare("oeq", x, zero), IrWriter::real(-infinity), IrWriter::real(not_a_number)),
                    usual);
}

// The special cases are C's.
Value pow_f32(IrWriter& b, const Value& x, const Value& y) {
    const Value zero = IrWriter::real(0), one = IrWriter::real(1), size = magnitude(b, x);
    const Value is_finite = b.compare("olt", size, IrWriter::real(infinity));
    Value log = b.select(is_finite, logarithm(b, size), b.convert("fpext", size, DType::f64));
    log = b.select(b.compare("oeq", size, zero), wide(-infinity), log);
    Value result = exponential(b, b.binary("fmul", log, b.convert("fpext", y, DType::f64)));

    const auto is_whole = [&](const Value& value) { return b.compare("oeq", b.intrinsic("floor", {value}), value); };
    const Value is_odd = b.both(is_whole(y), b.negation(is_whole(b.binary("fmul", y, IrWriter::real(0.5)))));
    const Value is_unit = b.both(b.compare("oeq", size, one), b.compare("ord", y, y));
    result = b.select(is_unit, one, result);
    result = b.select(is_odd, b.intrinsic("copysign", {result, x}), result);
    const Value has_none = b.both(b.both(b.compare("olt", x, zero), is_finite), b.negation(is_whole(y)));
    result = b.select(has_none, IrWriter::real(not_a_number), result);
    return b.select(b.either(b.compare("oeq", y, zero), b.compare("oeq", x, one)), one, result);
}

Value sin_f32(IrWriter& b, const Value& x, bool shifted) {
    // Pi in two parts, the first so short that its product with a count of up to 21 bits is exact.
    constexpr double head = 0x1.921fb544p1, tail = 0x1.0b4611a626331p-33, longest = 0x1p21;
    const auto near = [&] {
        // x is (k + 1/2 for the cosine) pi + rest, and the sign turns with k.
        const Value given = b.convert("fpext", x, DType::f64);
        const Value turns = b.mul(given, wide(std::numbers::inv_pi));
        const Value whole = b.binary("fadd", shifted ? b.binary("fadd", turns, wide(0.5)) : turns, wide(rounder));
        const Value count = shifted ? b.sub(b.sub(whole, wide(rounder)), wide(0.5)) : b.sub(whole, wide(rounder));
        const Value rest = b.fma(count, wide(-tail), b.fma(count, wide(-head), given));
        const Value sign = b.binary("shl", b.convert("bitcast", whole, DType::i64), IrWriter::integer(63));
        const Value turned =
            b.convert("bitcast", b.binary("xor", b.convert("bitcast", rest, DType::i64), sign), DType::f64);
        const Value r = b.convert("fptrunc", turned, DType::f32);
        // The floor keeps the powers of a tiny argument from being subnormal.
        const Value square = b.fma(r, r, IrWriter::real(1e-20));
        const Value series =
            polynomial(b, square, {-1.0 / 6, 1.0 / 120, -1.0 / 5040, 1.0 / 362880, -1.0 / 39916800, 1.0 / 6227020800});
        const Value sine = b.fma(b.binary("fmul", square, series), r, r);
        const Value one = IrWriter::real(1), size = magnitude(b, sine);
        return b.intrinsic("copysign", {b.select(b.compare("olt", one, size), one, size), r});
    };
    const Value is_far = b.any(b.compare("ogt", magnitude(b, x), IrWriter::real(longest)));
    return b.branch(is_far, x.type, [&] { return b.intrinsic(shifted ? "cos" : "sin", {x}); }, near);
}

Value atan_f32(IrWriter& b, const Value& x) {
    // atan x is pi/2 - atan(1/x), and pi/4 + atan((x - 1) / (x + 1)); one of them brings x below tan(pi/8).
    const Value size = magnitude(b, x), one = IrWriter::real(1);
    const Value is_large = b.compare("ogt", size, IrWriter::real(std::numbers::sqrt2 + 1));
    const Value is_middling = b.compare("ogt", size, IrWriter::real(std::numbers::sqrt2 - 1));
    const auto pick = [&](const Value& large, const Value& middling, const Value& small) {
        return b.select(is_large, large, b.select(is_middling, middling, small));
    };
    const Value r =
        b.binary("fdiv", pick(IrWriter::real(-1), b.sub(size, one), size), pick(size, b.add(size, one), one));
    const Value square = b.fma(r, r, IrWriter::real(1e-20));
    const Value series =
        polynomial(b, square, {-1.0 / 3, 1.0 / 5, -1.0 / 7, 1.0 / 9, -1.0 / 11, 1.0 / 13, -1.0 / 15, 1.0 / 17});
    const Value base =
        pick(IrWriter::real(std::numbers::pi / 2), IrWriter::real(std::numbers::pi / 4), IrWriter::real(0));
    return b.intrinsic("copysign", {b.add(base, b.fma(b.binary("fmul", square, series), r, r)), x});
}

} // namespace reweave::codegen
