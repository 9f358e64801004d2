// Reductions and scans along axes. Floats accumulate in `double`; integers wrap.
#include "ops/elementwise.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

namespace reweave::ops {
namespace {

/// ONNX's inference and ONNX Runtime take any number but 1 as "no".
bool keeps_dims(const Site& site) {
    return site.attributes.get_int("keepdims", 1) == 1;
}

using I = std::int64_t;

constexpr Traits reducing{.mapping = Mapping::many_to_many, .reduce = true};
constexpr double infinity = std::numeric_limits<double>::infinity();

struct Reducer {
    double start;
    double (*real)(double total, double x);
    /// Null if integers are reduced as reals.
    I (*integer)(I total, I x, DType);
    double (*finish)(double total, double count) = nullptr;
};

/// For each axis, whether it is reduced.
std::optional<std::vector<bool>> reduced_axes(const Site& site) {
    const std::optional<Ints> axes = site.ints(1);
    if (!axes)
        return std::nullopt;
    std::vector<bool> reduced(site.shape(0).rank(), axes->empty() && !site.flag("noop_with_empty_axes"));
    for (const I axis : *axes)
        reduced[checked_axis(axis, reduced.size())] = true;
    return reduced;
}

SymDims without(const Shape& shape, const std::vector<bool>& reduced, bool keep) {
    SymDims dims;
    for (std::size_t i = 0; i < reduced.size(); ++i)
        if (keep || !reduced[i])
            dims.push_back(reduced[i] ? 1 : shape[i]);
    return dims;
}

void infer_reduce(const Site& site) {
    const Shape& input = site.shape(0);
    const bool keep = keeps_dims(site);
    if (!input.has_rank()) {
        if (site.ints(1) == Ints{} && (site.flag("noop_with_empty_axes") || !keep))
            site.set(site.flag("noop_with_empty_axes") ? input : Shape());
    } else if (const auto reduced = reduced_axes(site)) {
        site.set(without(input, *reduced, keep));
    } else if (keep) {
        site.set(site.unknowns(input.rank()));
    }
}

/// Pairs each input element (view `a`) with its result (view `b`).
Rows reduction_rows(const Call& call) {
    const Ints kept = *numbers(without(call.shape(0), *reduced_axes(call), true));
    return {call[0].shape(), strides_of(call[0].shape()), broadcast_strides(kept, kept.size())};
}

Reals accumulate(const Call& call, const Reals& values, double start, double (*step)(double, double)) {
    Reals totals(count(call.sizes()), start);
    for (Rows rows = reduction_rows(call); rows.next();) {
        for (I i = 0; i < rows.length; ++i) {
            double& total = totals[rows.b + i * rows.step_b];
            total = step(total, values[rows.position + i]);
        }
    }
    return totals;
}

Ints accumulate_integers(const Call& call, const Reducer& reducer) {
    // An infinite start saturates to the end of the type's range.
    const DType type = call.dtype(0);
    const double start = type == DType::boolean ? std::max(reducer.start, 0.0) : reducer.start;
    const Ints values = integers(call[0]);
    Ints totals(count(call.sizes()), Tensor::scalar(type, start).int_at(0));
    for (Rows rows = reduction_rows(call); rows.next();) {
        for (I i = 0; i < rows.length; ++i) {
            I& total = totals[rows.b + i * rows.step_b];
            total = reducer.integer(total, values[rows.position + i], type);
        }
    }
    return totals;
}

void reduce(const Call& call, const Reducer& reducer) {
    const I each = count(call[0].shape()) / count(call.sizes());
    if (is_float(call.dtype(0)) || reducer.integer == nullptr) {
        Reals totals = accumulate(call, reals(call[0]), reducer.start, reducer.real);
        if (reducer.finish != nullptr)
            for (double& total : totals)
                total = reducer.finish(total, static_cast<double>(each));
        return call.give(totals);
    }
    call.give(accumulate_integers(call, reducer));
    if (call.op.is("ReduceMean") && each > 0)
        call.give(compute("Div", {call.results[0], Tensor::from_ints(call.dtype(0), {}, {&each, 1})}));
}

double plus(double total, double x) {
    return total + x;
}

double plus_square(double total, double x) {
    return total + x * x;
}

double times(double total, double x) {
    return total * x;
}

I plus(I total, I x, DType /*type*/) {
    return wrapping_add(total, x);
}

I times(I total, I x, DType /*type*/) {
    return wrapping_mul(total, x);
}

void log_sum_exp(const Call& call) {
    Reals values = reals(call[0]);
    Reals peaks = accumulate(call, values, -infinity, nan_max);
    for (double& peak : peaks)
        peak = std::isfinite(peak) ? peak : 0;
    for (Rows rows = reduction_rows(call); rows.next();)
        for (I i = 0; i < rows.length; ++i)
            values[rows.position + i] = std::exp(values[rows.position + i] - peaks[rows.b + i * rows.step_b]);
    Reals totals = accumulate(call, values, 0, plus);
    for (std::size_t i = 0; i < totals.size(); ++i)
        totals[i] = std::log(totals[i]) + peaks[i];
    call.give(totals);
}

/// The product of a whole list of sizes, as exporters compute a flattened dimension.
std::optional<SymDims> product_elements(const Site& site) {
    const auto& elements = site.inputs[0]->elements;
    if (!elements || site.dtype(0) != DType::i64 || count(site.outputs[0].shape.sizes()) != 1 ||
        std::ranges::any_of(*elements, ir::is_arbitrary))
        return std::nullopt;
    const Dim all = product(*elements);
    return ir::largest_coefficient(all) <= 0x1p24 ? std::optional(SymDims{all}) : std::nullopt;
}

Definition reduction(std::string_view name, Reducer reducer,
                     std::optional<SymDims> (*elements)(const Site&) = nullptr) {
    return {name, reducing, 1, infer_reduce, [=](const Call& call) { reduce(call, reducer); }, nullptr, 0, elements};
}

void infer_arg_extreme(const Site& site) {
    if (!site.shape(0).has_rank())
        return;
    std::vector<bool> reduced(site.shape(0).rank());
    reduced[site.axis(0)] = true;
    site.set(without(site.shape(0), reduced, keeps_dims(site)));
}

/// As in NumPy, a NaN beats every number.
void arg_extreme(const Call& call) {
    const Lanes lanes(call[0].shape(), call.axis(0));
    if (lanes.length == 0)
        fail("an empty axis has no extreme element");
    const DType type = call.dtype(0);
    const Reals real = is_float(type) ? reals(call[0]) : Reals{};
    const Ints whole = is_float(type) ? Ints{} : integers(call[0]);
    const bool largest = call.op.is("ArgMax");
    const bool last = call.flag("select_last_index");
    const auto beats = [&](I a, I b) {
        if (real.empty())
            return integer_less(whole[largest ? b : a], whole[largest ? a : b], type);
        return (largest ? real[a] > real[b] : real[a] < real[b]) || (std::isnan(real[a]) && !std::isnan(real[b]));
    };
    Ints best(lanes.size());
    for (I lane = 0; lane < lanes.size(); ++lane) {
        for (I i = 1; i < lanes.length; ++i) {
            const I held = lanes.at(lane, best[lane]);
            if (last ? !beats(held, lanes.at(lane, i)) : beats(lanes.at(lane, i), held))
                best[lane] = i;
        }
    }
    call.give(best);
}

void infer_cumulative(const Site& site) {
    if (const Dim axis = site.scalar(1); axis.is_known() && site.shape(0).has_rank())
        checked_axis(axis.value(), site.shape(0).rank());
    same_shape(site);
}

template <class T, class Step> void accumulate_lanes(const Call& call, std::vector<T> values, T start, Step step) {
    const Lanes lanes(call[0].shape(), checked_axis(call[1].int_at(0), call[0].rank()));
    const bool exclusive = call.flag("exclusive");
    const bool reverse = call.flag("reverse");
    for (I lane = 0; lane < lanes.size(); ++lane) {
        T total = start;
        for (I i = 0; i < lanes.length; ++i) {
            T& value = values[lanes.at(lane, reverse ? lanes.length - 1 - i : i)];
            const T next = step(total, value);
            value = exclusive ? total : next;
            total = next;
        }
    }
    call.give(values);
}

Definition cumulative(std::string_view name, Reducer reducer) {
    const auto kernel = [=](const Call& call) {
        if (is_float(call.dtype(0)))
            return accumulate_lanes(call, reals(call[0]), reducer.start, reducer.real);
        accumulate_lanes(call, integers(call[0]), static_cast<I>(reducer.start),
                         [&](I total, I x) { return reducer.integer(total, x, DType::i64); });
    };
    return {name, many_to_many, shapes_only, infer_cumulative, kernel};
}

} // namespace

Family reduction_operators() {
    return {
        reduction("ReduceSum", {0, plus, plus}),
        reduction("ReduceProd", {1, times, times}, product_elements),
        reduction("ReduceMean", {0, plus, plus, [](double total, double n) { return total / n; }}),
        reduction("ReduceMax", {-infinity, nan_max, [](I a, I b, DType t) { return integer_less(a, b, t) ? b : a; }}),
        reduction("ReduceMin", {infinity, nan_min, [](I a, I b, DType t) { return integer_less(b, a, t) ? b : a; }}),
        reduction("ReduceL1", {0, [](double total, double x) { return total + std::abs(x); },
                               [](I total, I x, DType t) { return wrapping_add(total, wrapping_abs(x, t)); }}),
        reduction("ReduceL2", {0, plus_square, nullptr, [](double total, double) { return std::sqrt(total); }}),
        reduction("ReduceSumSquare",
                  {0, plus_square, [](I total, I x, DType) { return wrapping_add(total, wrapping_mul(x, x)); }}),
        reduction("ReduceLogSum", {0, plus, nullptr, [](double total, double) { return std::log(total); }}),
        {"ReduceLogSumExp", reducing, 1, infer_reduce, log_sum_exp},
        {"ArgMax", many_to_many, shapes_only, infer_arg_extreme, arg_extreme},
        {"ArgMin", many_to_many, shapes_only, infer_arg_extreme, arg_extreme},
        cumulative("CumSum", {0, plus, plus}),
        cumulative("CumProd", {1, times, times}),
    };
}

} // namespace reweave::ops
