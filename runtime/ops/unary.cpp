// Elementwise operators with one input. Formulas are computed in `double` and rounded once.
#include "ops/elementwise.hpp"
#include "ops/float8.hpp"
#include "schema/schema.hpp"

#include <cmath>
#include <numbers>

namespace reweave::ops {
namespace {

using IntegerFormula = std::int64_t (*)(std::int64_t, DType);

template <class Formula> void map_reals(const Call& call, Formula formula) {
    Reals values = reals(call[0]);
    for (double& value : values)
        value = formula(value);
    call.give(values);
}

/// Integers go through `real` too, unless they have a formula of their own.
Definition function(std::string_view name, double (*real)(double), IntegerFormula integer = nullptr,
                    SymbolicFormula symbolic = nullptr) {
    const auto kernel = [=](const Call& call) {
        if (integer == nullptr || is_float(call.dtype(0)))
            return map_reals(call, real);
        Ints values = integers(call[0]);
        for (std::int64_t& value : values)
            value = integer(value, call.dtype(0));
        call.give(values);
    };
    return {name, unary, shapes_only, same_shape, kernel, nullptr, 0, symbolic ? symbolically(symbolic) : nullptr};
}

/// One that takes a series or a division to compute.
Definition costly(Definition definition) {
    definition.flops = [](const Site& site) { return 10 * typical_count(site.shape(0)); };
    return definition;
}

Definition transcendental(std::string_view name, double (*real)(double)) {
    return costly(function(name, real));
}

/// A formula of the element and up to two float attributes.
Definition activation(std::string_view name, double (*real)(double, double, double), std::string_view a,
                      std::string_view b = {}) {
    const auto kernel = [=](const Call& call) {
        const auto given = [&](std::string_view attribute) {
            return call.attributes.get_float(attribute,
                                             std::get<float>(*schema::find(call.op)->attribute(attribute)->fallback));
        };
        const double first = given(a), second = b.empty() ? 0 : given(b);
        map_reals(call, [=](double x) { return real(x, first, second); });
    };
    return {name, unary, shapes_only, same_shape, kernel};
}

double sigmoid(double x) {
    return 1 / (1 + std::exp(-x));
}

double softplus(double x) {
    return nan_max(x, 0) + std::log1p(std::exp(-std::abs(x)));
}

double hard_sigmoid(double x, double alpha, double beta) {
    return nan_min(nan_max(alpha * x + beta, 0), 1);
}

void gelu(const Call& call) {
    if (call.choice("approximate", {"none", "tanh"}) == 0)
        return map_reals(call, [](double x) { return 0.5 * x * std::erfc(-x / std::numbers::sqrt2); });
    const double scale = std::sqrt(2 / std::numbers::pi);
    map_reals(call, [=](double x) { return 0.5 * x * (1 + std::tanh(scale * (x + 0.044715 * x * x * x))); });
}

void is_inf(const Call& call) {
    const bool positive = call.flag("detect_positive", true);
    const bool negative = call.flag("detect_negative", true);
    map_reals(call, [=](double x) { return std::isinf(x) && (x > 0 ? positive : negative) ? 1.0 : 0.0; });
}

void infer_cast(const Site& site) {
    same_shape(site);
    site.outputs[0].dtype = site.type_attribute("to", DType::undefined);
    require(site.outputs[0].dtype != DType::undefined, "attribute 'to' must name an element type");
}

void infer_bit_cast(const Site& site) {
    infer_cast(site);
    const DType to = site.outputs[0].dtype;
    if (is_plain(site.dtype(0)) && is_plain(to) && size_of(site.dtype(0)) != size_of(to))
        fail<TypeError>("cannot read the bits of ", site.dtype(0), " as ", to);
}

void require_in_range(const Tensor& floats, DType integer) {
    const double end = std::ldexp(1.0, 8 * static_cast<int>(size_of(integer)) - (is_signed(integer) ? 1 : 0));
    for (const double value : reals(floats))
        if (!(value < end && std::trunc(value) >= (is_signed(integer) ? -end : 0)))
            fail(integer, " cannot hold ", value);
}

void convert(const Call& call) {
    const Tensor source = is_float8(call.dtype(0)) ? from_float8(call[0]) : call[0];
    const DType to = call.outputs[0].dtype;
    if (call.context.strict && is_float(source.dtype()) && is_integer(to))
        require_in_range(source, to);
    call.give(is_float8(to) ? to_float8(source, to, call.flag("saturate", true)) : source);
}

void bit_cast(const Call& call) {
    const DType to = call.outputs[0].dtype;
    call.give(Tensor::borrow(to == DType::boolean ? DType::u8 : to, call.sizes(), call[0].bytes(), call[0].owner()));
}

std::optional<Dim> symbolic_cast(const Site& site, std::span<const Dim> x) {
    if (site.outputs[0].dtype != DType::boolean)
        return x[0];
    const std::optional<bool> zero = ir::is_equal(x[0], 0);
    return zero ? std::optional<Dim>(*zero ? 0 : 1) : std::nullopt;
}

Definition conversion(std::string_view name, Traits traits, void (*infer)(const Site&)) {
    Definition definition{name, traits, shapes_only, infer, convert, nullptr, 0, symbolically(symbolic_cast)};
    definition.float8 = true;
    return definition;
}

} // namespace

Family unary_operators() {
    using I = std::int64_t;
    using Symbols = std::span<const Dim>;
    using Result = std::optional<Dim>;
    return {
        function(
            "Abs", [](double x) { return std::abs(x); }, wrapping_abs,
            [](const Site&, Symbols x) -> Result { return max(x[0], 0 - x[0]); }),
        function(
            "Neg", [](double x) { return -x; }, [](I x, DType) { return wrapping_mul(x, -1); },
            [](const Site&, Symbols x) -> Result { return 0 - x[0]; }),
        function(
            "Relu", [](double x) { return nan_max(x, 0); }, [](I x, DType) { return x < 0 ? 0 : x; }),
        function("BitwiseNot", nullptr, [](I x, DType) { return ~x; }),
        function("Not", [](double x) { return x == 0 ? 1.0 : 0.0; }),
        function("Sign", [](double x) { return x > 0 ? 1 : (x < 0 ? -1 : x); }),
        function("Ceil", [](double x) { return std::ceil(x); }),
        function("Floor", [](double x) { return std::floor(x); }),
        function("Round", [](double x) { return std::nearbyint(x); }),
        function("IsNaN", [](double x) { return std::isnan(x) ? 1.0 : 0.0; }),
        function("Reciprocal", [](double x) { return 1 / x; }),
        function("Sqrt", [](double x) { return std::sqrt(x); }),
        function("Softsign", [](double x) { return x / (1 + std::abs(x)); }),
        function("HardSwish", [](double x) { return x * hard_sigmoid(x, 1.0 / 6, 0.5); }),
        transcendental("Acos", [](double x) { return std::acos(x); }),
        transcendental("Acosh", [](double x) { return std::acosh(x); }),
        transcendental("Asin", [](double x) { return std::asin(x); }),
        transcendental("Asinh", [](double x) { return std::asinh(x); }),
        transcendental("Atan", [](double x) { return std::atan(x); }),
        transcendental("Atanh", [](double x) { return std::atanh(x); }),
        transcendental("Cos", [](double x) { return std::cos(x); }),
        transcendental("Cosh", [](double x) { return std::cosh(x); }),
        transcendental("Erf", [](double x) { return std::erf(x); }),
        transcendental("Exp", [](double x) { return std::exp(x); }),
        transcendental("Log", [](double x) { return std::log(x); }),
        transcendental("Mish", [](double x) { return x * std::tanh(softplus(x)); }),
        transcendental("Sigmoid", sigmoid),
        transcendental("Sin", [](double x) { return std::sin(x); }),
        transcendental("Sinh", [](double x) { return std::sinh(x); }),
        transcendental("Softplus", softplus),
        transcendental("Tan", [](double x) { return std::tan(x); }),
        transcendental("Tanh", [](double x) { return std::tanh(x); }),
        activation("HardSigmoid", hard_sigmoid, "alpha", "beta"),
        activation(
            "LeakyRelu", [](double x, double a, double) { return x < 0 ? a * x : x; }, "alpha"),
        activation(
            "ThresholdedRelu", [](double x, double a, double) { return x > a ? x : 0; }, "alpha"),
        activation(
            "Shrink", [](double x, double l, double b) { return x < -l ? x + b : (x > l ? x - b : 0); }, "lambd",
            "bias"),
        costly(activation(
            "Celu", [](double x, double a, double) { return x < 0 ? a * std::expm1(x / a) : x; }, "alpha")),
        costly(activation(
            "Elu", [](double x, double a, double) { return x < 0 ? a * std::expm1(x) : x; }, "alpha")),
        costly(activation(
            "Selu", [](double x, double a, double g) { return g * (x > 0 ? x : a * std::expm1(x)); }, "alpha",
            "gamma")),
        costly(activation(
            "Swish", [](double x, double a, double) { return x * sigmoid(a * x); }, "alpha")),
        costly({"Gelu", unary, shapes_only, same_shape, gelu}),
        {"IsInf", unary, shapes_only, same_shape, is_inf},
        conversion("Cast", unary, infer_cast),
        {"BitCast", unary, shapes_only, infer_bit_cast, bit_cast},
        conversion("CastLike", one_to_one, same_shape),
    };
}

} // namespace reweave::ops
