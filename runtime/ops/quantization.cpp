// Linear quantisation, and the products of quantised tensors.
#include "ops/float8.hpp"
#include "ops/nibbles.hpp"
#include "ops/product.hpp"

#include <cmath>

namespace reweave::ops {
namespace {

using I = std::int64_t;

/// A scale or zero point of a QuantizeLinear or DequantizeLinear, ready to broadcast against the data.
Tensor spread(const Call& call, std::size_t i) {
    const Tensor given = is_plain(call.dtype(i)) ? call[i] : cast(call[i], DType::f32);
    if (given.size() == 1)
        return given.reshaped({});
    const std::size_t axis = call.axis(1);
    const I length = call[0].shape()[axis];
    const I block = call.attributes.get_int("block_size", 0);
    if (block <= 0) {
        call.expect(i, {length});
        Ints view(call[0].rank() - axis, 1);
        view[0] = length;
        return given.reshaped(view);
    }
    SymDims expected = call.shape(0).dims();
    expected[axis] = ceil_div(length, block);
    call.expect(i, expected);
    Ints blocks(length);
    for (I at = 0; at < length; ++at)
        blocks[at] = at / block;
    return take(given, axis, blocks);
}

/// Rounds to even, adds the zero point, and saturates.
void give_quantized(const Call& call, const Tensor& scaled, const Tensor& zero) {
    if (const DType type = call.outputs[0].dtype; is_float8(type)) {
        const Tensor single = cast(scaled, DType::f32);
        return call.give(to_float8(zero ? compute("Add", {single, zero}) : single, type, call.flag("saturate", true)));
    }
    const Tensor rounded = compute("Round", {cast(scaled, DType::f64)});
    call.give(zero ? compute("Add", {rounded, cast(zero, DType::f64)}) : rounded);
}

Tensor centred(const Tensor& data, const Tensor& zero) {
    const DType wide = is_float8(data.dtype()) ? DType::f32 : DType::i64;
    if (!zero)
        return cast(data, wide);
    check_stretches(Shape::of(zero.shape()), Shape::of(data.shape()));
    return compute("Sub", {cast(data, wide), cast(zero, wide)});
}

void infer_quantize(const Site& site) {
    same_shape(site);
    site.outputs[0].dtype = site.type_attribute("output_dtype", site.has(2) ? site.dtype(2) : DType::u8);
    require(!site.has(2) || site.dtype(2) == site.outputs[0].dtype || site.dtype(2) == DType::undefined,
            "'output_dtype' is not the type of the zero point");
}

void quantize(const Call& call) {
    const DType asked = call.type_attribute("precision", call.dtype(1));
    const DType precision = is_float(asked) ? asked : DType::f64;
    give_quantized(call, compute("Div", {cast(call[0], precision), cast(spread(call, 1), precision)}),
                   call.has(2) ? spread(call, 2) : Tensor());
}

void infer_dequantize(const Site& site) {
    same_shape(site);
    site.outputs[0].dtype = site.type_attribute("output_dtype", site.dtype(1));
}

void dequantize(const Call& call) {
    const Tensor steps = centred(call[0], call.has(2) ? spread(call, 2) : Tensor());
    call.give(compute("Mul", {cast(steps, DType::f32), cast(spread(call, 1), DType::f32)}));
}

void infer_dynamic(const Site& site) {
    same_shape(site);
    site.set({}, 1);
    site.set({}, 2);
}

void quantize_dynamically(const Call& call) {
    float low = 0;
    float high = 0;
    for (const float x : call[0].data<float>()) {
        low = std::min(low, x);
        high = std::max(high, x);
    }
    const float scale = high == low ? 1 : (high - low) / 255;
    call.give(Reals{scale}, 1);
    call.give(Reals{std::nearbyint(-low / scale)}, 2);
    give_quantized(call, compute("Div", {call[0], call.results[1]}), call.results[2]);
}

/// Input `i`, which has one element or one for each index of an axis, with `trailing` axes after that.
Tensor per_axis(const Call& call, std::size_t i, std::size_t trailing) {
    if (!call.has(i))
        return {};
    if (call[i].size() == 1 || call[i].rank() != 1)
        return call[i].size() == 1 ? call[i].reshaped({}) : call[i];
    Ints view(trailing + 1, 1);
    view[0] = call[i].shape()[0];
    return call[i].reshaped(view);
}

/// Scales exact sums by `a * b / y`, where y and its zero point are inputs 6 and 7.
void give_requantized(const Call& call, const Tensor& sums, const Tensor& a, const Tensor& b) {
    const Tensor both = compute("Mul", {cast(a, DType::f32), cast(b, DType::f32)});
    const Tensor factor = compute("Div", {both, cast(per_axis(call, 6, 1), DType::f32)});
    give_quantized(call, compute("Mul", {cast(sums, DType::f32), factor}), per_axis(call, 7, 1));
}

template <std::size_t Right> void infer_product(const Site& site) {
    if (std::optional<Shape> shape = matmul_shape(site.shape(0), site.shape(Right)))
        site.set(std::move(*shape));
}

void integer_matmul(const Call& call) {
    call.give(matmul(centred(call[0], per_axis(call, 2, 1)), centred(call[1], per_axis(call, 3, 0))));
}

void linear_matmul(const Call& call) {
    give_requantized(call, matmul(centred(call[0], per_axis(call, 2, 1)), centred(call[3], per_axis(call, 5, 0))),
                     per_axis(call, 1, 1), per_axis(call, 4, 0));
}

void integer_convolution(const Call& call) {
    call.expect_one_element(2);
    call.give(convolve(call, centred(call[0], per_axis(call, 2, 0)),
                       centred(call[1], per_axis(call, 3, call[1].rank() - 1)), {}));
}

void linear_convolution(const Call& call) {
    for (const std::size_t i : {1, 2, 6, 7})
        call.expect_one_element(i);
    const std::size_t rank = call[3].rank();
    const Tensor sums = convolve(call, centred(call[0], per_axis(call, 2, 0)),
                                 centred(call[3], per_axis(call, 5, rank - 1)), call.has(8) ? call[8] : Tensor());
    give_requantized(call, sums, per_axis(call, 1, 0), per_axis(call, 4, rank - 2));
}

Definition linear(std::string_view name, void (*infer)(const Site&), void (*kernel)(const Call&)) {
    Definition definition{name, one_to_one, shapes_only, infer, kernel};
    definition.float8 = definition.nibbles = true;
    return definition;
}

} // namespace

Family quantization_operators() {
    return {
        linear("QuantizeLinear", infer_quantize, quantize),
        linear("DequantizeLinear", infer_dequantize, dequantize),
        {"DynamicQuantizeLinear", many_to_many, shapes_only, infer_dynamic, quantize_dynamically},
        {"MatMulInteger", many_to_many, shapes_only, infer_product<1>, integer_matmul, matmul_flops<1>},
        {"QLinearMatMul", many_to_many, shapes_only, infer_product<3>, linear_matmul, matmul_flops<3>},
        {"ConvInteger", many_to_many, shapes_only,
         [](const Site& site) { infer_convolution(site, 1, site.inputs.size()); }, integer_convolution,
         convolution_flops<1>},
        {"QLinearConv", many_to_many, shapes_only, [](const Site& site) { infer_convolution(site, 3, 8); },
         linear_convolution, convolution_flops<3>},
    };
}

} // namespace reweave::ops
