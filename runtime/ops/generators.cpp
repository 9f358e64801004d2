// Operators that make tensors from a description: constants, ranges and random numbers.
#include "ops/elementwise.hpp"
#include "support/hash.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>
#include <random>

namespace reweave::ops {
namespace {

Tensor constant_value(const Site& site) {
    const ir::Attributes& given = site.attributes;
    if (given.has("value_int"))
        return Tensor::of({}, Ints{given.get_int("value_int", 0)});
    if (given.has("value_ints"))
        return Tensor::list(given.get_ints("value_ints"));
    if (given.has("value_float"))
        return Tensor::scalar(DType::f32, given.get_float("value_float", 0));
    if (const ir::Floats values = given.get_floats("value_floats"); given.has("value_floats"))
        return Tensor::of({std::ssize(values)}, values);
    const ir::Attribute* value = given.find("value");
    return value != nullptr && std::holds_alternative<Tensor>(*value) ? std::get<Tensor>(*value) : Tensor();
}

void infer_constant(const Site& site) {
    if (const Tensor value = constant_value(site))
        site.outputs[0] = Facts::tensor(value.dtype(), Shape::of(value.shape()));
}

void constant(const Call& call) {
    const Tensor value = constant_value(call);
    if (!value)
        fail<Unsupported>("unsupported kind of Constant");
    call.give(value);
}

Tensor fill_value(const Site& site) {
    const Tensor value = site.attributes.get_tensor("value");
    require(!value || value.size() == 1, "attribute 'value' must have one element");
    return value ? value : Tensor::scalar(DType::f32, 0);
}

void infer_constant_of_shape(const Site& site) {
    site.outputs[0].dtype = fill_value(site).dtype();
    require(site.shape(0).rank() <= 1, "the input of a ConstantOfShape must be a list");
    if (std::optional<SymDims> dims = site.list(0)) {
        std::ranges::transform(*dims, dims->begin(), as_size);
        site.set(std::move(*dims));
    }
}

Dim real_range_length(const Site& site) {
    Reals ends;
    for (const Facts* input : site.inputs)
        if (input->constant)
            ends.push_back(input->constant.double_at(0));
    if (ends.size() < 3)
        return site.unknown(0);
    // The difference is rounded to the operands' type before the division, which is in `double`.
    const double span = site.dtype(0) == DType::f64 ? ends[1] - ends[0] : static_cast<float>(ends[1] - ends[0]);
    const double length = std::ceil(span / ends[2]);
    require(ends[2] != 0 && length < 0x1p56, "the Range does not end");
    return static_cast<std::int64_t>(std::max(length, 0.0));
}

void infer_range(const Site& site) {
    for (std::size_t i = 0; i < 3; ++i)
        site.expect_one_element(i);
    if (!is_integer(site.outputs[0].dtype))
        return site.set(SymDims{real_range_length(site)});
    const Dim span = site.scalar(1) - site.scalar(0);
    const Dim step = site.scalar(2);
    require(step != 0, "the step of a Range cannot be 0");
    const bool told = step.is_known() && !ir::is_arbitrary(span);
    site.set(SymDims{told ? max(ceil_div(span, step), 0) : site.unknown(0)});
}

void range(const Call& call) {
    if (!call.outputs[0].shape.is_static())
        fail("the Range is too long");
    const std::int64_t length = call.sizes()[0];
    if (is_float(call.dtype(0))) {
        Reals values(length, call[2].double_at(0));
        const double start = call[0].double_at(0);
        for (std::int64_t i = 0; i < length; ++i)
            values[i] = start + static_cast<double>(i) * values[i];
        return call.give(values);
    }
    Ints values(length, call[0].int_at(0));
    const std::int64_t step = call[2].int_at(0);
    for (std::int64_t i = 1; i < length; ++i)
        values[i] = wrapping_add(values[i - 1], step);
    call.give(values);
}

std::optional<SymDims> range_elements(const Site& site) {
    SymDims elements(site.outputs[0].shape[0].value(), site.scalar(0));
    for (std::size_t i = 1; i < elements.size(); ++i)
        elements[i] = elements[i - 1] + site.scalar(2);
    return elements;
}

/// The first input's shape, and its type unless `dtype` says otherwise.
void infer_like(const Site& site) {
    same_shape(site);
    site.outputs[0].dtype = site.type_attribute("dtype", site.dtype(0));
}

void infer_eye(const Site& site) {
    infer_like(site);
    site.set(site.dims(0, 2));
}

void eye(const Call& call) {
    const Ints shape = call.sizes();
    const std::int64_t k = call.attributes.get_int("k", 0);
    Ints values(count(shape));
    for (std::int64_t at = 0; at < std::ssize(values); ++at)
        values[at] = at % shape[1] - at / shape[1] == k ? 1 : 0;
    call.give(values);
}

/// A counter run through a hash. With a `seed` attribute, every run gives the same numbers.
class Random {
  public:
    explicit Random(const Call& call) {
        const ir::Attribute* seed = call.attributes.find("seed");
        seed_ = seed != nullptr ? hash_text(ir::to_string(*seed)) ^ call.context.stream : std::random_device()();
    }

