// Valid inputs and attributes for the operators that compute.
#include "compiler/verify/draft.hpp"
#include "ops/traits.hpp"
#include "schema/words.hpp"

#include <algorithm>

namespace reweave::verify {
namespace {

/// The shape of an elementwise result, as far as the two agree.
Dims broadcast(Dims a, Dims b) {
    if (a.size() < b.size())
        std::swap(a, b);
    for (std::size_t i = 1; i <= b.size(); ++i)
        if (a[a.size() - i] == 1)
            a[a.size() - i] = b[b.size() - i];
    return a;
}

void elementwise(Draft& d) {
    const std::vector<std::size_t> order = d.rigid_first();
    Dims shape = d.start_shape();
    for (const std::size_t index : order) {
        const bool first = index == order[0];
        Want wanted{.shape = shape, .positive = d.want.positive, .broadcasts = !first};
        if (order.size() > 1 && d.choices.one_in(first ? 8 : 2))
            wanted.shape = broadcast_source(shape, d.choices);
        else if (!first && shape.size() < 5 && d.choices.one_in(12))
            wanted.shape->insert(wanted.shape->begin(), d.builder.size());
        const Dims wish = *wanted.shape;
        if (index == 1 && d.op.is("BitShift")) {
            Random random(d.choices.below(1U << 16U));
            wanted.data = random_tensor(DType::u8, wish, Style::positive, {}, random);
            wanted.may_be_fed = true;
        }
        const Dims made = d.input(index, std::move(wanted));
        shape = first && made != wish ? made : broadcast(shape, made);
    }
}

void cast(Draft& d) {
    d.input(0, d.start_shape());
    const DType wish = d.want.dtype != DType::undefined || d.choices.one_in(2) ? d.want.dtype : DType::string;
    DType to = d.builder.type(~schema::TypeSet{0}, wish);
    if (!is_plain(wish) && d.choices.one_in(5))
        to = *parse_dtype(d.choices.pick({"f8e4m3fn", "f8e5m2", "f8e4m3fnuz", "f8e5m2fnuz"}));
    d.offer("to", static_cast<std::int64_t>(to));
}

void clip(Draft& d) {
    d.input(0, d.start_shape());
    d.input(1, Dims());
    d.input(2, Want{.shape = Dims(), .positive = d.choices.one_in(2)});
}

void dropout(Draft& d) {
    d.input(0, d.start_shape());
    d.input(1, Want{.data = Tensor::scalar(DType::f32, d.choices.pick({0.5, 0.0})), .may_be_fed = true});
    d.indices(2, {}, {d.choices.one_in(3) ? 1 : 0});
    d.outputs = std::max<std::size_t>(d.outputs, d.choices.pick({1, 1, 2}));
}

void quantize(Draft& d) {
    const Dims shape = d.input(0, d.start_shape());
    Dims scale;
    if (!shape.empty() && d.choices.one_in(3))
        scale = {shape[d.axis(shape.size(), 1)]};
    Want zero{d.input(1, Want{.shape = scale, .positive = true})};
    if (d.op.is("QuantizeLinear") && is_integer(d.want.dtype))
        zero.dtype = d.want.dtype;
    d.input(2, zero);
}

void along_axis(Draft& d) {
    d.axis(d.input(0, d.start_shape(1)).size(), -1);
}

void reduce(Draft& d) {
    Dims wish = d.start_shape(1);
    for (std::int64_t& dim : wish)
        dim = dim == 1 && !d.choices.one_in(3) ? d.builder.size() : dim;
    const std::size_t rank = d.input(0, wish).size();
    d.list(1, rank == 0 || d.choices.one_in(12) ? Ints() : some_axes(rank, d.choices));
}

void cumulative(Draft& d) {
    const std::int64_t axis = some_axes(d.input(0, d.start_shape(1)).size(), d.choices)[0];
    d.input(1, Want{.data = Tensor::of({}, Ints{axis})});
}

void top_k(Draft& d) {
    const Dims shape = d.input(0, d.start_shape(1));
    d.list(1, {d.choices.between(1, shape[d.axis(shape.size(), -1)])});
}

/// Of the two operands and the result of a `QLinear` operator.
void steps_and_zeros(Draft& d) {
    for (const std::size_t step : {1, 4, 6}) {
        d.input(step, Want{.shape = Dims(), .positive = true});
        d.input(step + 1, Dims());
    }
}

void matmul(Draft& d) {
    const Dims result = d.choices.one_in(10) ? d.builder.shape(1, 1) : d.start_shape(2);
    const std::int64_t inner = d.builder.size();
    const std::size_t first = d.rigid_first()[0] == 1 ? 1 : 0;
    Dims wish = result;
    wish[first == 0 || wish.size() == 1 ? wish.size() - 1 : wish.size() - 2] = inner;
    const Dims made = d.input(first, wish);
    require(!made.empty());
    const std::int64_t shared = first == 0 || made.size() == 1 ? made.back() : made[made.size() - 2];

    Dims other(made.begin(), made.end() - std::min<std::int64_t>(2, std::ssize(made)));
    const std::uint32_t kind = d.choices.below(12);
    if (kind < 5 || kind == 11)
        other.clear();
    else if (kind == 9)
        other = broadcast_source(other, d.choices);
    else if (kind == 10)
        other.insert(other.begin(), d.builder.size());
    other.push_back(shared);
    if (kind != 11)
        other.insert(other.end() - first,
                     result[first == 0 || result.size() == 1 ? result.size() - 1 : result.size() - 2]);
    d.input(1 - first, other);
    d.input(2, Dims());
    d.input(3, Dims());
}

void gemm(Draft& d) {
    const Dims result = d.start_shape(2, 2);
    const bool flip_a = d.offer_int("transA", d.choices.below(2), 0) != 0;
    const bool flip_b = d.offer_int("transB", d.choices.below(2), 0) != 0;
    const auto operand = [&](std::size_t index, bool flip, std::int64_t rows, std::int64_t columns) {
        const Dims made = d.input(index, flip ? Dims{columns, rows} : Dims{rows, columns});
        require(made.size() == 2);
        return flip ? Dims{made[1], made[0]} : made;
    };
    const Dims a = operand(0, flip_a, result[0], d.builder.size());
    const Dims b = operand(1, flip_b, a[1], result[1]);
    d.input(2, Want{.shape = d.choices.one_in(2) ? broadcast_source({a[0], b[1]}, d.choices) : Dims{b[1]},
                    .broadcasts = true});
}

void einsum(Draft& d) {
    const std::string proposal =
        d.input_count() == 1 ? d.choices.pick<const char*>({"ij->ji", "ij->i", "ijk->kij", "ii->i"})
                             : d.choices.pick<const char*>({"ij,jk->ik", "bij,bjk->bik", "ij,kj->ik", "ij,ij->ij"});
    const std::string equation = std::get<std::string>(*d.offer("equation", proposal));
    std::map<char, std::int64_t> sizes;
    std::vector<Dims> shapes(1);
    for (const char letter : equation.substr(0, equation.find('-'))) {
        if (letter == ',')
            shapes.emplace_back();
        else if (letter != ' ' && letter != '.')
            shapes.back().push_back(sizes.try_emplace(letter, d.builder.size()).first->second);
    }
    for (std::size_t i = 0; i < shapes.size(); ++i)
        d.input(i, shapes[i]);
}

Ints repeated_choice(Draft& d, std::size_t count, std::initializer_list<std::int64_t> options) {
    Ints values(count);
    for (std::int64_t& value : values)
        value = d.choices.pick(options);
    return values;
}

/// A batch of images, of the rank that the stated attributes imply.
Dims image_shape(Draft& d) {
    Dims shape = d.start_shape(3, d.choices.one_in(8) ? 5 : 4);
    for (const std::string_view name : {"kernel_shape", "strides", "dilations", "pads"})
        if (const std::optional<ir::Attribute> stated = d.stated(name))
            shape.resize(2 + std::get<Ints>(*stated).size() / (name == "pads" ? 2 : 1), 3);
    if (!d.want.shape) {
        shape[0] = std::min<std::int64_t>(shape[0], 2);
        for (std::size_t i = 2; i < shape.size() && shape.size() < 5; ++i)
            shape[i] += d.choices.below(2);
    }
    return shape;
}

/// Offers the attributes of a sliding window. Pads stay below the kernel, as pooling requires.
void window(Draft& d, const Ints& kernel) {
    const std::size_t rank = kernel.size();
    const bool keeps_size = d.choices.one_in(3);
    if (!keeps_size) {
        d.offer("strides", repeated_choice(d, rank, {1, 1, 2}));
        d.offer("dilations", repeated_choice(d, rank, {1, 1, 1, 2}));
    }
    const auto mode =
        d.offer("auto_pad", d.choices.one_in(5) ? d.choices.pick<const char*>({"VALID", "SAME_UPPER", "SAME_LOWER"})
                                                : std::string("NOTSET"));
    Ints pads(2 * rank);
    for (std::size_t i = 0; i < pads.size(); ++i)
        pads[i] = keeps_size ? (kernel[i % rank] - (i < rank ? 1 : 0)) / 2
                             : d.choices.between(0, std::min<std::int64_t>(kernel[i % rank] - 1, 2));
    if (!mode || std::get<std::string>(*mode) == "NOTSET")
        d.offer("pads", pads);
}

Ints kernel_for(Draft& d, const Dims& image) {
    require(image.size() > 2);
    const bool pointwise = d.choices.one_in(4);
    Ints kernel;
    for (const std::int64_t size : std::span(image).subspan(2))
        kernel.push_back(pointwise ? 1 : d.choices.between(1, std::min<std::int64_t>(size, 3)));
    const std::optional<ir::Attribute> stated = d.stated("kernel_shape");
    return stated ? std::get<Ints>(*stated) : kernel;
}

void convolution(Draft& d) {
    const bool is_quantized = d.op.is("QLinearConv");
    const Dims image = d.input(0, image_shape(d));
    Dims filter = kernel_for(d, image);
    const std::int64_t channels = image[1];
    const std::int64_t group =
        d.offer_int("group", d.choices.pick<std::int64_t>({1, channels, channels % 2 == 0 ? 2 : 1}), 1);
    require(group > 0 && channels % group == 0);
    std::int64_t filters = d.want.shape && d.want.shape->size() > 1 ? (*d.want.shape)[1] : d.builder.size();
    filters = filters % group == 0 ? filters : group * d.choices.between(1, 2);
    const bool transposed = d.op.is("ConvTranspose");
    const Dims leading = transposed ? Dims{channels, filters / group} : Dims{filters, channels / group};
    filter.insert(filter.begin(), leading.begin(), leading.end());
    filter = d.input(is_quantized ? 3 : 1, filter);
    require(filter.size() == image.size());
    if (is_quantized) {
        steps_and_zeros(d);
        d.input(8, Dims{filter[0]});
    } else {
        d.input(2, d.op.is("ConvInteger") ? Dims() : Dims{transposed ? filter[1] * group : filter[0]});
        d.input(3, Dims());
    }
    const Ints kernel(filter.begin() + 2, filter.end());
    d.offer("kernel_shape", kernel);
    window(d, kernel);
    if (d.choices.one_in(4))
        d.offer("output_padding", repeated_choice(d, kernel.size(), {0, 1}));
}

void pool(Draft& d) {
    const Dims image = d.input(0, image_shape(d));
    const Ints kernel =
        d.choices.one_in(6) && image.size() > 2 ? Ints(image.begin() + 2, image.end()) : kernel_for(d, image);
    window(d, d.offer_ints("kernel_shape", kernel, kernel));
}

void on_images(Draft& d) {
    d.input(0, d.start_shape(3));
}

/// Batch, instance and group normalisation.
void per_channel(Draft& d) {
    const Dims shape = d.input(0, d.start_shape(d.op.is("BatchNormalization") ? 2 : 3));
    require(shape.size() > 1);
    for (std::size_t i = 1; i < d.input_count(); ++i)
        d.input(i, Want{.shape = Dims{shape[1]}, .positive = i == 4});
    d.offer("num_groups", d.choices.pick<std::int64_t>({1, shape[1], shape[1] % 2 == 0 ? 2 : 1}));
    if (d.choices.one_in(8) && d.offer_int("training_mode", 1, 0) != 0)
        d.outputs = 3;
}

/// Layer and RMS normalisation.
void per_row(Draft& d) {
    const Dims shape = d.input(0, d.start_shape(1));
    const Dims row(shape.begin() + d.axis(shape.size(), -1), shape.end());
    for (const std::size_t index : {1, 2})
        d.input(index, d.choices.one_in(6) ? broadcast_source(row, d.choices) : row);
}

/// In the form with an axis for the heads.
void attention(Draft& d) {
    const Dims q = d.input(0, d.start_shape(4, 4));
    require(q.size() == 4);
    const std::int64_t heads = d.choices.pick<std::int64_t>({q[1], q[1], 1, q[1] % 2 == 0 ? q[1] / 2 : 1});
    const Dims k = d.input(1, Dims{q[0], heads, d.builder.size(), q[3]});
    require(k.size() == 4);
    d.input(2, Dims{k[0], k[1], k[2], d.choices.one_in(3) ? d.builder.size() : k[3]});
    d.input(3, d.choices.one_in(2) ? Dims{q[0], d.choices.one_in(2) ? q[1] : 1, q[2], k[2]} : Dims{q[2], k[2]});
    for (const std::size_t past : {4, 5})
        d.input(past, k);
    for (const std::string_view name : {"scale", "softcap"})
        d.offer(name, d.choices.pick({1.0F, 0.5F, 2.0F}));
}

constexpr NamedRecipe recipes[] = {
    {"Cast", cast},
    {"Clip", clip},
    {"Dropout", dropout},
    {"QuantizeLinear", quantize},
    {"DequantizeLinear", quantize},
    {"Softmax", along_axis},
    {"LogSoftmax", along_axis},
    {"Hardmax", along_axis},
    {"LpNormalization", along_axis},
    {"ArgMax", along_axis},
    {"ArgMin", along_axis},
    {"CumSum", cumulative},
    {"CumProd", cumulative},
    {"TopK", top_k},
    {"MatMul", matmul},
    {"MatMulInteger", matmul},
    {"Gemm", gemm},
    {"Einsum", einsum},
    {"Conv", convolution},
    {"ConvInteger", convolution},
    {"QLinearConv", convolution},
    {"ConvTranspose", convolution},
    {"MaxPool", pool},
    {"AveragePool", pool},
    {"LpPool", pool},
    {"GlobalAveragePool", on_images},
    {"GlobalMaxPool", on_images},
    {"GlobalLpPool", on_images},
    {"LRN", on_images},
    {"BatchNormalization", per_channel},
    {"InstanceNormalization", per_channel},
    {"GroupNormalization", per_channel},
    {"LayerNormalization", per_row},
    {"RMSNormalization", per_row},
    {"Attention", attention},
};

constexpr std::string_view flags[] = {"keepdims",
                                      "noop_with_empty_axes",
                                      "select_last_index",
                                      "exclusive",
                                      "reverse",
                                      "count_include_pad",
                                      "ceil_mode",
                                      "largest",
                                      "fmod",
                                      "detect_negative",
                                      "detect_positive",
                                      "upper",
                                      "transA",
                                      "transB",
                                      "allowzero",
                                      "is_causal",
                                      "new_axis",
                                      "saturate",
                                      "antialias",
                                      "exclude_outside",
                                      "align_corners",
                                      "interleaved",
                                      "storage_order",
                                      "linear_before_reset",
                                      "input_forget",
                                      "periodic",
                                      "onesided",
                                      "inverse",
                                      "center_point_box"};

} // namespace

Recipe find_recipe(ir::Op op) {
    if (!op.domain().empty())
        return nullptr;
    for (const std::span<const NamedRecipe> family :
         {std::span<const NamedRecipe>(recipes), layout_recipes(), control_recipes()})
        for (const NamedRecipe& entry : family)
            if (entry.op == op.name())
                return entry.recipe;
    if (ops::traits(op).reduce)
        return reduce;
    return ops::traits(op).elementwise ? elementwise : nullptr;
}

std::optional<ir::Attribute> propose_attribute(ir::Op op, const schema::AttributeSchema& attribute, const Hints& hints,
                                               Choices& choices) {
    const std::string& name = attribute.name;
    if (attribute.kind == ir::AttributeKind::real) {
        const bool is_epsilon = name == "epsilon";
        if (!hints.numbers.empty() && choices.one_in(4)) {
            const auto number =
                static_cast<float>(choices.pick(hints.numbers) * choices.pick({1.0, 1.0, 1.0, 0.5, 2.0}));
            if (!is_epsilon || (number > 0 && number < 1))
                return number;
        }
        if (is_epsilon)
            return choices.pick({0.5F, 0.01F, 0.001F, 1e-5F, 1e-6F, 1e-12F});
        return choices.pick({2.0F, 0.5F, 1.0F, 0.3F, 1.5F, 0.0F, -0.5F});
    }
    if (attribute.kind == ir::AttributeKind::integer) {
        if (name == "p" || name == "size")
            return choices.between(1, name == "p" ? 2 : 3);
        if (std::ranges::count(flags, name) > 0)
            return choices.between(0, 1);
    }
    // `auto_pad` has to agree with `pads`, so a recipe sets it. The first word is the usual one.
    if (const std::vector<std::string> words = schema::words(op, name); !words.empty() && name != "auto_pad")
        return choices.one_in(5) ? words[0] : choices.pick(words);
    return std::nullopt;
}

Dims broadcast_source(const Dims& shape, Choices& choices) {
    const std::uint32_t kind = choices.below(7);
    if (kind == 0 || shape.empty())
        return {};
    const std::size_t axis = kind == 1 && shape.size() > 1 ? 1
                             : kind == 2                   ? shape.size() - 1
                                                           : choices.below(shape.size());
    Dims source = shape;
    for (std::size_t i = 0; i < source.size(); ++i) // kinds 1 to 3 keep one axis, 4 a suffix, 5 and 6 any
        if (kind <= 3 ? i != axis : kind == 4 ? i < axis : choices.one_in(2))
            source[i] = 1;
    if (!choices.one_in(2))
        source.erase(source.begin(), std::ranges::find_if(source, [](std::int64_t dim) { return dim != 1; }));
    return source;
}

} // namespace reweave::verify
