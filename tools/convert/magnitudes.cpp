#include "tools/convert/magnitudes.hpp"

#include "io/libonnx.hpp"
#include "ops/infer.hpp"
#include "ops/traits.hpp"
#include "support/text.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <unordered_set>

namespace reweave::converting {
namespace {

using ir::NodeId;
using ir::ValueId;

constexpr double unbounded = std::numeric_limits<double>::infinity();
constexpr double moderate = 16;
/// Of squares and sums of what fits. Its root fits again.
constexpr double grown = half_limit * half_limit;
/// Below it, `f16` has fewer and fewer digits.
constexpr double least_normal = 1e-4;

struct Size {
    double most = moderate;
    /// A bound, and not an estimate.
    bool proved = false;
    /// A sum, a norm or a count, as it stands under a normalisation; or one over such a value.
    enum class Role : std::uint8_t { none, norm, inverse_norm } role = Role::none;
    /// What made it unfit, for the reason.
    std::string cause;

    [[nodiscard]] bool is_large() const { return most > half_limit; }
    [[nodiscard]] bool fits() const { return !is_large() && (most == 0 || most >= least_normal); }
};
using Role = Size::Role;

/// An infinity stays one in `f16`, so it does not count.
double largest_finite(const Tensor& tensor) {
    float most = 0;
    for (const float x : tensor.data<float>())
        most = std::abs(x) > most && std::abs(x) <= std::numeric_limits<float>::max() ? std::abs(x) : most;
    return most;
}

double least_magnitude(const Tensor& tensor) {
    double least = unbounded;
    for (const float x : tensor.data<float>())
        least = std::min<double>(least, std::abs(x));
    return least;
}

class Estimator {
  public:
    explicit Estimator(const ByName<double>& measured) : measured_(measured) {}

    ByName<std::string> run(const ir::Graph& graph) && {
        constexpr int patient_sweeps = 2;
        do {
            gives_up_on_state_ = sweeps_++ >= patient_sweeps;
            state_changed_ = false;
            sweep(graph);
        } while (state_changed_);
        return std::move(misfits_);
    }

  private:
    Size of(const ir::Value& value) {
        if (const Tensor& stored = value.facts.constant ? value.facts.constant : value.fallback;
            stored && stored.dtype() == DType::f32) {
            const auto [at, is_new] = stored_.try_emplace({stored.bytes().data(), stored.size()});
            if (is_new)
                at->second = largest_finite(stored);
            return {at->second, true, Role::none, cat("a constant of size ", static_cast<float>(at->second))};
        }
        const auto known = value.facts.constant ? values_.end() : values_.find(value.name);
        Size size = known != values_.end() ? known->second : Size{};
        if (const auto seen = measured_.find(value.name); seen != measured_.end() && seen->second > half_limit)
            size = {seen->second, false, size.role, cat(quote(value.name), ", which was beyond ±32,000 on a sample")};
        return size;
    }

    void sweep(const ir::Graph& graph) {
        for (const NodeId id : graph.order()) {
            if (graph[id].bodies.empty())
                visit(graph, id);
            for (const ir::Body& body : graph[id].bodies) {
                const std::vector<Crossing> border = crossings(graph, graph[id], body.graph);
                cross(border);
                sweep(body.graph);
                cross(border);
            }
        }
    }

    void cross(const std::vector<Crossing>& border) {
        for (const Crossing& crossing : border) {
            if (crossing.returns)
                states_.insert(&crossing.target);
            Size size = of(crossing.source);
            if (crossing.returns && gives_up_on_state_)
                size = {unbounded, false, Role::none, "the state of a loop"};
            if (size.is_large() && crossing.target.is_used() && !of(crossing.target).is_large()) {
                values_[crossing.target.name] = {unbounded, false, Role::none, size.cause};
                state_changed_ |= crossing.returns;
            }
        }
    }

