// The elementwise operators, each as one scalar formula.
#include "fusion/lowering.hpp"
#include "fusion/term.hpp"

#include <cmath>
#include <limits>
#include <numbers>

namespace reweave::fusion {
namespace {

/// The inputs of a node, all in one layout.
class Formula {
  public:
    explicit Formula(Lowering& lowering) : lowering_(lowering), order_(lowering.common_order()) {}

    Term operator[](std::size_t input) const {
        return {&lowering_.program, lowering_.reorder(lowering_.in(input), order_)};
    }
    Lowering* operator->() const { return &lowering_; }
    [[nodiscard]] bool give(Term result) const { return lowering_.give_from(result.id, order_); }

  private:
    Lowering& lowering_;
    Dims order_;
};

template <Term (*formula)(const Formula&)> bool of_any_type(Lowering& lowering) {
    const Formula inputs(lowering);
    return inputs.give(formula(inputs));
}

template <Term (*formula)(const Formula&)> bool of_floats(Lowering& lowering) {
    return is_float(lowering.type()) && of_any_type<formula>(lowering);
}

template <Term (*formula)(const Formula&)> bool of_f32(Lowering& lowering) {
    return lowering.type() == DType::f32 && of_any_type<formula>(lowering);
}

Term fold_inputs(const Formula& in, Scalar function) {
    Term result = in[0];
    for (std::size_t input = 1; input < in->input_count(); ++input)
        result = result.apply(function, in[input]);
    return result;
}

template <Scalar function> Term unary(const Formula& in) {
    return in[0].apply(function);
}
template <Scalar function> Term variadic(const Formula& in) {
    return fold_inputs(in, function);
}
template <Scalar function> Term swapped(const Formula& in) {
    return in[1].apply(function, in[0]);
}

Term sigmoid(Term x) {
    if (x.type() == DType::f32)
        return x.apply(Scalar::sigmoid);
    return x.number(1) / (x.apply(Scalar::neg).apply(Scalar::exp) + 1.0);
}

Term hard_sigmoid(Term x, double alpha, double beta) {
    return (x * alpha + beta).apply(Scalar::at_least, 0.0).apply(Scalar::at_most, 1.0);
}

Term gelu(const Formula& in) {
    const Term x = in[0];
    if (in->attributes.get_string("approximate", "none") != "tanh")
        return x * 0.5 * ((x * (1 / std::numbers::sqrt2)).apply(Scalar::erf) + 1.0);
    const double scale = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
    return x * 0.5 * ((x * (x * x * (0.044715 * scale) + scale)).apply(Scalar::tanh) + 1.0);
}

Term softplus(const Formula& in) {
    // ln(1 + e) as ln(u) e / (u - 1) for u = 1 + e, which cancels the rounding of u.
    const Term e = in[0].apply(Scalar::abs).apply(Scalar::neg).apply(Scalar::exp), u = e + 1.0;
    return in[0].apply(Scalar::at_least, 0.0) +
           select(u.apply(Scalar::equal, 1.0), e, u.apply(Scalar::log) * (e / (u - 1.0)));
}

/// A float's bound that is left out is its largest finite number.
Term clip(const Formula& in) {
    const double largest =
        in[0].type() == DType::f32 ? std::numeric_limits<float>::max() : std::numeric_limits<double>::max();
    const auto bounded = [&](Term x, Scalar function, std::size_t input, double fallback) {
        if (in->has(input))
            return x.apply(function, Term{&in->program, in->program.reshape(in->in(input), {})});
        return is_float(x.type()) ? x.apply(function, fallback) : x;
    };
    return bounded(bounded(in[0], Scalar::at_least, 1, -largest), Scalar::at_most, 2, largest);
}

Term leaky(Term x, Term slope) {
    return select(x < 0.0, x * slope, x);
}

Term sign(const Formula& in) {
    const Term x = in[0];
    const Term positive = select(x.number(0) < x, x.number(1), x);
    return is_unsigned(x.type()) ? positive : select(x < 0.0, x.number(-1), positive);
}

bool power(Lowering& lowering) {
    if (!is_float(lowering.type()))
        return false;
    const Formula in(lowering);
    const Term x = in[0];
    if (const Tensor exponent = lowering.constant(1); exponent && exponent.size() == 1) {
        if (exponent.double_at(0) == 2)
            return in.give(x * x);
        if (exponent.double_at(0) == 3)
            return in.give(x * x * x);
    }
    // An exponent of another type must be the same number in this one.
    const Tensor exponent = lowering.constant(1);
    const bool converts = lowering.type(1) == x.type() || size_of(lowering.type(1)) < size_of(x.type()) ||
                          (exponent && exponent.size() == 1 &&
                           Tensor::scalar(x.type(), exponent.double_at(0)).double_at(0) == exponent.double_at(0));
    return converts && in.give(x.apply(Scalar::pow, in[1].as(x.type())));
}

bool batch_normalization(Lowering& lowering) {
    if (lowering.attributes.get_int("training_mode", 0) != 0 || !lowering.has_one_result() ||
        lowering.shape(0).size() < 2)
        return false;
    const Sizes shape = lowering.shape(0);
    const Dims order = lowering.order_of(lowering.in(0));
    Sizes along(shape.size(), 1);
    along[1] = shape[1];
    std::vector<std::vector<double>> parameters;
    for (std::size_t input = 1; input < 5; ++input) {
        if (!lowering.constant(input) || lowering.shape(input) != Sizes{shape[1]})
            return false;
        parameters.push_back(lowering.constant(input).to_doubles());
    }
    std::vector<double>& scale = parameters[0];
    for (std::size_t channel = 0; channel < scale.size(); ++channel)
        scale[channel] /= std::sqrt(parameters[3][channel] + lowering.real("epsilon"));
    const auto term = [&](const std::vector<double>& values) {
        const Tensor tensor = Tensor::from_doubles(lowering.type(), numbers_of(permute(along, order)), values);
        return Term{&lowering.program, lowering.program.constant(tensor)};
    };
    // The mean goes first: merged into the bias, it would cancel the digits of a narrow channel.
    const Term x{&lowering.program, lowering.reorder(lowering.in(0), order)};
    return lowering.give_from(((x - term(parameters[2])) * term(scale) + term(parameters[1])).id, order);
}

/// Going by way of `f32` would round a double twice.
bool convert(Lowering& lowering) {
    const DType type = lowering.result_type();
    if (lowering.type() == DType::f64 && is_half(type))
        return false;
    const Formula in(lowering);
    return in.give(in[0].as(type));
}

using In = const Formula&;

} // namespace

void add_elementwise(Lowerers& table) {
    table.insert({
        {"Add", of_any_type<variadic<Scalar::add>>},
        {"Sum", of_any_type<variadic<Scalar::add>>},
        {"Sub", of_any_type<variadic<Scalar::sub>>},
        {"Mul", of_any_type<variadic<Scalar::mul>>},
        {"Max", of_any_type<variadic<Scalar::max>>},
        {"Min", of_any_type<variadic<Scalar::min>>},
        {"And", of_any_type<variadic<Scalar::bit_and>>},
        {"Or", of_any_type<variadic<Scalar::bit_or>>},
        {"Xor", of_any_type<variadic<Scalar::bit_xor>>},
        {"BitwiseAnd", of_any_type<variadic<Scalar::bit_and>>},
        {"BitwiseOr", of_any_type<variadic<Scalar::bit_or>>},
        {"BitwiseXor", of_any_type<variadic<Scalar::bit_xor>>},
        {"Equal", of_any_type<variadic<Scalar::equal>>},
        {"Less", of_any_type<variadic<Scalar::less>>},
        {"LessOrEqual", of_any_type<variadic<Scalar::less_equal>>},
        {"Greater", of_any_type<swapped<Scalar::less>>},
        {"GreaterOrEqual", of_any_type<swapped<Scalar::less_equal>>},
        {"Neg", of_any_type<unary<Scalar::neg>>},
        {"Abs", of_any_type<unary<Scalar::abs>>},
        {"Sqrt", of_floats<unary<Scalar::sqrt>>},
        {"Exp", of_floats<unary<Scalar::exp>>},
        {"Log", of_floats<unary<Scalar::log>>},
        {"Tanh", of_floats<unary<Scalar::tanh>>},
        {"Sin", of_floats<unary<Scalar::sin>>},
        {"Cos", of_floats<unary<Scalar::cos>>},
        {"Atan", of_floats<unary<Scalar::atan>>},
        {"Floor", of_floats<unary<Scalar::floor>>},
        {"Ceil", of_floats<unary<Scalar::ceil>>},
        {"Round", of_floats<unary<Scalar::round>>},
        {"Erf", of_f32<unary<Scalar::erf>>},
        {"Gelu", of_f32<gelu>},
        {"Softplus", of_f32<softplus>},
        {"Clip", of_any_type<clip>},
        {"Sign", of_any_type<sign>},
        {"Pow", power},
        {"Div", of_any_type<variadic<Scalar::div>>},

        {"BatchNormalization", batch_normalization},
        {"Not", of_any_type<+[](In in) { return in[0].apply(Scalar::bit_xor, 1.0); }>},
        {"Relu", of_any_type<+[](In in) { return in[0].apply(Scalar::at_least, 0.0); }>},
        {"Where", of_any_type<+[](In in) { return select(in[0], in[1], in[2]); }>},
        {"Cast", convert},
        {"CastLike", convert},
        {"PRelu", of_any_type<+[](In in) { return leaky(in[0], in[1]); }>},
        {"LeakyRelu", of_floats<+[](In in) { return leaky(in[0], in[0].number(in->real("alpha"))); }>},
        {"Reciprocal", of_floats<+[](In in) { return in[0].number(1) / in[0]; }>},
        {"Sigmoid", of_floats<+[](In in) { return sigmoid(in[0]); }>},
        {"Swish", of_floats<+[](In in) { return in[0] * sigmoid(in[0] * in->real("alpha")); }>},
        {"HardSigmoid", of_floats<+[](In in) { return hard_sigmoid(in[0], in->real("alpha"), in->real("beta")); }>},
        {"HardSwish", of_floats<+[](In in) { return in[0] * hard_sigmoid(in[0], 1.0 / 6, 0.5); }>},
        {"IsNaN", of_floats<+[](In in) { return in[0].apply(Scalar::equal, in[0]).apply(Scalar::bit_xor, 1.0); }>},
        {"Mean",
         of_floats<+[](In in) { return fold_inputs(in, Scalar::add) / static_cast<double>(in->input_count()); }>},
        {"Mod", of_any_type<+[](In in) {
             const bool truncates = in->attributes.get_int("fmod", 0) != 0;
             return fold_inputs(in, truncates ? Scalar::rem : Scalar::mod);
         }>},
    });
}

} // namespace reweave::fusion
