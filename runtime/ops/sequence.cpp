// Sequences and optionals. Inference follows the members of a sequence while their number is known.
#include "ops/arrays.hpp"
#include "ops/infer.hpp"

#include <algorithm>

namespace reweave::ops {
namespace {

using I = std::int64_t;
using Data = std::span<const Datum>;

/// Longer sequences are not followed, so that building one member by member stays linear.
constexpr I max_items = 1024;

void set_sequence(const Site& site, DType type, std::optional<std::vector<Facts>> items) {
    Facts& output = site.outputs[0];
    output.kind = Facts::Kind::sequence;
    output.dtype = type;
    if (items && std::ssize(*items) <= max_items)
        output.items = std::make_shared<const std::vector<Facts>>(std::move(*items));
}

Facts as_item(const Facts& facts) {
    return Facts::tensor(facts.dtype, facts.shape);
}

/// Where input `i` points, if it and the members are known and it is in range. With `extra` 1, it
/// may point just past the end. Left out, it means the last such place.
std::optional<I> known_position(const Site& site, std::size_t i, I extra) {
    if (!site.inputs[0]->items)
        return std::nullopt;
    const I size = std::ssize(*site.inputs[0]->items);
    const Dim position = site.has(i) ? site.scalar(i) : size + extra - 1;
    if (!position.is_known() || position.value() < -size || position.value() >= size + extra)
        return std::nullopt;
    return position.value() < 0 ? position.value() + size : position.value();
}

void infer_construct(const Site& site) {
    std::vector<Facts> items;
    for (const Facts* input : site.inputs)
        items.push_back(as_item(*input));
    set_sequence(site, site.dtype(0), std::move(items));
}

void infer_at(const Site& site) {
    site.outputs[0].dtype = site.dtype(0);
    const auto& items = site.inputs[0]->items;
    if (const std::optional<I> at = known_position(site, 1, 0))
        site.set((*items)[*at].shape);
    else if (items && !items->empty() &&
             std::ranges::all_of(*items, [&](const Facts& item) { return item.shape == items->front().shape; }))
        site.set(items->front().shape);
}

void infer_insert(const Site& site) {
    const DType type = site.dtype(0) == DType::undefined ? site.dtype(1) : site.dtype(0);
    require(site.dtype(1) == type || site.dtype(1) == DType::undefined, "the tensor is not of the sequence's type");
    std::optional<std::vector<Facts>> items;
    if (const std::optional<I> at = known_position(site, 2, 1)) {
        items = *site.inputs[0]->items;
        items->insert(items->begin() + *at, as_item(*site.inputs[1]));
    }
    set_sequence(site, type, std::move(items));
}

void infer_erase(const Site& site) {
    std::optional<std::vector<Facts>> items;
    if (const std::optional<I> at = known_position(site, 1, 0)) {
        items = *site.inputs[0]->items;
        items->erase(items->begin() + *at);
    }
    set_sequence(site, site.dtype(0), std::move(items));
}

void infer_length(const Site& site) {
    site.set({});
    if (const auto& items = site.inputs[0]->items)
        site.outputs[0].elements = std::make_shared<const SymDims>(SymDims{std::ssize(*items)});
}

/// The sizes of the pieces of a SplitToSequence, if there are at most `limit`.
std::optional<SymDims> piece_sizes(const Dim& size, const Facts* split, I limit) {
    const std::optional<SymDims> given =
        split == nullptr ? SymDims{1}
                         : (split->constant ? Shape::of(integers(split->constant)).dims() : symbolic_elements(*split));
    if (!given)
        return std::nullopt;
    if (split != nullptr && split->shape.rank() > 0) {
        Dim total = 0;
        for (const Dim& piece : *given) {
            require(!ir::is_less(piece, 0).value_or(false), "the size of a piece is negative");
            total = total + piece;
        }
        require(!numbers(*given) || total.is_known(), "the sizes of the pieces overflow");
        unify(total, size);
        return std::ranges::any_of(*given, ir::is_arbitrary) ? std::nullopt : given;
    }
    const Dim& each = given->front();
    if (!each.is_known())
        return std::nullopt;
    require(each.value() > 0, "the size of the pieces must be positive");
    const Dim pieces = ceil_div(size, each);
    if (!pieces.is_known() || pieces.value() > limit)
        return std::nullopt;
    SymDims sizes(pieces.value(), each);
    if (!sizes.empty())
        sizes.back() = size - each * (pieces - 1);
    return sizes;
}

void infer_split(const Site& site) {
    std::optional<std::vector<Facts>> items;
    const std::size_t axis = site.shape(0).has_rank() ? site.axis(0) : 0;
    const Facts* split = site.has(1) ? site.inputs[1] : nullptr;
    if (const auto sizes =
            site.shape(0).has_rank() ? piece_sizes(site.shape(0)[axis], split, max_items) : std::nullopt) {
        items.emplace();
        for (const Dim& size : *sizes) {
            SymDims dims = site.shape(0).dims();
            dims[axis] = size;
            if (split == nullptr && !site.flag("keepdims", true))
                dims.erase(dims.begin() + static_cast<I>(axis));
            items->push_back(Facts::tensor(site.dtype(0), std::move(dims)));
        }
    }
    set_sequence(site, site.dtype(0), std::move(items));
}

void infer_concat(const Site& site) {
    site.outputs[0].dtype = site.dtype(0);
    if (!site.inputs[0]->items || site.inputs[0]->items->empty())
        return;
    const I axis = site.attributes.get_int("axis", 0);
    std::vector<Facts> parts = *site.inputs[0]->items;
    std::vector<const Facts*> inputs;
    for (Facts& part : parts) {
        if (!part.shape.has_rank())
            return;
        SymDims dims = part.shape.dims();
        if (site.flag("new_axis"))
            dims.insert(dims.begin() + static_cast<I>(checked_axis(axis, dims.size() + 1)), 1);
        part.shape = std::move(dims);
        inputs.push_back(&part);
    }
    site.set(infer(ir::Op("Concat"), {{"axis", axis}}, inputs, 1)[0].shape);
}

void infer_has_element(const Site& site) {
    site.set({});
}

void infer_optional(const Site& site) {
    site.outputs[0].kind = Facts::Kind::other;
    site.outputs[0].dtype = DType::undefined;
}

void infer_get_element(const Site& site) {
    if (site.inputs[0]->kind == Facts::Kind::other)
        return infer_optional(site);
    site.outputs[0] = as_item(*site.inputs[0]);
    site.outputs[0].kind = site.inputs[0]->kind;
}

const std::vector<Tensor>& members(Data data) {
    require(!data.empty() && data[0].sequence != nullptr, "expected a sequence");
    return *data[0].sequence;
}

const Tensor& tensor_at(Data data, std::size_t i) {
    require(i < data.size() && data[i].tensor, "expected a tensor");
    return data[i].tensor;
}

I position(Data data, std::size_t i, I extra) {
    const I size = std::ssize(members(data));
    const bool given = i < data.size() && data[i].tensor;
    require(!given || data[i].tensor.size() == 1, "a position must be a scalar");
    const I at = given ? data[i].tensor.int_at(0) : size + extra - 1;
    return extra == 1 && at == size ? at : checked_index(at, size);
}

Datum sequence_of(std::vector<Tensor> tensors) {
    return {{}, std::make_shared<const std::vector<Tensor>>(std::move(tensors))};
}

Datum construct(const ir::Attributes& /*attributes*/, Data data) {
    std::vector<Tensor> tensors(data.size());
    for (std::size_t i = 0; i < data.size(); ++i)
        tensors[i] = tensor_at(data, i);
    return sequence_of(std::move(tensors));
}

Datum insert(const ir::Attributes& /*attributes*/, Data data) {
    std::vector<Tensor> tensors = members(data);
    tensors.insert(tensors.begin() + position(data, 2, 1), tensor_at(data, 1));
    return sequence_of(std::move(tensors));
}

Datum erase(const ir::Attributes& /*attributes*/, Data data) {
    std::vector<Tensor> tensors = members(data);
    tensors.erase(tensors.begin() + position(data, 1, 0));
    return sequence_of(std::move(tensors));
}

Datum split(const ir::Attributes& attributes, Data data) {
    const Tensor& whole = tensor_at(data, 0);
    const std::size_t axis = checked_axis(attributes.get_int("axis", 0), whole.rank());
    const bool sized = data.size() > 1 && data[1].tensor;
    const Facts given = sized ? Facts::of(data[1].tensor) : Facts();
    const I length = whole.shape()[axis];
    const SymDims sizes = *piece_sizes(length, sized ? &given : nullptr, length);
    std::vector<Tensor> pieces;
    I start = 0;
    for (const Dim& size : sizes) {
        pieces.push_back(slice(whole, axis, start, size.value()));
        start += size.value();
        if (!sized && attributes.get_int("keepdims", 1) == 0)
            pieces.back() = compute("Squeeze", {pieces.back(), Tensor::list(Ints{static_cast<I>(axis)})});
    }
    return sequence_of(std::move(pieces));
}

Datum concat(const ir::Attributes& attributes, Data data) {
    std::vector<Tensor> parts = members(data);
    if (parts.empty())
        fail("an empty sequence cannot be concatenated");
    const I axis = attributes.get_int("axis", 0);
    if (attributes.get_int("new_axis", 0) != 0)
        for (Tensor& part : parts)
            part = compute("Unsqueeze", {part, Tensor::list(Ints{axis})});
    return {compute("Concat", parts, {{"axis", axis}})};
}

bool is_present(Data data) {
    return !data.empty() && (data[0].tensor || data[0].sequence);
}

Datum get_element(const ir::Attributes& /*attributes*/, Data data) {
    if (!is_present(data))
        fail("the optional is empty");
    return data[0];
}

Definition on_data(std::string_view name, void (*infer)(const Site&), Datum (*kernel)(const ir::Attributes&, Data)) {
    return {.name = name, .infer = infer, .evaluate_data = kernel};
}

} // namespace

Family sequence_operators() {
    using A = const ir::Attributes&;
    return {
        on_data(
            "SequenceEmpty",
            [](const Site& site) {
                set_sequence(site, site.type_attribute("dtype", DType::f32), std::vector<Facts>{});
            },
            construct),
        on_data("SequenceConstruct", infer_construct, construct),
        on_data("SequenceAt", infer_at, [](A, Data data) { return Datum{members(data)[position(data, 1, 0)]}; }),
        on_data("SequenceInsert", infer_insert, insert),
        on_data("SequenceErase", infer_erase, erase),
        on_data("SequenceLength", infer_length,
                [](A, Data data) { return Datum{Tensor::of({}, Ints{std::ssize(members(data))})}; }),
        on_data("SplitToSequence", infer_split, split),
        on_data("ConcatFromSequence", infer_concat, concat),
        on_data("Optional", infer_optional, [](A, Data data) { return data.empty() ? Datum{} : data[0]; }),
        on_data("OptionalHasElement", infer_has_element,
                [](A, Data data) { return Datum{Tensor::scalar(DType::boolean, is_present(data) ? 1 : 0)}; }),
        on_data("OptionalGetElement", infer_get_element, get_element),
    };
}

} // namespace reweave::ops
