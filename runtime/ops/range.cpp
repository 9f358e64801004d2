// Provable bounds on the elements of a value, by interval arithmetic over the nodes above it.
#include "graph/float_format.hpp"
#include "ops/elementwise.hpp"
#include "ops/infer.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

namespace reweave::ops {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr Range anything{-infinity, infinity, false, true};

Range of_type(DType type) {
    if (type == DType::boolean)
        return {0, 1, true, false};
    if (!is_integer(type))
        return anything;
    const double span = std::ldexp(1, static_cast<int>(8 * size_of(type)) - (is_signed(type) ? 1 : 0));
    return {is_signed(type) ? -span : 0, span - 1, true, false};
}

Range hull(const Range& a, const Range& b) {
    return {std::min(a.min, b.min), std::max(a.max, b.max), a.integral && b.integral, a.may_be_nan || b.may_be_nan};
}

/// Above 2^53 a `double` may have rounded an integer inwards.
Range outwards(Range range) {
    range.min = std::abs(range.min) >= 0x1p53 ? std::nextafter(range.min, -infinity) : range.min;
    range.max = std::abs(range.max) >= 0x1p53 ? std::nextafter(range.max, infinity) : range.max;
    return range;
}

Range of_constant(const Tensor& constant) {
    if (!is_plain(constant.dtype()) || constant.size() == 0)
        return of_type(constant.dtype());
    Range range{infinity, -infinity, true, false};
    for (const double x : reals(constant))
        range = hull(range,
                     std::isnan(x) ? Range{infinity, -infinity, true, true} : Range{x, x, x == std::floor(x), false});
    if (range.min > range.max)
        return anything;
    return is_float(constant.dtype()) ? range : outwards(range);
}

/// A number of the float type that is at least `exact`, and equal to it if the type has it.
double rounded_up(double exact, DType type) {
    const auto nearest = [&](double x) { return Tensor::scalar(type, x).double_at(0); };
    const FloatFormat format = float_format(type);
    if (exact < -format.largest() && std::isfinite(exact))
        return -format.largest();
    const double near = nearest(exact);
    return near >= exact ? near : nearest(near + std::max(std::abs(near) * format.epsilon(), format.smallest()));
}

/// Exact results, once stored in `type`. Floats round outwards, since a runtime may skip a rounding: it fuses a
/// product with a sum, or computes `f16` in `f32`. An integer that does not fit wraps.
Range stored(Range exact, DType type) {
    const Range whole = of_type(type);
    if (!is_plain(type) || std::isnan(exact.min) || std::isnan(exact.max))
        return whole;
    if (is_float(type)) {
        exact.min = -rounded_up(-exact.min, type);
        exact.max = rounded_up(exact.max, type);
        return exact;
    }
    exact = outwards({std::trunc(exact.min), std::trunc(exact.max), true, false});
    return exact.min >= whole.min && exact.max <= whole.max ? exact : whole;
}

Range larger(const Range& a, const Range& b) {
    return {std::max(a.min, b.min), std::max(a.max, b.max), a.integral && b.integral, a.may_be_nan || b.may_be_nan};
}

Range smaller(const Range& a, const Range& b) {
    return {std::min(a.min, b.min), std::min(a.max, b.max), a.integral && b.integral, a.may_be_nan || b.may_be_nan};
}

Range negated(const Range& x) {
    return {-x.max, -x.min, x.integral, x.may_be_nan};
}

bool is_finite(const Range& x) {
    return !x.may_be_nan && std::isfinite(x.min) && std::isfinite(x.max);
}

Range sum(const Range& a, const Range& b) {
    return {a.min + b.min, a.max + b.max, a.integral && b.integral, !is_finite(a) || !is_finite(b)};
}

Range times(const Range& a, const Range& b) {
    const auto corner = [](double x, double y) { return x == 0 || y == 0 ? 0 : x * y; };
    const auto [low, high] =
        std::minmax({corner(a.min, b.min), corner(a.min, b.max), corner(a.max, b.min), corner(a.max, b.max)});
    return {low, high, a.integral && b.integral, !is_finite(a) || !is_finite(b)};
}

Range magnitude(const Range& x) {
    return {std::max({0.0, x.min, -x.max}), std::max(-x.min, x.max), x.integral, x.may_be_nan};
}

/// Runtimes approximate these functions, and pass the true bounds: ONNX Runtime's Tanh reaches 1.0000002.
constexpr double slack = 0x1p-7;

struct Image {
    std::string_view op;
    double min, max;
    /// Gives a number for every input that is not NaN.
    bool total;
};

constexpr std::array<Image, 12> images{{{"Sigmoid", -slack, 1 + slack, true},
                                        {"HardSigmoid", 0, 1, false},
                                        {"Softmax", 0, 1 + slack, false},
                                        {"Hardmax", 0, 1, true},
                                        {"Tanh", -1 - slack, 1 + slack, true},
                                        {"Erf", -1 - slack, 1 + slack, true},
                                        {"Softsign", -1 - slack, 1 + slack, false},
                                        {"Sin", -1 - slack, 1 + slack, false},
                                        {"Cos", -1 - slack, 1 + slack, false},
                                        {"Exp", 0, infinity, true},
                                        {"Softplus", 0, infinity, true},
                                        {"Sqrt", 0, infinity, false}}};

class Prover {
  public:
    explicit Prover(const ir::Graph& graph) : graph_(graph) {}

