#include "compiler/verify/loss.hpp"

#include "compiler/verify/run.hpp"

#include <reweave/error.hpp>

#include <algorithm>
#include <cmath>

namespace reweave::verify {
namespace {

/// None if the graph fails on these inputs.
std::vector<Tensor> results_on(const ir::Graph& graph, std::span<const Tensor> feeds) {
    try {
        return run_native(graph, feeds).outputs;
    } catch (const InternalError&) {
        throw;
    } catch (const Error&) {
        return {};
    }
}

} // namespace

Loss measure_loss(const ir::Graph& original, std::span<const Tensor> before, std::span<const Tensor> after,
                  std::span<const Tensor> other_feeds) {
    const std::vector<Tensor> others = results_on(original, other_feeds);
    Loss loss;
    for (std::size_t output = 0; output < before.size(); ++output) {
        const bool has_other = output < others.size() && others[output].shape() == before[output].shape();
        double largest = 0, worst = 0, by_rule = 0, by_inputs = 0;
        for (std::size_t i = 0; i < before[output].size(); ++i) {
            const double x = before[output].double_at(i), y = after[output].double_at(i);
            const double other = has_other ? others[output].double_at(i) : x;
            if (std::isfinite(x - y)) {
                largest = std::max({largest, std::abs(x), std::abs(y)});
                worst = std::max(worst, std::abs(x - y));
            }
            // Where the inputs make no difference, as in padding or under saturation, nothing can be told.
            if (std::isfinite(x - other) && x != other) {
                by_rule += std::isfinite(y) ? std::abs(x - y) : std::abs(x - other);
                by_inputs += std::abs(x - other);
            }
        }
        if (worst > 0)
            loss.error = std::max(loss.error, worst / largest);
        if (by_inputs > 0)
            loss.distance = std::max(loss.distance.value_or(0), by_rule / by_inputs);
    }
    return loss;
}

} // namespace reweave::verify
