// Reductions, normalisations, matrix products, convolutions and pooling.
#include "fusion/cost.hpp"
#include "fusion/lowering.hpp"
#include "ops/evaluate.hpp"

#include <algorithm>
#include <utility>

namespace reweave::fusion {
namespace {

bool give_reduction(Lowering& in, Scalar function, bool mean, const Dims& axes) {
    const DType type = in.type();
    if (type == DType::boolean || (mean && !is_float(type)))
        return false;
    const Dims order = in.order_of(in.in(0));
    const TensorId input = in.reorder(in.in(0), order);
    Primitive reduction{.kind = Kind::reduce, .dtype = type, .shape = in.program[input].shape, .operands = {input}};
    reduction.function = function;
    Int count = 1;
    for (std::size_t axis = 0; axis < order.size(); ++axis) {
        if (reduction.shape[axis] > 1 && std::find(axes.begin(), axes.end(), order[axis]) != axes.end()) {
            reduction.axes.push_back(static_cast<Int>(axis));
            count *= std::exchange(reduction.shape[axis], 1);
        }
    }
    if (count == 1)
        return in.give(in.in(0));
    TensorId result = in.program.add(std::move(reduction));
    if (mean)
        result = in.program.map(Scalar::div, {result, in.number(static_cast<double>(count), type)});
    return in.give_from(result, order);
}

bool reduce(Lowering& in, Scalar function, bool mean = false) {
    if (in.has(1) && !in.constant(1))
        return false;
    const std::size_t rank = in.shape(0).size();
    Dims axes = in.has(1) ? in.constant(1).to_ints() : Dims();
    if (axes.empty() && in.attributes.get_int("noop_with_empty_axes", 0) == 0)
        axes = iota(rank);
    for (Int& axis : axes)
        axis += axis < 0 ? static_cast<Int>(rank) : 0;
    return give_reduction(in, function, mean, axes);
}

bool global_pool(Lowering& in, Scalar function) {
    Dims axes = iota(in.shape(0).size());
    std::erase_if(axes, [](Int axis) { return axis < 2; });
    return give_reduction(in, function, function == Scalar::add, axes);
}

TensorId along(Program& program, Scalar function, TensorId input, Int axis) {
    Dims shape = program[input].shape;
    if (std::exchange(shape[axis], 1) == 1)
        return input;
    return program.add({.kind = Kind::reduce,
                        .dtype = program[input].dtype,
                        .shape = shape,
                        .operands = {input},
                        .function = function,
                        .axes = {axis}});
}

/// The first or last position that holds the extreme, or a NaN.
bool arg_extreme(Lowering& in, Scalar function) {
    const Dims shape = in.shape(0);
    if (shape.empty() || in.type() == DType::boolean)
        return false;
    Program& program = in.program;
    const Int axis = in.axis(0);
    const bool last = in.attributes.get_int("select_last_index", 0) != 0;
    const TensorId x = in.in(0), position = in.positions(shape, axis);
    const TensorId other = in.number(last ? 0 : static_cast<double>(shape[axis]), DType::i64);
    const TensorId extreme = program.map(Scalar::equal, {x, along(program, function, x, axis)});
    const TensorId unless_nan = program.map(Scalar::select, {program.map(Scalar::equal, {x, x}), other, position});
    const TensorId candidates = program.map(Scalar::select, {extreme, position, unless_nan});
    return in.give(along(program, last ? Scalar::max : Scalar::min, candidates, axis));
}

/// Each sum by itself, which is quadratic: only for the small integer tensors that count positions.
bool cumulative_sum(Lowering& in) {
    Dims shape = in.shape(0);
    if (!in.constant(1) || in.constant(1).size() != 1 || shape.empty() || !is_integer(in.type()))
        return false;
    const auto rank = static_cast<Int>(shape.size());
    const Int axis = in.constant(1).int_at(0) + (in.constant(1).int_at(0) < 0 ? rank : 0);
    if (axis < 0 || axis >= rank || product(shape) > (Int{1} << 22) / shape[axis])
        return false;
    Program& program = in.program;
    shape.insert(shape.begin() + axis, 1);
    const TensorId terms = program.reshape(in.in(0), shape);
    shape[axis] = shape[axis + 1];
    std::vector<TensorId> order{in.positions(shape, axis + 1), in.positions(shape, axis)};
    if (in.attributes.get_int("reverse", 0) != 0)
        std::swap(order[0], order[1]);
    const TensorId counts =
        program.map(in.attributes.get_int("exclusive", 0) != 0 ? Scalar::less : Scalar::less_equal, order);
    return in.give(
        along(program, Scalar::add, program.map(Scalar::select, {counts, terms, in.number(0, in.type())}), axis + 1));
}

TensorId normalize(Lowering& in, TensorId input, Norm norm) {
    return in.program.add({.kind = Kind::normalize,
                           .shape = in.program[input].shape,
                           .operands = {input},
                           .norm = norm,
                           .epsilon = in.attributes.get_float("epsilon", 1e-5F)});
}

bool softmax(Lowering& in, Norm norm) {
    if (in.type() != DType::f32 || in.shape(0).empty())
        return false;
    Dims order = in.order_of(in.in(0));
    std::erase(order, in.axis(-1));
    order.push_back(in.axis(-1));
    return in.give_from(normalize(in, in.reorder(in.in(0), order), norm), order);
}

bool layer_normalization(Lowering& in, Norm norm) {
    const Dims shape = in.shape(0);
    if (in.type() != DType::f32 || in.type(1) != DType::f32 || shape.empty() || !in.has_one_result())
        return false;
    Dims rows(shape.begin(), shape.begin() + in.axis(-1));
    rows.push_back(product(shape) / product(rows));
    const TensorId standard = in.program.reshape(normalize(in, in.program.reshape(in.in(0), rows), norm), shape);
    const TensorId scaled = in.program.map(Scalar::mul, {standard, in.in(1)});
    const TensorId result = in.has(2) ? in.program.map(Scalar::add, {scaled, in.in(2)}) : scaled;
    return in.program[result].shape == shape && in.give(result);
}

bool matmul(Lowering& in) {
    if (in.type() != DType::f32)
        return false;
    const TensorId a = in.shape(0).size() == 1 ? in.program.with_rank(in.in(0), 2) : in.in(0);
    const TensorId b = in.shape(1).size() == 1 ? in.program.reshape(in.in(1), {in.shape(1)[0], 1}) : in.in(1);
    return in.give(multiply(in.program, a, b));
}

bool gemm(Lowering& in) {
    if (in.type() != DType::f32)
        return false;
    const auto operand = [&](std::size_t input, std::string_view flag) {
        return in.attributes.get_int(flag, 0) != 0 ? in.program.transpose(in.in(input), {1, 0}) : in.in(input);
    };
    const auto scaled = [&](TensorId tensor, std::string_view name) {
        const float factor = in.attributes.get_float(name, 1);
        return factor == 1 ? tensor : in.program.map(Scalar::mul, {tensor, in.number(factor, DType::f32)});
    };
    const TensorId result = scaled(multiply(in.program, operand(0, "transA"), operand(1, "transB")), "alpha");
    if (!in.has(2) || in.attributes.get_float("beta", 1) == 0)
        return in.give(result);
    return in.give(in.program.map(Scalar::add, {result, scaled(in.in(2), "beta")}));
}

/// The geometry of a convolution or a pool, with the channels last.
struct Geometry {
    Dims order, input, output;
    Window window;
    /// After the last element.
    Dims end_pads;