    void visit(const ir::Graph& graph, NodeId id) {
        static const OpSet arithmetic{"Add", "Sub", "Mul", "Sum"};
        const ir::Node& node = graph[id];
        std::vector<Size> operands(node.inputs().size(), Size{0, true});
        std::string reason, cause;
        for (std::size_t i = 0; i < operands.size(); ++i) {
            const ValueId value = node.input(i);
            if (!value || (!is_float(graph[value].facts.dtype) && graph[value].facts.kind == ir::Facts::Kind::tensor))
                continue;
            operands[i] = of(graph[value]);
            if (cause.empty() && !operands[i].fits() && !is_harmless(graph, node, i, operands[i]))
                cause = operands[i].cause;
            if (arithmetic.has(node.op) && states_.contains(&graph[value]))
                reason = "it adds to or multiplies the state of a loop";
        }
        Size size = estimate(graph, node, operands);
        if (!cause.empty())
            reason = "it reads numbers that may not fit, from " + cause;
        if (!size.fits())
            size.cause = cause.empty() ? "the " + describe(graph, id) : cause;
        for (const ValueId output : node.outputs) {
            if (!graph[output].is_used())
                continue;
            values_[graph[output].name] = size;
            if (const Size made = of(graph[output]); reason.empty() && !made.fits())
                reason = size.fits() ? "it makes " + made.cause : "it may make numbers that do not fit";
        }
        if (!reason.empty())
            misfits_[key_of(graph, id)] = std::move(reason);
    }

    /// A far bound of a `Clip` becomes infinite, and a bias of tiny numbers zero. A lone one is an epsilon.
    static bool is_harmless(const ir::Graph& graph, const ir::Node& node, std::size_t operand, const Size& size) {
        const Tensor& constant = graph[node.input(operand)].facts.constant;
        if (!constant)
            return false;
        if (size.is_large())
            return node.op.is("Clip") && operand == (constant.double_at(0) < 0 ? 1 : 2);
        const bool is_factor = node.op.is("Mul") || node.op.is("Div") || (is_product(node.op) && operand < 2);
        return !is_factor && constant.size() > 1;
    }

    static Size estimate(const ir::Graph& graph, const ir::Node& node, const std::vector<Size>& operands) {
        if (io::is_opaque(node) || node.callee || operands.empty() || node.outputs.empty())
            return {};
        Size size = unproved(graph, node, operands);
        if (const ops::Range range = ops::value_range(graph, node.outputs[0]); is_single(graph, node.outputs[0]))
            if (const double most = std::max(-range.min, range.max); most <= std::min(half_limit, grown_from(size)))
                size = {most, true, size.role};
        if (node.op.is("Cast") && !is_float(graph[node.input(0)].facts.dtype))
            size.role = Role::norm;
        return size;
    }

    /// The loosest bound that is still worth more than the estimate.
    static double grown_from(const Size& size) { return size.proved ? size.most : size.most * 64; }

    static Size unproved(const ir::Graph& graph, const ir::Node& node, const std::vector<Size>& operands) {
        static const OpSet levelling{"Log",   "LogSoftmax", "Atan",  "Asin",         "Acos",
                                     "Asinh", "Acosh",      "Atanh", "ReduceLogSum", "DequantizeLinear",
                                     "LSTM",  "GRU",        "RNN",   "Hardmax",      "DynamicQuantizeLinear"};
        static const OpSet summing{"ReduceSum", "ReduceSumSquare", "ReduceL1", "STFT", "DFT"};
        static const OpSet exploding{"Sinh", "Cosh", "Tan", "ReduceProd", "CumSum", "CumProd", "Det", "Range"};
        const ir::Op op = node.op;
        const Size& x = operands[0];
        if (levelling.has(op) || op.name().ends_with("Normalization") || op.name().starts_with("Random") ||
            weights_of(graph, node) == Weights::learned)
            return {};
        if (exploding.has(op))
            return {unbounded};
        if (summing.has(op))
            return {std::max(grown, x.most), false, ops::traits(op).reduce ? Role::norm : Role::none};
        if (op.is("Cast") && !is_float(graph[node.input(0)].facts.dtype)) {
            const ir::Node* source = graph.producer(node.input(0));
            return {source != nullptr && source->op.name().ends_with("Integer") ? moderate : unbounded};
        }
        if (op.is("ConstantOfShape")) {
            const Tensor fill = node.attributes.get_tensor("value");
            return {fill && fill.dtype() == DType::f32 ? largest_finite(fill) : 0, true};
        }
        if (op.is("Exp")) {
            const double top = ops::value_range(graph, node.input(0)).max;
            return {std::exp(std::max(top, 0.0)), top < unbounded, Role::norm};
        }
        if (op.is("Sqrt"))
            return {x.proved || x.most > grown ? std::sqrt(x.most) : moderate, x.proved, x.role};
        if (op.is("Pow"))
            return power(x, graph[node.input(1)].facts.constant);
        if (op.is("Mul"))
            return node.input(0) == node.input(1) ? power(x, Tensor::scalar(DType::f32, 2)) : times(x, operands[1]);
        if (op.is("Reciprocal"))
            return quotient(graph, {1, true}, x, node.input(0));
        if (op.is("Div"))
            return quotient(graph, x, operands[1], node.input(1));
        return widest(node, operands);
    }

