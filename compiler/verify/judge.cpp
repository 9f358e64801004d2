// `exact` compares bits. For `rounding` and `fast`, a difference counts only if rounding cannot explain
// it: both graphs run again in f64, several times with noise wherever something was rounded, and the
// gap must dwarf how far the noise moves the two results. Cancellation and a step function near its
// edge therefore raise no false alarm. An overflow does not show in f64, and is looked for by itself.
#include "compiler/verify/judge.hpp"

#include "compiler/verify/overflow.hpp"
#include "support/text.hpp"

#include <algorithm>
#include <cmath>

namespace reweave::verify {
namespace {

/// Even in f64, attributes are f32, and a guard's `near` allows a few digits' difference.
constexpr double least_noise = 0x1p-19;
/// Each has about an even chance of tipping a result that sits on an edge.
constexpr std::uint64_t noisy_runs = 24;

struct Suspect {
    std::size_t output, index;
    /// The furthest that noise has moved the two results, together.
    double spread = 0;
};

double at(const Run& run, const Suspect& place) {
    return run.outputs[place.output].double_at(place.index);
}

bool same_forms(const Run& a, const Run& b) {
    return std::ranges::equal(a.outputs, b.outputs, [](const Tensor& x, const Tensor& y) {
        return x.dtype() == y.dtype() && x.shape() == y.shape();
    });
}

/// The level promises nothing of this pair of floats.
bool is_exempt(double x, double y, Numerics level) {
    if (level == Numerics::exact)
        return std::isnan(x) && std::isnan(y);
    return level == Numerics::fast ? !std::isfinite(x) || !std::isfinite(y) : !std::isfinite(x) && !std::isfinite(y);
}

bool differs(const Run& a, const Run& b, const Suspect& place, Numerics level, double slack) {
    const Tensor &first = a.outputs[place.output], &second = b.outputs[place.output];
    if (!is_float(first.dtype()))
        return first.int_at(place.index) != second.int_at(place.index);
    const double x = first.double_at(place.index), y = second.double_at(place.index);
    return x != y && !is_exempt(x, y, level) && !(std::abs(x - y) <= slack);
}

std::vector<Suspect> differences(const Run& a, const Run& b, Numerics level) {
    std::vector<Suspect> found;
    for (std::size_t output = 0; output < a.outputs.size(); ++output) {
        const Tensor& tensor = a.outputs[output];
        if (tensor == b.outputs[output])
            continue;
        const double relative = level == Numerics::exact ? 0 : 4 * spacing(tensor.dtype());
        for (std::size_t index = 0; index < tensor.size(); ++index) {
            const double size = std::abs(tensor.double_at(index));
            if (differs(a, b, {output, index}, level, std::isfinite(size) ? relative * size : 0))
                found.push_back({output, index});
        }
    }
    return found;
}

/// Drops the suspects that rounding explains.
void acquit(std::vector<Suspect>& suspects, const ir::Graph& before, const ir::Graph& after,
            std::span<const Tensor> feeds, Numerics level) {
    Widening widening{spacing(before)};
    const Run a = run_wide(before, feeds, widening), b = run_wide(after, feeds, widening);
    if (a.out_of_range || b.out_of_range || a.undefined || !same_forms(a, b))
        return suspects.clear();
    widening.noise = std::max(least_noise, 2 * widening.spacing);
    // Constants of the replacement were folded at their own precision, perhaps with cancellation.
    const double floor = 4 * widening.noise * std::max(a.magnitude, b.magnitude);
    const bool any_empty = has_empty_value(before, feeds);
    std::erase_if(suspects, [&](const Suspect& suspect) {
        const bool outside_both = a.left_domain && b.left_domain && std::isfinite(at(a, suspect) - at(b, suspect));
        // A sum of nothing, divided by zero: with no element, no domain was ever entered.
        const bool is_vacuous = any_empty && (std::isnan(at(a, suspect)) || std::isnan(at(b, suspect)));
        return outside_both || is_vacuous || !differs(a, b, suspect, level, floor);
    });
    for (std::uint64_t round = 0; round < noisy_runs && !suspects.empty(); ++round) {
        widening.seed = 2 * round;
        const Run c = run_wide(before, feeds, widening);
        ++widening.seed;
        const Run d = run_wide(after, feeds, widening);
        if (!same_forms(a, c) || !same_forms(b, d))
            return suspects.clear();
        std::erase_if(suspects, [&](Suspect& suspect) {
            if (!is_float(a.outputs[suspect.output].dtype()))
                return !differs(c, d, suspect, level, 0);
            const double x = at(a, suspect), y = at(b, suspect);
            if (std::isfinite(x) != std::isfinite(at(c, suspect)) || std::isfinite(y) != std::isfinite(at(d, suspect)))
                return true;
            if (!std::isfinite(x - y))
                return false;
            suspect.spread = std::max(suspect.spread, std::abs(at(c, suspect) - x) + std::abs(at(d, suspect) - y));
            return std::abs(x - y) <= floor + 8 * suspect.spread;
        });
    }
}

void acquit_if_rounding(std::vector<Suspect>& suspects, const ir::Graph& before, const ir::Graph& after,
                        std::span<const Tensor> feeds, Numerics level) {
    try {
        acquit(suspects, before, after, feeds, level);
    } catch (const InternalError&) {
        throw;
    } catch (const Error&) { // the noise made an index or a size invalid: too near an edge to tell
        suspects.clear();
    }
}

std::string describe(const ir::Graph& graph, const Run& a, const Run& b, const Suspect& place) {
    const Tensor& tensor = a.outputs[place.output];
    Tensor::Dims position(tensor.rank());
    auto rest = static_cast<std::int64_t>(place.index);
    for (std::size_t axis = position.size(); axis-- > 0; rest /= tensor.shape()[axis])
        position[axis] = rest % tensor.shape()[axis];
    const bool is_named = a.outputs.size() == graph.outputs().size();
    return cat(is_named ? graph.outputs()[place.output].name : cat("result ", place.output),
               position.empty() ? "" : list_text(position), " is ", element_text(tensor, place.index), " before and ",
               element_text(b.outputs[place.output], place.index), " after");
}

/// Empty if there is none.
std::string new_overflow(const ir::Graph& before, std::span<const Tensor> feeds, const Run& a, const Run& b) {
    try {
        const std::optional<Place> place = find_overflow(before, feeds, a, b);
        return place ? describe(before, a, b, {place->output, place->index}) : "";
    } catch (const InternalError&) {
        throw;
    } catch (const Error&) { // as in `acquit_if_rounding`
        return "";
    }
}

/// Whether any element is one of which the level promises something.
bool says_anything(const Run& a, const Run& b, Numerics level) {
    bool any_element = false;
    for (std::size_t output = 0; output < a.outputs.size(); ++output) {
        for (std::size_t index = 0; index < a.outputs[output].size(); ++index) {
            if (!is_exempt(at(a, {output, index}), at(b, {output, index}), level))
                return true;
            any_element = true;
        }
    }
    return !any_element;
}

} // namespace

std::string element_text(const Tensor& tensor, std::size_t index) {
    if (tensor.dtype() == DType::boolean)
        return tensor.int_at(index) != 0 ? "true" : "false";
    if (!is_float(tensor.dtype()))
        return is_signed(tensor.dtype()) ? cat(tensor.int_at(index))
                                         : cat(static_cast<std::uint64_t>(tensor.int_at(index)));
    const double value = tensor.double_at(index);
    if (std::isnan(value))
        return "nan";
    return tensor.dtype() == DType::f64 ? cat(value) : cat(static_cast<float>(value));
}

Finding judge(const ir::Graph& before, const ir::Graph& after, std::span<const Tensor> feeds, Numerics level) {
    using Kind = Finding::Kind;
    std::optional<Run> a;
    Run b;
    try {
        a = run_native(before, feeds);
        if (a->undefined)
            return {Kind::moot, "ONNX leaves the original's result undefined"};
        b = run_native(after, feeds);
    } catch (const InternalError&) {
        throw;
    } catch (const Unsupported& error) { // the engine has already checked all that `lossy` promises
        return {level == Numerics::lossy ? Kind::kept : Kind::unsupported, error.what()};
    } catch (const Error& error) {
        if (!a)
            return {Kind::moot, cat("the original fails: ", error.what())};
        return {Kind::broken, cat("only the rewritten graph fails: ", error.what()), a->outputs};
    }
    if (!same_forms(*a, b))
        return {Kind::broken, "the results differ in type or shape", a->outputs, b.outputs};
    if (level == Numerics::lossy) {
        const std::string overflow = new_overflow(before, feeds, *a, b);
        return {Kind::kept, {}, a->outputs, b.outputs, overflow.empty() ? "" : "a new overflow: " + overflow};
    }

    std::vector<Suspect> suspects = differences(*a, b, level);
    if (!suspects.empty() && level != Numerics::exact)
        acquit_if_rounding(suspects, before, after, feeds, level);
    if (!suspects.empty())
        return {Kind::broken, describe(before, *a, b, suspects[0]), a->outputs, b.outputs};
    Finding finding = says_anything(*a, b, level) ? Finding{Kind::kept} : Finding{Kind::moot, "no result is a number"};
    if (const std::string overflow = level == Numerics::exact ? "" : new_overflow(before, feeds, *a, b);
        !overflow.empty()) {
        const bool ordinary = is_ordinary(before, feeds);
        if (ordinary && level == Numerics::rounding)
            return {Kind::broken, "a new overflow on ordinary values: " + overflow, a->outputs, b.outputs};
        finding.remark = cat("a new overflow ", ordinary ? "on ordinary values" : "on extreme values", ": ", overflow);
    }
    return finding;
}

} // namespace reweave::verify
