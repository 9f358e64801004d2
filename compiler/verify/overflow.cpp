#include "compiler/verify/overflow.hpp"

#include "compiler/verify/values.hpp"
#include "graph/float_format.hpp"

#include <algorithm>
#include <cmath>

namespace reweave::verify {
namespace {

/// Sums of more `f16` numbers than this may overflow however ordinary each is.
constexpr std::size_t max_half_elements = 256;

std::vector<Place> lost_elements(const Run& a, const Run& b, bool any_empty) {
    std::vector<Place> found;
    const bool may_hide = b.left_domain && !a.left_domain;
    for (std::size_t output = 0; output < a.outputs.size(); ++output) {
        const Tensor& first = a.outputs[output];
        if (!is_float(first.dtype()) || first == b.outputs[output])
            continue;
        // Rounding alone may tip a result that is about to overflow.
        const double limit = float_format(first.dtype()).largest() / 16;
        const std::vector<double> before = first.to_doubles(), after = b.outputs[output].to_doubles();
        double largest = 0;
        for (const double x : before)
            largest = std::abs(x) < limit ? std::max(largest, std::abs(x)) : largest;
        for (std::size_t index = 0; index < before.size(); ++index) {
            const double x = before[index], y = after[index];
            const bool is_lost =
                std::isfinite(y) ? may_hide && std::abs(x - y) > largest / 4 + 1e-3 : !(any_empty && std::isnan(y));
            if (std::abs(x) < limit && is_lost)
                found.push_back({output, index});
        }
    }
    return found;
}

} // namespace

bool has_empty_value(const ir::Graph& graph, std::span<const Tensor> feeds) {
    bool any = std::ranges::any_of(feeds, [](const Tensor& feed) { return feed.size() == 0; });
    for (std::uint32_t index = 0; index < graph.value_limit(); ++index)
        any |= std::ranges::count(graph[ir::ValueId{index}].facts.shape.dims(), ir::Dim(0)) > 0;
    return any;
}

std::optional<Place> find_overflow(const ir::Graph& before, std::span<const Tensor> feeds, const Run& a, const Run& b) {
    std::vector<Place> places = lost_elements(a, b, has_empty_value(before, feeds));
    // A result that the last bits of the inputs decide, such as the reciprocal of a difference that
    // nearly cancels, may as well be infinite.
    Widening widening{.spacing = spacing(before), .noise = spacing(before), .shakes_inputs = true};
    for (; widening.seed < 4 && !places.empty(); ++widening.seed) {
        const Run shaken = run_wide(before, feeds, widening);
        std::erase_if(places, [&](const Place& place) {
            if (place.output >= shaken.outputs.size() ||
                shaken.outputs[place.output].shape() != a.outputs[place.output].shape())
                return true;
            const double x = a.outputs[place.output].double_at(place.index);
            return !(std::abs(shaken.outputs[place.output].double_at(place.index) - x) <= std::abs(x) / 32);
        });
    }
    return places.empty() ? std::nullopt : std::optional(places[0]);
}

bool is_ordinary(const ir::Graph& graph, std::span<const Tensor> feeds) {
    bool has_half = false;
    std::vector<Tensor> constants;
    for (std::uint32_t index = 0; index < graph.value_limit(); ++index) {
        const ir::Facts& facts = graph[ir::ValueId{index}].facts;
        has_half |= facts.dtype == DType::f16;
        if (facts.constant)
            constants.push_back(facts.constant);
    }
    const OrdinaryRange range = ordinary_range(has_half ? DType::f16 : DType::f32);
    const auto fits = [&](const Tensor& tensor, double least) {
        const auto is_within = [&](double x) { return x == 0 || (std::abs(x) >= least && std::abs(x) <= range.most); };
        return !is_float(tensor.dtype()) || ((!has_half || tensor.size() <= max_half_elements) &&
                                             std::ranges::all_of(tensor.to_doubles(), is_within));
    };
    // An epsilon is an ordinary constant.
    return std::ranges::all_of(feeds, [&](const Tensor& feed) { return fits(feed, range.least); }) &&
           std::ranges::all_of(constants, [&](const Tensor& constant) { return fits(constant, 0); });
}

} // namespace reweave::verify
