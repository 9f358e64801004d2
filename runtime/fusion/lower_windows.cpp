// Convolutions and pooling.
#include "fusion/bytes.hpp"
#include "fusion/cost.hpp"
#include "fusion/lowering.hpp"
#include "ops/arrays.hpp"
#include "ops/evaluate.hpp"
#include "ops/geometry.hpp"

#include <algorithm>
#include <utility>

namespace reweave::fusion {
namespace {

/// An operator's geometry, with the channels last.
struct Frame {
    Dims order;
    Sizes input, output;
    Window window;
    /// After the last element.
    Sizes end_pads;

    [[nodiscard]] std::size_t axes() const { return window.kernel.size(); }
    [[nodiscard]] Int reach(std::size_t axis) const { return (window.kernel[axis] - 1) * window.dilations[axis] + 1; }
    /// The input and padding that the outputs span.
    [[nodiscard]] Size span(std::size_t axis) const {
        return (output[axis + 1] - 1) * window.strides[axis] + reach(axis);
    }
    /// Whether the window generator takes it: it unrolls the last axis.
    [[nodiscard]] bool is_narrow() const { return window.kernel.back() <= 64 && reach(axes() - 1) <= 128; }
};

/// How many taps of each output along one axis fall in [low, high).
Dims tap_counts(Int outputs, Int kernel, Int stride, Int dilation, Int low, Int high) {
    Dims counts;
    for (Int start = 0; std::ssize(counts) < outputs; start += stride) {
        const auto below = [&](Int limit) {
            return std::min(ceil_div(std::max<Int>(limit - start, 0), dilation), kernel);
        };
        counts.push_back(below(high) - below(low));
    }
    return counts;
}

/// Whether each window has a tap inside the image. For open sizes, a guard may see to that.
bool has_taps(Program& program, const Frame& frame) {
    const Window& window = frame.window;
    for (std::size_t axis = 0; axis < frame.axes(); ++axis) {
        const Size &input = frame.input[axis + 1], &output = frame.output[axis + 1], &pad = window.pads[axis];
        if (input.is_known() && output.is_known()) {
            const Dims counts = tap_counts(output.value(), window.kernel[axis], window.strides[axis],
                                           window.dilations[axis], pad.value(), pad.value() + input.value());
            if (std::ranges::count(counts, 0) > 0)
                return false;
            continue;
        }
        const Size longest = max(pad, frame.end_pads[axis]);
        if (longest.is_known() && longest.value() >= frame.reach(axis))
            return false;
        // A dilated window can step over an image that is shorter than the gap.
        if (longest != 0 && window.dilations[axis] > 1 && !program.symbols.guess_at_most(window.dilations[axis], input))
            return false;
    }
    return true;
}

std::optional<Frame> frame_of(const Lowering& in) {
    const std::size_t rank = in.shape(0).size();
    const auto geometry = ops::geometry(in.graph(), in.node, in.result_shape());
    if ((in.type() != DType::f32 && !is_byte(in.type())) || rank < 3 || !geometry)
        return std::nullopt;
    Frame frame{iota(rank)};
    std::rotate(frame.order.begin() + 1, frame.order.begin() + 2, frame.order.end());
    frame.input = permute(in.shape(0), frame.order);
    frame.output = permute(in.result_shape(), frame.order);
    frame.window = {geometry->kernel, geometry->strides, geometry->dilations, geometry->before};
    frame.end_pads = geometry->after;
    // An empty image has a result only where the padding alone fills a window.
    for (std::size_t axis = 1; axis + 1 < rank; ++axis)
        if (!frame.input[axis].is_known())
            in.program.symbols.require_at_most(min(frame.output[axis], 1), frame.input[axis]);
    return frame;
}

/// A one-dimensional window is one of height 1, so that the first axis is never the unrolled one.
TensorId slide(Program& program, Frame frame, Scalar function, std::vector<TensorId> operands) {
    const Sizes output = frame.output;
    if (Window& window = frame.window; frame.axes() == 1) {
        for (Dims* list : {&window.kernel, &window.strides, &window.dilations})
            list->insert(list->begin(), 1);
        window.pads.insert(window.pads.begin(), 0);
        frame.input.insert(frame.input.begin() + 1, 1);
        frame.output.insert(frame.output.begin() + 1, 1);
        operands[0] = program.reshape(operands[0], frame.input);
    }
    return program.reshape(program.add({.kind = Kind::window,
                                        .shape = frame.output,
                                        .operands = std::move(operands),
                                        .function = function,
                                        .window = frame.window}),
                           output);
}

/// For each output position, one over the number of taps that an average counts.
TensorId average_factors(Program& program, const Frame& frame, bool count_padding, bool may_overhang) {
    const Window& window = frame.window;
    Sizes shape(frame.output.size(), 1), parameters;
    for (std::size_t axis = 0; axis < frame.axes(); ++axis) {
        const Size low = count_padding ? 0 : window.pads[axis];
        const Size high = window.pads[axis] + frame.input[axis + 1] + (count_padding ? frame.end_pads[axis] : 0);
        const bool is_uniform = low == 0 && (ir::is_at_most(frame.span(axis), high) ||
                                             (!may_overhang && (count_padding || frame.end_pads[axis] == 0)));
        shape[axis + 1] = is_uniform ? 1 : frame.output[axis + 1];
        parameters.insert(parameters.end(), {shape[axis + 1], low, is_uniform ? frame.reach(axis) : high});
    }
    return program.table(DType::f32, shape, parameters, [window](const Dims& numbers) {
        std::vector<double> factors{1};
        for (std::size_t axis = 0; axis < window.kernel.size(); ++axis) {
            const Dims counts = tap_counts(numbers[3 * axis], window.kernel[axis], window.strides[axis],
                                           window.dilations[axis], numbers[3 * axis + 1], numbers[3 * axis + 2]);
            std::vector<double> longer;
            for (const double factor : factors)
                for (const Int count : counts)
                    longer.push_back(factor / static_cast<double>(count));
            factors = std::move(longer);
        }
        return Tensor::from_doubles(DType::f32, {std::ssize(factors)}, factors);
    });
}

bool pool(Lowering& in, Scalar function) {
    const auto frame = frame_of(in);
    if (!frame || !in.has_one_result() || !frame->is_narrow() || !has_taps(in.program, *frame))
        return false;
    if (product(frame->window.kernel) == 1 && frame->input == frame->output)
        return in.give(in.in(0));
    const TensorId image = in.reorder(in.in(0), frame->order);
    if (is_byte(in.type())) {
        const TensorId greatest = slide(in.program, *frame, function, {as_unsigned(in.program, image)});
        return in.give_from(from_unsigned(in.program, in.program.cast(greatest, DType::u8), in.type()), frame->order);
    }
    TensorId result = slide(in.program, *frame, function, {image});
    if (function == Scalar::add) {
        bool overhangs = in.attributes.get_int("ceil_mode", 0) != 0;
        for (std::size_t axis = 0; axis < frame->axes(); ++axis)
            overhangs =
                overhangs || ops::may_overhang(in.graph(), in.node, axis + 2) || frame->output[axis + 1].is_known();
        const bool counts_padding = in.attributes.get_int("count_include_pad", 0) != 0;
        result = in.program.map(Scalar::mul, {result, average_factors(in.program, *frame, counts_padding, overhangs)});
    }
    return in.give_from(result, frame->order);
}

/// `image`, whose channels are last, with the padding made real. An image of few channels that lies
/// channel by channel keeps that order within each row, where it is copied as whole vectors.
TensorId padded_image(Lowering& in, const Frame& frame, TensorId image, TensorId fill) {
    Sizes starts(frame.input.size(), 0), padded = frame.input;
    for (std::size_t axis = 0; axis < frame.axes(); ++axis) {
        starts[axis + 1] = frame.window.pads[axis];
        const Size filled = padded[axis + 1] + starts[axis + 1], span = frame.span(axis);
        padded[axis + 1] = span.is_known() && filled.is_known() ? max(span, filled) : filled + frame.end_pads[axis];
    }
    Dims order = iota(starts.size());
    if (frame.axes() > 1 && frame.input.back().value() <= 8 && in.type() == DType::f32 &&
        in.order_of(in.in(0)) != frame.order)
        std::rotate(order.begin() + 2, order.end() - 1, order.end());
    const TensorId whole =
        in.program.pad(in.program.transpose(image, order), permute(starts, order), permute(padded, order), fill);
    return in.program.transpose(whole, inverse(order));
}

/// The first input, channels last, which must have as many as the filter reads.
TensorId image_of(Lowering& in, Frame& frame, Int channels, TensorId input = no_tensor) {
    frame.input.back() = channels;
    return in.program.transpose(
        in.fit(input == no_tensor ? in.in(0) : input, permute(frame.input, inverse(frame.order))), frame.order);
}

/// `weights` is [G, taps, C, O].
TensorId convolve(Lowering& in, Frame frame, TensorId weights) {
    Program& program = in.program;
    const Dims filter = numbers_of(program[weights].shape);
    const TensorId image = image_of(in, frame, filter[0] * filter[2]);
    Window window = frame.window;
    bool inside = are_known(window.pads) && are_known(frame.end_pads);
    for (std::size_t axis = 0; inside && axis < frame.axes(); ++axis)
        inside = frame.end_pads[axis].value() >= 0 &&
                 std::max(window.pads[axis].value(), frame.end_pads[axis].value()) < window.kernel[axis];
    if (in.options.numerics >= Numerics::rounding && !in.is_read_exactly && in.constant(1) && filter[0] == 1 && inside)
        window.tile = choose_winograd(in.options.machine, window, filter[2], program.typical(frame.output));
    const TensorId input = window.tile.empty() ? padded_image(in, frame, image, in.number(0, DType::f32)) : image;
    if (window.tile.empty()) {
        window.data_begin = std::exchange(window.pads, Sizes(frame.axes(), 0));
        for (std::size_t axis = 0; axis < frame.axes(); ++axis)
            window.data_end.push_back(window.data_begin[axis] + frame.input[axis + 1]);
    }
    return program.add({.kind = Kind::conv, .shape = frame.output, .operands = {input, weights}, .window = window});
}

/// The filter without the outer taps that meet only padding, as those of a wide dilation do on a small image.
TensorId trim_filter(Lowering& in, Frame& frame) {
    Window& window = frame.window;
    Dims starts(frame.axes()), ends = window.kernel, axes;
    for (std::size_t axis = 0; axis < frame.axes(); ++axis) {
        const Int dilation = window.dilations[axis];
        const Size last = (frame.output[axis + 1] - 1) * window.strides[axis];
        axes.push_back(static_cast<Int>(axis) + 2);
        while (window.kernel[axis] > 1 && ir::is_at_most(max(last + 1, dilation), window.pads[axis])) {
            window.pads[axis] = window.pads[axis] - dilation;
            --window.kernel[axis];
            ++starts[axis];
        }
        while (window.kernel[axis] > 1 && ir::is_at_most(dilation, frame.end_pads[axis]) &&
               ir::is_at_most(window.pads[axis] + frame.input[axis + 1] + 1, frame.reach(axis))) {
            frame.end_pads[axis] = frame.end_pads[axis] - dilation;
            --window.kernel[axis];
            --ends[axis];
        }
    }
    if (std::equal(window.kernel.begin(), window.kernel.end(), in.constant(1).shape().begin() + 2))
        return in.in(1);
    const std::vector<Tensor> operands{in.constant(1), Tensor::list(starts), Tensor::list(ends), Tensor::list(axes)};
    return in.program.constant(ops::evaluate(ir::Op("Slice"), {}, operands, 1)[0]);
}

TensorId with_bias(Lowering& in, TensorId result) {
    return in.has(2) ? in.program.map(Scalar::add, {result, in.fit(in.in(2), {in.program[result].columns()})}) : result;
}

bool is_depthwise(Lowering& in, const Frame& frame) {
    const Dims filter = numbers_of(in.shape(1));
    const Int groups = in.attributes.get_int("group", 1);
    return groups > 1 && groups == filter[0] && filter[1] == 1 && frame.is_narrow() &&
           (!are_known(frame.input) || has_taps(in.program, frame));
}

bool conv(Lowering& in) {
    auto frame = frame_of(in);
    if (!frame)
        return false;
    Program& program = in.program;
    const Dims filter = numbers_of(in.shape(1));
    const TensorId trimmed = in.constant(1) ? trim_filter(in, *frame) : in.in(1);
    const Int groups = in.attributes.get_int("group", 1);
    const Int taps = product(frame->window.kernel);

    TensorId result = no_tensor;
    if (is_depthwise(in, *frame)) {
        const TensorId weights = in.reorder(program.reshape(trimmed, {groups, taps}), {1, 0});
        const TensorId image = image_of(in, *frame, groups);
        result = slide(program, *frame, Scalar::add, {image, weights});
    } else {
        const TensorId grouped = program.reshape(trimmed, {groups, filter[0] / groups, filter[1], taps});
        result = convolve(in, *frame, program.transpose(grouped, {0, 3, 2, 1}));
    }
    return in.give_from(with_bias(in, result), frame->order);
}

/// The bytes of each group of channels, filled up to whole words, and what pads them. Up to three channels in all are
/// joined by arithmetic, which is vector code along a row.
std::pair<TensorId, TensorId> in_words(Program& program, Term image, Term zero, Coding& coding) {
    const Int groups = coding.shape[0], channels = coding.shape[2];
    Sizes shape = program[image.id].shape;
    const std::size_t rank = shape.size();
    if (groups == 1 && channels < 4) {
        shape.back() = 1;
        coding.span = 1;
        std::optional<Term> word;
        for (Sizes starts = replace_axis(Sizes(rank, 0), rank - 1, {channels}); starts.back() != 0;) {
            starts.back() = starts.back() - 1;
            const Term byte = Term{&program, program.slice(image.id, starts, Dims(rank, 1), shape)}.as(DType::i32);
            word = word ? *word * 256.0 + byte : byte;
        }
        return {word->id, (zero.as(DType::i32) * double{0x010101}).id};
    }
    const auto by_group = [&](Int count) { return replace_axis(shape, rank - 1, {groups, count}); };
    const TensorId filled = program.pad(program.reshape(image.id, by_group(channels)), Sizes(rank + 1, 0),
                                        by_group(round_up(channels, 4)), zero.id);
    return {program.reshape(filled, replace_axis(shape, rank - 1, {groups * round_up(channels, 4)})), zero.id};
}

bool integer_conv(Lowering& in) {
    // So many products of bytes still have an exact sum in `f32`.
    constexpr Int most_exact_taps = 256;
    auto frame = frame_of(in);
    if (!frame || (in.has(2) && product(in.shape(2)) != 1))
        return false;
    Program& program = in.program;
    const Dims filter = numbers_of(in.shape(1));
    const Int groups = in.attributes.get_int("group", 1), taps = product(frame->window.kernel);
    const Int outputs = filter[0] / groups, channels = filter[1];
    const auto finish = [&](TensorId image, TensorId fill, TensorId weights) {
        Primitive sums{.kind = Kind::conv, .dtype = DType::i32, .shape = frame->output, .window = frame->window};
        frame->input = program[image].shape;
        sums.operands = {padded_image(in, *frame, image, fill), weights};
        sums.window.pads = Sizes(frame->axes(), 0);
        return program.add(std::move(sums));
    };
    const auto coding = in.constant(1) ? integer_coding(in, {groups, taps, channels, outputs},
                                                        {outputs * channels * taps, 1, taps, channels * taps})
                                       : nullptr;
    if (!coding) {
        const TensorId weights = program.reshape(centred(in, 1, 0), {groups, outputs, channels, taps});
        const TensorId image = image_of(in, *frame, groups * channels, centred(in, 0, 0));
        return in.give_from(finish(image, in.number(0, DType::i32), program.transpose(weights, {0, 3, 2, 1})),
                            frame->order);
    }
    const TensorId bytes = as_unsigned(program, image_of(in, *frame, groups * channels));
    const std::optional<Term> zero = unsigned_zero(in, 2, in.type());
    if (taps <= most_exact_taps && is_depthwise(in, *frame)) {
        const Tensor weights =
            ops::compute("Sub", {ops::cast(in.constant(1), DType::f32).reshaped({groups, taps}),
                                 coding->zeros.reshaped({static_cast<Int>(coding->zeros.size()), 1})});
        std::vector<TensorId> operands{bytes, in.reorder(program.constant(weights), {1, 0})};
        if (zero)
            operands.push_back(zero->id);
        return in.give_from(program.cast(slide(program, *frame, Scalar::add, operands), DType::i32), frame->order);
    }
    const auto [image, fill] =
        in_words(program, {&program, bytes}, zero.value_or(Term{&program, in.number(0, DType::u8)}), *coding);
    const Sizes weights{groups, taps, coding->blocks() * coding->span, outputs};
    const TensorId sums = finish(image, fill, program.broadcast(in.number(0, DType::f32), weights));
    program[sums].coding = coding;
    program[sums].codes = in.constant(1);
    return in.give_from(without_zero(program, sums, zero), frame->order);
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

/// Each phase as a convolution of its own, with only the taps that it has: the zeros that fill up
/// `filter` would turn an infinity into a NaN. Gives [N, S.., G, phases, O].
TensorId convolve_phases(Lowering& in, const Window& given, const Frame& plain, const Tensor& filter) {
    Program& program = in.program;
    const Int groups = filter.shape()[0], phases = product(given.strides), outputs = filter.shape()[3] / phases;
    Sizes by_tap = replace_axis(sizes_of(filter.shape()), 1, sizes_of(plain.window.kernel));
    const TensorId all = program.reshape(program.constant(filter), by_tap);
    const Sizes piece = replace_axis(plain.output, std::ssize(plain.output) - 1, {groups, 1, outputs});
    Primitive joined{.kind = Kind::concat, .shape = piece, .axis = std::ssize(piece) - 2};
    joined.shape[joined.axis] = phases;
    const Dims steps = dense_strides(given.strides);
    for (Int phase = 0; phase < phases; ++phase) {
        Frame own = plain;
        own.output.back() = groups * outputs;
        Sizes starts(by_tap.size(), 0), shape = by_tap;
        starts.back() = phase * outputs;
        shape.back() = outputs;
        for (std::size_t axis = 0; axis < plain.axes(); ++axis) {
            const Int stride = given.strides[axis];
            const Int taps = ceil_div(given.kernel[axis] - phase / steps[axis] % stride, stride);
            starts[axis + 1] = plain.window.kernel[axis] - taps;
            shape[axis + 1] = own.window.kernel[axis] = taps;
            own.window.pads[axis] = taps - 1;
        }
        const Int taps = product(own.window.kernel);
        if (taps == 0) {
            joined.operands.push_back(program.broadcast(in.number(0, DType::f32), piece));
            continue;
        }
        const TensorId weights = program.reshape(program.slice(all, starts, Dims(shape.size(), 1), shape),
                                                 {groups, taps, filter.shape()[2], outputs});
        joined.operands.push_back(program.reshape(convolve(in, own, weights), piece));
    }
    return program.add(std::move(joined));
}

/// A plain convolution that computes every phase, then an interleaving of the phases.
bool conv_transpose(Lowering& in) {
    const auto given = frame_of(in);
    if (!in.constant(1) || !given || product(given->window.strides) > 4096)
        return false;
    const Int axes = static_cast<Int>(given->axes());
    const Int groups = in.attributes.get_int("group", 1), phases = product(given->window.strides);
    Frame plain = *given;
    plain.window.strides = plain.window.dilations = Dims(axes, 1);
    Sizes whole = given->output, starts(axes + 2, 0);
    Dims interleave{0};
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
    plain.output.back() = plain.output.back() * phases;
    Sizes phased = plain.output;
    phased.back() = groups;
    phased.insert(phased.end(), given->window.strides.begin(), given->window.strides.end());
    phased.push_back(in.shape(1)[1]);
    Program& program = in.program;
    const Tensor filter = phase_filter(in.constant(1), groups, given->window, plain.window.kernel);
    const bool shuns_zeros =
        in.options.numerics == Numerics::exact && product(plain.window.kernel) * phases > product(given->window.kernel);
    if (shuns_zeros && (phases > 64 || product(given->window.dilations) > 1))
        return false;
    TensorId result =
        shuns_zeros ? convolve_phases(in, given->window, plain, filter) : convolve(in, plain, program.constant(filter));
    result = program.reshape(program.transpose(program.reshape(result, phased), interleave), whole);
    return in.give_from(program.slice(with_bias(in, result), starts, Dims(axes + 2, 1), given->output), given->order);
}

} // namespace

void add_windows(Lowerers& table) {
    table.insert({
        {"MaxPool", +[](Lowering& in) { return pool(in, Scalar::at_least); }},
        {"AveragePool", +[](Lowering& in) { return pool(in, Scalar::add); }},
        {"Conv", conv},
        {"ConvInteger", integer_conv},
        {"ConvTranspose", conv_transpose},
    });
}

} // namespace reweave::fusion