    [[nodiscard]] std::size_t axes() const { return window.kernel.size(); }
    [[nodiscard]] Int reach(std::size_t axis) const { return (window.kernel[axis] - 1) * window.dilations[axis] + 1; }
    /// The input and padding that the outputs span.
    [[nodiscard]] Int span(std::size_t axis) const {
        return (output[axis + 1] - 1) * window.strides[axis] + reach(axis);
    }
    /// How many taps of output `position` fall in [low, high).
    [[nodiscard]] Int taps(std::size_t axis, Int position, Int low, Int high) const {
        Int count = 0;
        for (Int tap = 0; tap < window.kernel[axis]; ++tap) {
            const Int at = position * window.strides[axis] - window.pads[axis] + tap * window.dilations[axis];
            count += at >= low && at < high ? 1 : 0;
        }
        return count;
    }
    /// Whether the window generator takes it: it unrolls the last axis, and needs a tap in every window.
    [[nodiscard]] bool fits_window() const {
        for (std::size_t axis = 0; axis < axes(); ++axis)
            for (Int position = 0; position < output[axis + 1]; ++position)
                if (taps(axis, position, 0, input[axis + 1]) == 0)
                    return false;
        return window.kernel.back() <= 64 && reach(axes() - 1) <= 128;
    }
};

std::optional<Geometry> geometry_of(const Lowering& in, const Dims& kernel) {
    const std::size_t axes = kernel.size();
    if (in.type() != DType::f32 || axes == 0 || in.shape(0).size() != axes + 2)
        return std::nullopt;
    Geometry shape{iota(axes + 2)};
    std::rotate(shape.order.begin() + 1, shape.order.begin() + 2, shape.order.end());
    shape.input = permute(in.shape(0), shape.order);
    shape.output = permute(in.result_shape(), shape.order);
    shape.window = {kernel, in.attributes.get_ints("strides", Dims(axes, 1)),
                    in.attributes.get_ints("dilations", Dims(axes, 1))};
    const std::string mode = in.attributes.get_string("auto_pad", "");
    const Dims pads =
        mode.empty() || mode == "NOTSET" ? in.attributes.get_ints("pads", Dims(2 * axes, 0)) : Dims(2 * axes, 0);
    for (std::size_t axis = 0; axis < axes; ++axis) {
        Int before = pads[axis], after = pads[axis + axes];
        if (mode.starts_with("SAME")) {
            const Int total = shape.span(axis) - shape.input[axis + 1];
            if (total < -1)
                return std::nullopt;
            before = std::max<Int>(total + (mode == "SAME_LOWER" ? 1 : 0), 0) / 2;
            after = std::max<Int>(total, 0) - before;
        }
        if (before < 0 || after < 0)
            return std::nullopt;
        shape.window.pads.push_back(before);
        shape.end_pads.push_back(after);
    }
    return shape;
}

/// A one-dimensional window is one of height 1, so that the first axis is never the unrolled one.
TensorId slide(Program& program, Geometry shape, Scalar function, std::vector<TensorId> operands) {
    const Dims output = shape.output;
    if (Window& window = shape.window; shape.axes() == 1) {
        for (Dims* list : {&window.kernel, &window.strides, &window.dilations})
            list->insert(list->begin(), 1);
        window.pads.insert(window.pads.begin(), 0);
        shape.input.insert(shape.input.begin() + 1, 1);
        shape.output.insert(shape.output.begin() + 1, 1);
        operands[0] = program.reshape(operands[0], shape.input);
    }
    return program.reshape(program.add({.kind = Kind::window,
                                        .shape = shape.output,
                                        .operands = std::move(operands),
                                        .function = function,
                                        .window = shape.window}),
                           output);
}

/// For each output position, one over the number of taps that an average counts.
Tensor average_factors(const Geometry& shape, bool count_padding) {
    Dims dims = shape.output;
    dims.front() = dims.back() = 1;
    std::vector<double> factors{1};
    for (std::size_t axis = 0; axis < shape.axes(); ++axis) {
        const Int low = count_padding ? -shape.window.pads[axis] : 0;
        const Int high = shape.input[axis + 1] + (count_padding ? shape.end_pads[axis] : 0);
        std::vector<double> longer;
        for (const double factor : factors)
            for (Int position = 0; position < dims[axis + 1]; ++position)
                longer.push_back(factor / static_cast<double>(shape.taps(axis, position, low, high)));
        factors = std::move(longer);
    }
    if (std::count(factors.begin(), factors.end(), factors[0]) == static_cast<Int>(factors.size()))
        return Tensor::scalar(DType::f32, factors[0]);
    return Tensor::from_doubles(DType::f32, dims, factors);
}

bool pool(Lowering& in, Scalar function) {
    const auto shape = geometry_of(in, in.attributes.get_ints("kernel_shape"));
    if (!shape || !in.has_one_result() || !shape->fits_window())
        return false;
    if (product(shape->window.kernel) == 1 && shape->input == shape->output)
        return in.give(in.in(0));
    TensorId result = slide(in.program, *shape, function, {in.reorder(in.in(0), shape->order)});
    if (function == Scalar::add) {
        const Tensor factors = average_factors(*shape, in.attributes.get_int("count_include_pad", 0) != 0);
        result = in.program.map(Scalar::mul, {result, in.program.constant(factors)});
    }
    return in.give_from(result, shape->order);
}

/// The first input with the padding made real. An image of few channels that lies channel by
/// channel keeps that order within each row, where it is copied as whole vectors.
TensorId padded_input(Lowering& in, const Geometry& shape) {
    Dims starts(shape.input.size(), 0), padded = shape.input;
    for (std::size_t axis = 0; axis < shape.axes(); ++axis) {
        starts[axis + 1] = shape.window.pads[axis];
        padded[axis + 1] = std::max(shape.span(axis), padded[axis + 1] + starts[axis + 1]);
    }
    Dims order = iota(starts.size());
    if (shape.axes() > 1 && shape.input.back() <= 8 && in.order_of(in.in(0)) != shape.order)
        std::rotate(order.begin() + 2, order.end() - 1, order.end());
    const TensorId input = in.program.transpose(in.program.transpose(in.in(0), shape.order), order);
    const TensorId whole =
        in.program.pad(input, permute(starts, order), permute(padded, order), in.number(0, DType::f32));
    return in.program.transpose(whole, inverse(order));
}

/// `weights` is [G, taps, C, O].
TensorId convolve(Lowering& in, const Geometry& shape, TensorId weights) {
    Window window = shape.window;
    bool inside = true;
    for (std::size_t axis = 0; axis < shape.axes(); ++axis)
        inside = inside && shape.end_pads[axis] >= 0 &&
                 std::max(window.pads[axis], shape.end_pads[axis]) < window.kernel[axis];
    if (in.options.numerics >= Numerics::rounding && in.constant(1) && in.program[weights].shape[0] == 1 && inside)
        window.tile = choose_winograd(in.options.machine, window, shape.input.back(), shape.output);
    const TensorId input = window.tile.empty() ? padded_input(in, shape) : in.program.transpose(in.in(0), shape.order);
    if (window.tile.empty()) {
        window.data_begin = std::exchange(window.pads, Dims(shape.axes(), 0));
        for (std::size_t axis = 0; axis < shape.axes(); ++axis)
            window.data_end.push_back(window.data_begin[axis] + shape.input[axis + 1]);
    }
    return in.program.add({.kind = Kind::conv, .shape = shape.output, .operands = {input, weights}, .window = window});
}

/// The filter without the outer taps that meet only padding, as those of a wide dilation do on a small image.
TensorId trim_filter(Lowering& in, Geometry& shape) {
    Window& window = shape.window;
    Dims starts(shape.axes()), ends = window.kernel, axes;
    for (std::size_t axis = 0; axis < shape.axes(); ++axis) {
        const Int dilation = window.dilations[axis], last = (shape.output[axis + 1] - 1) * window.strides[axis];
        axes.push_back(static_cast<Int>(axis) + 2);
        while (window.kernel[axis] > 1 && window.pads[axis] > last && window.pads[axis] >= dilation) {
            window.pads[axis] -= dilation;
            --window.kernel[axis];
            ++starts[axis];
        }
        while (window.kernel[axis] > 1 && shape.reach(axis) > window.pads[axis] + shape.input[axis + 1] &&
               shape.end_pads[axis] >= dilation) {
            shape.end_pads[axis] -= dilation;
            --window.kernel[axis];
            --ends[axis];
        }
    }
    if (std::equal(window.kernel.begin(), window.kernel.end(), in.program[in.in(1)].shape.begin() + 2))
        return in.in(1);
    const std::vector<Tensor> operands{in.constant(1), Tensor::list(starts), Tensor::list(ends), Tensor::list(axes)};
    return in.program.constant(ops::evaluate(ir::Op("Slice"), {}, operands, 1)[0]);
}

bool conv(Lowering& in) {
    const Dims filter = in.shape(1);
    auto shape = geometry_of(in, Dims(filter.begin() + 2, filter.end()));
    if (!shape)
        return false;
    Program& program = in.program;
    const TensorId trimmed = in.constant(1) ? trim_filter(in, *shape) : in.in(1);
    const Int groups = in.attributes.get_int("group", 1);
    const Int taps = product(shape->window.kernel);
    TensorId result = no_tensor;
    if (groups > 1 && groups == filter[0] && filter[1] == 1 && shape->fits_window()) {
        const TensorId weights = in.reorder(program.reshape(trimmed, {groups, taps}), {1, 0});
        result = slide(program, *shape, Scalar::add, {in.reorder(in.in(0), shape->order), weights});
    } else {
        const TensorId grouped = program.reshape(trimmed, {groups, filter[0] / groups, filter[1], taps});
        result = convolve(in, *shape, program.transpose(grouped, {0, 3, 2, 1}));
    }
    return in.give_from(in.has(2) ? program.map(Scalar::add, {result, in.in(2)}) : result, shape->order);
}

/// The filter of a transposed convolution as that of a plain one with an output channel for each
/// phase within a stride: [G, taps, C, phases * O]. `plain` is the latter's kernel.
Tensor phase_filter(const Tensor& filter, Int groups, const Window& window, const Dims& plain) {
    const Int channels = filter.shape()[0] / groups, outputs = filter.shape()[1];
    const Int taps = product(window.kernel), plain_taps = product(plain), phases = product(window.strides);
    Tensor result = Tensor::zeros(DType::f32, {groups, plain_taps, channels, phases * outputs});
    const float* from = filter.data<float>().data();
    float* to = result.mutable_data<float>().data();
    const Dims steps = dense_strides(window.kernel);
    for (Int tap = 0; tap < taps; ++tap) {
        Int plain_tap = 0, phase = 0;
        for (std::size_t axis = 0; axis < plain.size(); ++axis) {
            const Int offset = tap / steps[axis] % window.kernel[axis] * window.dilations[axis];
            plain_tap = plain_tap * plain[axis] + plain[axis] - 1 - offset / window.strides[axis];
            phase = phase * window.strides[axis] + offset % window.strides[axis];
        }
        for (Int channel = 0; channel < groups * channels; ++channel) {
            const Int row = (channel / channels * plain_taps + plain_tap) * channels + channel % channels;
            for (Int output = 0; output < outputs; ++output)
                to[(row * phases + phase) * outputs + output] = from[(channel * outputs + output) * taps + tap];
        }
    }
    return result;
}

/// A plain convolution that computes every phase, then an interleaving of the phases.
bool conv_transpose(Lowering& in) {
    const Dims filter = in.shape(1);
    if (!in.constant(1) || in.attributes.has("output_shape") ||
        in.attributes.get_string("auto_pad", "NOTSET") != "NOTSET")
        return false;
    const auto given = geometry_of(in, Dims(filter.begin() + 2, filter.end()));
    if (!given || product(given->window.strides) > 4096)
        return false;
    const Int axes = static_cast<Int>(given->axes());
    const Int groups = in.attributes.get_int("group", 1);
    Geometry plain = *given;
    plain.window.strides = plain.window.dilations = Dims(axes, 1);
    Dims whole = given->output, starts(axes + 2, 0), interleave{0};
    for (Int axis = 0; axis < axes; ++axis) {
        const Int stride = given->window.strides[axis];
        starts[axis + 1] = given->window.pads[axis];
        plain.window.kernel[axis] = ceil_div(given->reach(axis), stride);
        plain.window.pads[axis] = plain.window.kernel[axis] - 1;
        plain.output[axis + 1] = ceil_div(given->output[axis + 1] + starts[axis + 1], stride);
        plain.end_pads[axis] = plain.output[axis + 1] - plain.input[axis + 1];
        whole[axis + 1] = plain.output[axis + 1] * stride;
        interleave.insert(interleave.end(), {1 + axis, axes + 2 + axis});
    }
    interleave.insert(interleave.end(), {axes + 1, 2 * axes + 2});
    plain.output.back() *= product(given->window.strides);
    Dims phased = plain.output;
    phased.back() = groups;
    phased.insert(phased.end(), given->window.strides.begin(), given->window.strides.end());
    phased.push_back(filter[1]);
    Program& program = in.program;
    const TensorId weights = program.constant(phase_filter(in.constant(1), groups, given->window, plain.window.kernel));
    TensorId result = program.reshape(convolve(in, plain, weights), phased);
    result = program.reshape(program.transpose(result, interleave), whole);
    if (in.has(2))
        result = program.map(Scalar::add, {result, in.in(2)});
    return in.give_from(program.slice(result, starts, Dims(axes + 2, 1), given->output), given->order);
}

} // namespace

TensorId multiply(Program& program, TensorId a, TensorId b) {
    const std::size_t rank = std::max(program[a].shape.size(), program[b].shape.size());
    a = program.with_rank(a, rank);
    b = program.with_rank(b, rank);
    Dims left = program[a].shape, right = program[b].shape;
    for (std::size_t axis = 0; axis + 2 < rank; ++axis)
        left[axis] = right[axis] = std::max(left[axis], right[axis]);
    Dims shape = left;
    shape.back() = right.back();
    const std::vector<TensorId> operands{program.broadcast(a, left), program.broadcast(b, right)};
    return program.add({.kind = Kind::matmul, .shape = shape, .operands = operands});
}

void add_many_to_many(Lowerers& table) {
    table.insert({
        {"ReduceSum", [](Lowering& in) { return reduce(in, Scalar::add); }},
        {"ReduceMean", [](Lowering& in) { return reduce(in, Scalar::add, true); }},
        {"ReduceProd", [](Lowering& in) { return reduce(in, Scalar::mul); }},
        {"ReduceMax", [](Lowering& in) { return reduce(in, Scalar::max); }},
        {"ReduceMin", [](Lowering& in) { return reduce(in, Scalar::min); }},
        {"GlobalAveragePool", [](Lowering& in) { return global_pool(in, Scalar::add); }},
        {"GlobalMaxPool", [](Lowering& in) { return global_pool(in, Scalar::max); }},
        {"Softmax", [](Lowering& in) { return softmax(in, Norm::softmax); }},
        {"LogSoftmax", [](Lowering& in) { return softmax(in, Norm::log_softmax); }},
        {"LayerNormalization", [](Lowering& in) { return layer_normalization(in, Norm::standardize); }},
        {"RMSNormalization", [](Lowering& in) { return layer_normalization(in, Norm::root_mean_square); }},
        {"MaxPool", [](Lowering& in) { return pool(in, Scalar::at_least); }},
        {"AveragePool", [](Lowering& in) { return pool(in, Scalar::add); }},
        {"ArgMax", [](Lowering& in) { return arg_extreme(in, Scalar::max); }},
        {"ArgMin", [](Lowering& in) { return arg_extreme(in, Scalar::min); }},
        {"CumSum", cumulative_sum},
        {"MatMul", matmul},
        {"Gemm", gemm},
        {"Conv", conv},
        {"ConvTranspose", conv_transpose},
    });
}

} // namespace reweave::fusion