    /// For what moves, selects, adds or averages its operands.
    static Size widest(const ir::Node& node, std::span<const Size> operands) {
        static const OpSet keeping_role{"Clip", "Add", "Max", "Cast"};
        const bool moves = copies_elements(node.op);
        Size size{0, moves, ops::traits(node.op).reduce ? Role::norm : Role::none};
        for (const Size& operand : node.op.is("Clip") || node.op.is("Resize") ? operands.first(1) : operands) {
            size.most = std::max(size.most, operand.most);
            size.proved &= operand.proved;
            if ((moves || keeping_role.has(node.op)) && size.role == Role::none)
                size.role = operand.role;
        }
        // A function of tiny numbers, such as their Softmax, need not be tiny.
        if (!moves && !keeping_role.has(node.op) && size.most < least_normal)
            size.most = moderate;
        return size;
    }

    static Size power(const Size& x, const Tensor& exponent) {
        if (!exponent || exponent.size() != 1)
            return {unbounded};
        const double by = exponent.double_at(0);
        if (by < 0)
            return {unbounded, false, x.role == Role::norm ? Role::inverse_norm : Role::none};
        if (x.proved)
            return {std::pow(x.most, by), true};
        return by <= 1 ? Size{std::pow(x.most, by), false, x.role} : Size{std::pow(std::max(x.most, half_limit), by)};
    }

    /// Of two activations, one is taken to be a gate.
    static Size times(const Size& a, const Size& b) {
        if (a.role == Role::inverse_norm || b.role == Role::inverse_norm)
            return a.proved || b.proved ? Size{unbounded, false, Role::inverse_norm} : Size{};
        if (!a.proved && !b.proved)
            return {a.fits() == b.fits() ? std::max(a.most, b.most) : (a.fits() ? b : a).most};
        const Size& rest = a.proved ? b : a;
        double most = a.most == 0 || b.most == 0 ? 0 : a.most * b.most;
        // An estimate is too rough for many small factors to add up, or for one to undo a square.
        if (!rest.proved && (rest.is_large() || (most < rest.most && a.fits() && b.fits())))
            most = std::max(most, std::min(rest.most, rest.is_large() ? unbounded : 1));
        return {most, rest.proved, rest.role};
    }

    static Size quotient(const ir::Graph& graph, const Size& a, const Size& b, ValueId divisor) {
        const Tensor& stored = graph[divisor].facts.constant;
        const ops::Range range = stored ? ops::Range{} : ops::value_range(graph, divisor);
        const double least =
            stored && stored.dtype() == DType::f32 ? least_magnitude(stored) : std::max({0.0, range.min, -range.max});
        if (b.role == Role::norm && !a.proved)
            return {};
        if (least > 0)
            return times(a, {1 / least, true});
        return {unbounded, false, b.role == Role::norm ? Role::inverse_norm : Role::none};
    }

    const ByName<double>& measured_;
    ByName<Size> values_;
    ByName<std::string> misfits_;
    /// Each stored tensor is read once.
    std::map<std::pair<const std::byte*, std::size_t>, double> stored_;
    std::unordered_set<const ir::Value*> states_;
    int sweeps_ = 0;
    bool state_changed_ = false, gives_up_on_state_ = false;
};

} // namespace

ByName<std::string> find_misfits(const ir::Graph& graph, const ByName<double>& measured) {
    return Estimator(measured).run(graph);
}

} // namespace reweave::converting