    /// In [0, 1).
    double uniform() { return static_cast<double>(mix(mix(seed_, ++drawn_), seed_) >> 11U) * 0x1p-53; }

    double normal() {
        const double radius = std::sqrt(-2 * std::log1p(-uniform()));
        return radius * std::cos(2 * std::numbers::pi * uniform());
    }

  private:
    std::uint64_t seed_ = 0, drawn_ = 0;
};

void infer_random(const Site& site) {
    site.outputs[0].dtype = site.type_attribute("dtype", DType::f32);
    site.set(Shape::of(site.attributes.get_ints("shape")));
}

void random_uniform(const Call& call) {
    Random random(call);
    const double low = call.attributes.get_float("low", 0);
    const double high = call.attributes.get_float("high", 1);
    Reals values(count(call.sizes()));
    for (double& value : values)
        value = low + (high - low) * random.uniform();
    call.give(values);
}

void random_normal(const Call& call) {
    Random random(call);
    const double mean = call.attributes.get_float("mean", 0);
    const double scale = call.attributes.get_float("scale", 1);
    Reals values(count(call.sizes()));
    for (double& value : values)
        value = mean + scale * random.normal();
    call.give(values);
}

void bernoulli(const Call& call) {
    Random random(call);
    Reals values = reals(call[0]);
    for (double& value : values)
        value = random.uniform() < value ? 1 : 0;
    call.give(values);
}

void infer_multinomial(const Site& site) {
    site.outputs[0].dtype = site.type_attribute("dtype", DType::i32);
    site.set(SymDims{site.dims(0, 2)[0], site.attributes.get_int("sample_size", 1)});
}

void multinomial(const Call& call) {
    Random random(call);
    const std::int64_t classes = call[0].shape()[1];
    require(classes > 0, "a Multinomial needs at least one class");
    const Reals chances = reals(compute("Softmax", {cast(call[0], DType::f64)}));
    const Ints shape = call.sizes();
    Ints drawn(count(shape));
    for (std::int64_t at = 0; at < std::ssize(drawn); ++at) {
        const double* row = &chances[at / shape[1] * classes];
        for (double rest = random.uniform(); drawn[at] + 1 < classes && rest >= row[drawn[at]];)
            rest -= row[drawn[at]++];
    }
    call.give(drawn);
}

void infer_dropout(const Site& site) {
    site.expect_one_element(1);
    site.expect_one_element(2);
    same_shape(site);
    site.set(site.shape(0), 1);
}

void dropout(const Call& call) {
    if (!call.has(2) || call[2].int_at(0) == 0) {
        call.give(call[0]);
        if (call.results.size() > 1)
            call.give(filled(Tensor::scalar(DType::boolean, 1), call.sizes()), 1);
        return;
    }
    const double ratio = call.has(1) ? call[1].double_at(0) : 0.5;
    if (!(ratio >= 0 && ratio < 1))
        fail("the ratio ", ratio, " is not in [0, 1)");
    Random random(call);
    Reals values = reals(call[0]);
    Reals mask(values.size());
    for (std::size_t i = 0; i < values.size(); ++i) {
        mask[i] = random.uniform() >= ratio ? 1 : 0;
        values[i] *= mask[i] / (1 - ratio);
    }
    call.give(values);
    call.give(mask, 1);
}

Definition random(std::string_view name, void (*infer)(const Site&), void (*kernel)(const Call&),
                  Traits traits = opaque) {
    return {.name = name,
            .traits = traits,
            .first_operand = shapes_only,
            .infer = infer,
            .evaluate = kernel,
            .random = true};
}

} // namespace

Family generator_operators() {
    return {
        {"Constant", opaque, 0, infer_constant, constant},
        {"ConstantOfShape", one_to_many, 0, infer_constant_of_shape,
         [](const Call& call) { call.give(filled(fill_value(call), call.sizes())); }},
        {"Range", one_to_many, 0, infer_range, range, nullptr, 0, range_elements},
        {"EyeLike", one_to_many, shapes_only, infer_eye, eye},
        random("RandomUniform", infer_random, random_uniform),
        random("RandomUniformLike", infer_like, random_uniform),
        random("RandomNormal", infer_random, random_normal),
        random("RandomNormalLike", infer_like, random_normal),
        random("Bernoulli", infer_like, bernoulli),
        random("Multinomial", infer_multinomial, multinomial),
        random("Dropout", infer_dropout, dropout, one_to_one),
    };
}

} // namespace reweave::ops