    Range range(ir::ValueId value) {
        const Facts& facts = graph_[value].facts;
        const Range whole = of_type(facts.dtype);
        const ir::Node* node = graph_.producer(value);
        Range found = whole;
        if (facts.constant)
            found = budget_ == most_nodes || facts.constant.size() <= most_distant_elements
                        ? of_constant(facts.constant)
                        : whole;
        else if (node != nullptr && !node->legacy && node->input(0) && node->op.domain().empty() && --budget_ > 0 &&
                 (graph_[value].slot == 0 || node->op.is("Split")))
            found = of_node(*node, facts.dtype);
        return {std::max(found.min, whole.min), std::min(found.max, whole.max), found.integral || whole.integral,
                found.may_be_nan && whole.may_be_nan};
    }

  private:
    Range fold(const ir::Node& node, std::size_t first, Range (*combine)(const Range&, const Range&)) {
        if (node.inputs().size() > 16)
            return anything;
        Range result = range(node.input(first));
        for (const ir::ValueId input : node.inputs().subspan(first + 1))
            result = combine(result, range(input));
        return result;
    }

    Range of_cast(const ir::Node& node, DType type) {
        Range x = range(node.input(0));
        // ONNX leaves the integer that a NaN becomes open; both engines give 0.
        if (x.may_be_nan && !is_float(type))
            x = hull(x, {0, 0, true, false});
        return type == DType::boolean ? anything : stored(x, type);
    }

    Range of_node(const ir::Node& node, DType type) {
        const std::string_view op = node.op.name();
        if (op == "Concat" || op == "Where")
            return fold(node, op == "Where" ? 1 : 0, hull);
        if (const Definition* definition = find_definition(node.op); definition != nullptr && definition->moved == 1)
            return range(node.input(0));
        if (op == "Max" || op == "Min")
            return fold(node, 0, op == "Max" ? larger : smaller);
        if (op == "Mul" && node.input(0) == node.input(1)) {
            const Range size = magnitude(range(node.input(0)));
            return stored(times(size, size), type);
        }
        if (op == "Add" || op == "Mul")
            return stored(fold(node, 0, op == "Add" ? sum : times), type);
        if (op == "Cast" || op == "CastLike")
            return of_cast(node, type);
        if (op == "Shape" || op == "Size" || op == "ArgMax" || op == "ArgMin" || op == "NonZero")
            return {0, infinity, true, false};
        if (op == "ConstantOfShape")
            return node.attributes.has("value") ? of_constant(node.attributes.get_tensor("value"))
                                                : Range{0, 0, true, false};
        return traits(node.op).mapping == Mapping::opaque ? anything : of_function(node, range(node.input(0)), type);
    }

    /// Even powers, norms, and sums of what is never negative.
    bool is_never_negative(const ir::Node& node, const Range& x) {
        const std::string_view op = node.op.name();
        if (op == "Pow") {
            const Range exponent = range(node.input(1));
            return exponent.min == exponent.max && exponent.min > 0 && std::fmod(exponent.min, 2) == 0;
        }
        const bool sums = op == "ReduceSum" || op == "ReduceMean" || op == "GlobalAveragePool";
        const bool is_norm = op == "ReduceL1" || op == "ReduceL2" || op == "ReduceSumSquare";
        return (sums && x.min >= 0) || (is_norm && node.attributes.get_int("noop_with_empty_axes", 0) == 0);
    }

    Range of_function(const ir::Node& node, Range x, DType type) {
        const std::string_view op = node.op.name();
        if (op == "Clip") {
            // A bound that is left out is the largest finite number.
            const double largest = is_float(type) ? float_format(type).largest() : infinity;
            x = larger(x, node.input(1) ? range(node.input(1)) : Range{-largest, -largest, true, false});
            return smaller(x, node.input(2) ? range(node.input(2)) : Range{largest, largest, true, false});
        }
        if (op == "Relu")
            return larger(x, {0, 0, true, false});
        if (op == "Sub")
            return stored(sum(x, negated(range(node.input(1)))), type);
        if (op == "Neg")
            return stored(negated(x), type);
        if (op == "Abs")
            return stored(magnitude(x), type);
        if (is_float(type) && is_never_negative(node, x))
            return {0, infinity, false, true};
        if (op == "Floor" || op == "Ceil" || op == "Round")
            return {std::floor(x.min), std::ceil(x.max), true, x.may_be_nan};
        if (op == "Sign")
            return {-1, 1, true, x.may_be_nan};
        const auto* image = std::ranges::find(images, op, &Image::op);
        return image == images.end() ? anything : Range{image->min, image->max, false, x.may_be_nan || !image->total};
    }

    const ir::Graph& graph_;
    /// Bounds the nodes looked at, and so the depth of the recursion.
    static constexpr int most_nodes = 48;
    /// A larger constant is read only if it is the value asked about: every Relu near an embedding would scan it.
    static constexpr std::size_t most_distant_elements = 1U << 14U;
    int budget_ = most_nodes;
};

} // namespace

Range value_range(const ir::Graph& graph, ir::ValueId value) {
    return Prover(graph).range(value);
}

} // namespace reweave::ops
