#include "laws/overflow.hpp"

#include "graph/float_format.hpp"
#include "match/replacement.hpp"
#include "ops/traits.hpp"
#include "support/hash.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <unordered_map>

namespace reweave::laws {
namespace {

using ir::ValueId;

/// The ordinary sizes. Exp overflows from 89 on, and a product of two from 45 on.
constexpr std::array sizes{1e-3, 0.03, 1.0, 8.0, 20.0, 30.0, 50.0, 80.0, 1e3};
/// Each size for all inputs at once, with either sign; then as many mixtures again.
constexpr std::size_t points = 6 * sizes.size();
using Samples = std::array<double, points>;
constexpr double lost = std::numeric_limits<double>::quiet_NaN();

Samples of_input(ValueId value) {
    Samples samples{};
    for (std::size_t point = 0; point < points; ++point) {
        const std::uint64_t random = mix(mix(point + 1, value.index), 0);
        const std::size_t round = point / sizes.size();
        const double size = sizes.at(round < 2 ? point % sizes.size() : (random >> 8U) % sizes.size());
        const bool is_negative = round == 1 || (round > 3 && (random >> 40U & 1U) != 0);
        // No two inputs are quite equal, or their difference would be no ordinary number.
        samples.at(point) = (is_negative ? -size : size) * (1 + static_cast<double>(random % 251) / 4096);
    }
    return samples;
}

/// Its largest element at every other point, and its smallest but zero at the rest.
Samples of_constant(const Tensor& tensor) {
    constexpr std::size_t most_read = 256;
    double largest = 0, smallest = 0;
    for (std::size_t i = 0; i < std::min(tensor.size(), most_read); ++i) {
        const double x = tensor.double_at(i);
        largest = std::abs(x) > std::abs(largest) ? x : largest;
        smallest = x != 0 && (smallest == 0 || std::abs(x) < std::abs(smallest)) ? x : smallest;
    }
    Samples samples{};
    for (std::size_t point = 0; point < points; ++point)
        samples.at(point) = point % 2 == 0 ? largest : smallest;
    return samples;
}

/// What an operator does to the size of its first two operands. A sum over an axis counts as one term.
using Effect = double (*)(double, double);

Effect effect_of(ir::Op op) {
    static const std::unordered_map<std::string_view, Effect> effects{
        {"Add", [](double a, double b) { return a + b; }},
        {"Sub", [](double a, double b) { return a - b; }},
        {"Mul", [](double a, double b) { return a * b; }},
        {"MatMul", [](double a, double b) { return a * b; }},
        {"Div", [](double a, double b) { return a / b; }},
        {"Pow", [](double a, double b) { return std::pow(a, b); }},
        {"Max", [](double a, double b) { return std::isnan(b) ? b : std::max(a, b); }},
        {"Min", [](double a, double b) { return std::isnan(b) ? b : std::min(a, b); }},
        {"Neg", [](double a, double) { return -a; }},
        {"Abs", [](double a, double) { return std::abs(a); }},
        {"Relu", [](double a, double) { return std::max(a, 0.0); }},
        {"Reciprocal", [](double a, double) { return 1 / a; }},
        {"Sqrt", [](double a, double) { return std::sqrt(a); }},
        {"Exp", [](double a, double) { return std::exp(a); }},
        {"Sinh", [](double a, double) { return std::sinh(a); }},
        {"Cosh", [](double a, double) { return std::cosh(a); }},
        {"Log", [](double a, double) { return std::log(a); }},
        {"Sigmoid", [](double a, double) { return 1 / (1 + std::exp(-a)); }},
        {"Softplus", [](double a, double) { return std::max(a, 0.0) + std::log1p(std::exp(-std::abs(a))); }},
    };
    if (const auto at = effects.find(op.name()); at != effects.end() && op.domain().empty())
        return at->second;
    const ops::Traits& traits = ops::traits(op);
    const bool keeps_size = traits.layout || traits.reduce || op.is("Cast") || op.is("Slice") || op.is("Gather");
    return keeps_size ? [](double a, double) { return a; } : Effect{};
}

class Probe {
  public:
    explicit Probe(const ir::Graph& graph) : graph_(graph) {}

    /// Looks at most `depth` nodes up from what it has not seen.
    const Samples& at(ValueId value, int depth) {
        if (const auto known = samples_.find(value.index); known != samples_.end())
            return known->second;
        const Samples samples = compute(value, depth);
        return samples_[value.index] = samples;
    }

  private:
    Samples compute(ValueId value, int depth) {
        const ir::Facts& facts = graph_[value].facts;
        if (facts.constant && is_plain(facts.dtype))
            return of_constant(facts.constant);
        const ir::Node* node = graph_.producer(value);
        const Effect effect = node != nullptr && node->input(0) && depth > 0 ? effect_of(node->op) : nullptr;
        if (effect == nullptr || !is_float(facts.dtype))
            return of_input(value);
        Samples samples = at(node->input(0), depth - 1);
        const Samples other = node->input(1) ? at(node->input(1), depth - 1) : samples;
        const FloatFormat format = float_format(facts.dtype);
        // A product below this has lost digits, which a later factor would bring into view.
        const bool multiplies = node->op.is("Mul") || node->op.is("Div") || node->op.is("MatMul") || node->op.is("Exp");
        const double least = multiplies ? format.smallest() / format.epsilon() : 0;
        for (std::size_t point = 0; point < points; ++point) {
            const double result = effect(samples.at(point), other.at(point));
            const double size = std::abs(result);
            samples.at(point) = size <= format.largest() && (size == 0 || size >= least) ? result : lost;
        }
        return samples;
    }

    const ir::Graph& graph_;
    std::unordered_map<std::uint32_t, Samples> samples_;
};

} // namespace

bool overflows_anew(const ir::Graph& graph, std::span<const ValueId> before, std::span<const ValueId> after,
                    std::span<const ir::NodeId> nodes) {
    constexpr int depth = 6;
    Probe probe(graph);
    for (const std::span<const ValueId> values : {before, after})
        for (const ir::NodeId id : matching::cone(graph, values, nodes))
            probe.at(graph[id].outputs[0], depth);
    for (std::size_t i = 0; i < before.size(); ++i) {
        if (!is_float(graph[before[i]].facts.dtype))
            continue;
        const Samples& old = probe.at(before[i], depth);
        const Samples& made = probe.at(after[i], depth);
        for (std::size_t point = 0; point < points; ++point)
            if (!std::isnan(old.at(point)) && std::isnan(made.at(point)))
                return true;
    }
    return false;
}

} // namespace reweave::laws
