// Softmax and the normalisations, computed in `double`.
#include "ops/elementwise.hpp"

#include <algorithm>
#include <cmath>

namespace reweave::ops {
namespace {

using I = std::int64_t;

void infer_along_axis(const Site& site) {
    if (site.shape(0).has_rank())
        checked_axis(site.attributes.get_int("axis", -1), site.shape(0).rank());
    same_shape(site);
}

double normalization_flops(const Site& site) {
    return 8 * typical_count(site.shape(0));
}

/// An operator that rewrites each lane along its axis in place.
Definition along_axis(std::string_view name, void (*rewrite)(const Call&, Reals&)) {
    const auto kernel = [=](const Call& call) {
        const Lanes lanes(call[0].shape(), call.axis(-1));
        Reals values = reals(call[0]);
        Reals one(lanes.length);
        for (I lane = 0; lane < lanes.size(); ++lane) {
            double* const first = &values[lanes.at(lane, 0)];
            for (I i = 0; i < lanes.length; ++i)
                one[i] = first[i * lanes.inner];
            rewrite(call, one);
            for (I i = 0; i < lanes.length; ++i)
                first[i * lanes.inner] = one[i];
        }
        call.give(values);
    };
    return {name, many_to_many, shapes_only, infer_along_axis, kernel, normalization_flops};
}

void log_softmax(const Call& /*call*/, Reals& lane) {
    const double peak = *std::max_element(lane.begin(), lane.end());
    double total = 0;
    for (const double x : lane)
        total += std::exp(x - peak);
    const double shift = std::log(total);
    for (double& x : lane)
        x = x - peak - shift;
}

void softmax(const Call& /*call*/, Reals& lane) {
    const double peak = *std::max_element(lane.begin(), lane.end());
    double total = 0;
    for (double& x : lane)
        total += x = std::exp(x - peak);
    for (double& x : lane)
        x /= total;
}

void hardmax(const Call& /*call*/, Reals& lane) {
    const auto peak = std::max_element(lane.begin(), lane.end());
    std::fill(lane.begin(), lane.end(), 0);
    *peak = 1;
}

void lp_normalize(const Call& call, Reals& lane) {
    const I p = call.attributes.get_int("p", 2);
    require(p == 1 || p == 2, "attribute 'p' must be 1 or 2");
    double total = 0;
    for (const double x : lane)
        total += p == 1 ? std::abs(x) : x * x;
    const double norm = p == 1 ? total : std::sqrt(total);
    for (double& x : lane)
        x = norm == 0 ? 0 : x / norm;
}

double epsilon(const Call& call) {
    return call.attributes.get_float("epsilon", 1e-5F);
}

struct Moments {
    Reals mean, variance;
};

/// Of each of `groups` equal runs of `values`; about zero unless `centred`.
Moments moments(const Reals& values, I groups, bool centred = true) {
    const I size = std::ssize(values) / std::max<I>(groups, 1);
    Moments result{Reals(groups), Reals(groups)};
    for (I group = 0; group < groups; ++group) {
        const auto run = std::span(values).subspan(group * size, size);
        double total = 0;
        for (const double x : run)
            total += x;
        const double mean = result.mean[group] = centred ? total / static_cast<double>(size) : 0;
        total = 0;
        for (const double x : run)
            total += (x - mean) * (x - mean);
        result.variance[group] = total / static_cast<double>(size);
    }
    return result;
}

/// Runs of `size` values take the moments in turn, over and over.
void standardize(Reals& values, const Moments& by, I size, double epsilon) {
    for (I run = 0; run * size < std::ssize(values); ++run) {
        const std::size_t group = run % by.mean.size();
        const double scale = 1 / std::sqrt(by.variance[group] + epsilon);
        for (double& x : std::span(values).subspan(run * size, size))
            x = (x - by.mean[group]) * scale;
    }
}

/// Gives `values * scale + bias`, with inputs 1 and 2 read under the shape `view` if there is one.
void give_scaled(const Call& call, const Reals& values, const Ints& view = {}) {
    Tensor result = Tensor::of(call[0].shape(), values);
    for (const std::size_t i : {1, 2})
        if (call.has(i))
            result = compute(i == 1 ? "Mul" : "Add",
                             {result, cast(view.empty() ? call[i] : call[i].reshaped(view), DType::f64)});
    call.give(result);
}

Ints channel_view(const Call& call) {
    Ints view(std::max<std::size_t>(call[0].rank(), 2) - 1, 1);
    view[0] = count(call[1].shape());
    return view;
}

/// Every input but the first has one element for each channel.
void infer_per_channel(const Site& site) {
    same_shape(site);
    if (!site.shape(0).has_rank())
        return;
    require(site.shape(0).rank() >= (site.op.is("BatchNormalization") ? 1 : 2), "the input has too few dimensions");
    const SymDims channels{site.shape(0).rank() > 1 ? site.shape(0)[1] : 1};
    for (std::size_t i = 1; i < site.inputs.size(); ++i)
        site.expect(i, channels);
    site.set(channels, 1);
    site.set(channels, 2);
}

void batch_normalization(const Call& call) {
    const Ints& shape = call[0].shape();
    const I channels = count(call[1].shape());
    const I size = shape.size() > 1 ? count(shape, 2) : 1;
    Moments stored{reals(call[3]), reals(call[4])};
    Moments used = stored;
    if (call.flag("training_mode")) {
        used = moments(reals(transpose(call[0].reshaped({shape[0], channels, size}), {1, 0, 2})), channels);
        const double momentum = call.attributes.get_float("momentum", 0.9F);
        for (I c = 0; c < channels; ++c) {
            stored.mean[c] = stored.mean[c] * momentum + used.mean[c] * (1 - momentum);
            stored.variance[c] = stored.variance[c] * momentum + used.variance[c] * (1 - momentum);
        }
    }
    Reals values = reals(call[0]);
    standardize(values, used, size, epsilon(call));
    give_scaled(call, values, channel_view(call));
    call.give(stored.mean, 1);
    call.give(stored.variance, 2);
}

void group_normalization(const Call& call) {
    const Ints& shape = call[0].shape();
    const I groups = call.attributes.get_int("num_groups", shape[1]);
    require(groups > 0 && shape[1] % groups == 0, "'num_groups' must divide the channels");
    Reals values = reals(call[0]);
    standardize(values, moments(values, shape[0] * groups), count(shape, 1) / groups, epsilon(call));
    give_scaled(call, values, channel_view(call));
}

void infer_layer_normalization(const Site& site) {
    same_shape(site);
    for (std::size_t i = 1; i < site.inputs.size(); ++i)
        if (site.has(i))
            check_stretches(site.shape(i), site.shape(0));
    for (Facts& statistic : site.outputs.subspan(1))
        statistic.dtype = site.type_attribute("stash_type", DType::f32);
    if (!site.shape(0).has_rank())
        return;
    SymDims dims = site.shape(0).dims();
    std::fill(dims.begin() + static_cast<std::ptrdiff_t>(site.axis(-1)), dims.end(), 1);
    site.set(dims, 1);
    site.set(dims, 2);
}

void layer_normalization(const Call& call) {
    const std::size_t axis = call.axis(-1);
    Reals values = reals(call[0]);
    Moments found = moments(values, count(call[0].shape(), 0, axis), call.op.is("LayerNormalization"));
    standardize(values, found, count(call[0].shape(), axis), epsilon(call));
    give_scaled(call, values);
    for (double& variance : found.variance)
        variance = 1 / std::sqrt(variance + epsilon(call));
    call.give(found.mean, 1);
    call.give(found.variance, 2);
}

void local_response(const Call& call) {
    const I size = call.attributes.get_int("size", 0);
    require(size > 0, "attribute 'size' must be positive");
    const double alpha = call.attributes.get_float("alpha", 1e-4F) / static_cast<double>(size);
    const double beta = call.attributes.get_float("beta", 0.75F);
    const double bias = call.attributes.get_float("bias", 1);
    const Lanes lanes(call[0].shape(), 1);
    const Reals x = reals(call[0]);
    Reals y(x.size());
    for (I lane = 0; lane < lanes.size(); ++lane) {
        const I first = lanes.at(lane, 0);
        for (I c = 0; c < lanes.length; ++c) {
            double total = 0;
            for (I i = std::max<I>(0, c - (size - 1) / 2); i <= std::min(lanes.length - 1, c + size / 2); ++i)
                total += x[first + i * lanes.inner] * x[first + i * lanes.inner];
            y[first + c * lanes.inner] = x[first + c * lanes.inner] / std::pow(bias + alpha * total, beta);
        }
    }
    call.give(y);
}

Definition normalization(std::string_view name, void (*infer)(const Site&), void (*kernel)(const Call&)) {
    return {name, many_to_many, shapes_only, infer, kernel, normalization_flops};
}

} // namespace

Family normalization_operators() {
    return {
        along_axis("Softmax", softmax),
        along_axis("LogSoftmax", log_softmax),
        along_axis("Hardmax", hardmax),
        along_axis("LpNormalization", lp_normalize),
        {"BatchNormalization", one_to_one, shapes_only, infer_per_channel, batch_normalization,
         [](const Site& site) { return 2 * typical_count(site.shape(0)); }},
        normalization("InstanceNormalization", infer_per_channel, group_normalization),
        normalization("GroupNormalization", infer_per_channel, group_normalization),
        normalization("LayerNormalization", infer_layer_normalization, layer_normalization),
        normalization("RMSNormalization", infer_layer_normalization, layer_normalization),
        normalization("LRN", infer_per_channel, local_response),
        normalization("MeanVarianceNormalization", same_shape, nullptr),
        {"NegativeLogLikelihoodLoss", many_to_many, shapes_only},
        {"SoftmaxCrossEntropyLoss", many_to_many, shapes_only},
    };
}

} // namespace reweave::ops
