// The symbolic elements of small integer tensors. They come from the operator's own kernel where
// they can: on the numbers if all are known, and on their positions if it only moves them.
#include "ops/arrays.hpp"
#include "ops/infer.hpp"

#include <algorithm>
#include <numeric>

namespace reweave::ops {
namespace {

bool is_small(const Facts& facts) {
    std::int64_t size = 1;
    for (const Dim& dim : facts.shape.dims()) {
        if (!dim.is_known() || dim.value() < 0 || dim.value() > max_elements)
            return false;
        size *= std::max<std::int64_t>(dim.value(), 1);
        if (size > max_elements)
            return false;
    }
    return facts.kind == Facts::Kind::tensor && facts.shape.has_rank();
}

bool is_followed(const Facts& facts) {
    return (is_integer(facts.dtype) || facts.dtype == DType::boolean) && is_small(facts);
}

void set_elements(Facts& facts, SymDims elements) {
    // A `u64` above the range of `Dim` would read as negative.
    if (facts.dtype != DType::u64 || std::ranges::all_of(elements, [](const Dim& e) { return ir::is_at_most(0, e); }))
        facts.elements = std::make_shared<const SymDims>(std::move(elements));
}

/// The input as a tensor, if it is small and known.
Tensor known_input(const Site& site, std::size_t i) {
    const Facts& facts = *site.inputs[i];
    if (facts.constant)
        return is_plain(facts.dtype) && is_small(facts) ? facts.constant : Tensor();
    const std::optional<Ints> values = facts.elements ? numbers(*facts.elements) : std::nullopt;
    return values ? Tensor::from_ints(facts.dtype, facts.shape.sizes(), *values) : Tensor();
}

/// Nothing on bad data: that is an error only if the node runs.
std::vector<Tensor> try_evaluate(const Site& site, std::span<const Tensor> inputs) {
    try {
        return evaluate(site.op, site.attributes, inputs, site.outputs.size(), {.strict = true});
    } catch (const Error&) {
        return {};
    }
}

bool from_numbers(const Site& site) {
    // CastLike reads only the type of its second input.
    const std::size_t read = site.op.is("CastLike") ? 1 : site.inputs.size();
    for (const Facts* input : site.inputs.first(read))
        if (input != nullptr && !input->constant && !input->elements)
            return false;
    std::vector<Tensor> inputs(site.inputs.size());
    for (std::size_t i = 0; i < inputs.size(); ++i) {
        if (site.has(i))
            inputs[i] = i < read ? known_input(site, i) : Tensor::zeros(site.dtype(i), {});
        if (site.has(i) && !inputs[i])
            return false;
    }
    const std::vector<Tensor> results = try_evaluate(site, inputs);
    for (std::size_t slot = 0; slot < results.size(); ++slot) {
        const Ints values = integers(results[slot]);
        set_elements(site.outputs[slot], SymDims(values.begin(), values.end()));
    }
    return true;
}

void from_positions(const Site& site, const Definition& definition) {
    SymDims pool;
    std::vector<Tensor> inputs(site.inputs.size());
    for (std::size_t i = 0; i < inputs.size(); ++i) {
        if (!site.has(i))
            continue;
        if (!definition.moves(i)) {
            inputs[i] = known_input(site, i);
        } else if (is_followed(*site.inputs[i]) && site.dtype(i) != DType::u64) {
            const SymDims elements = *site.list(i);
            Ints positions(elements.size());
            std::iota(positions.begin(), positions.end(), std::ssize(pool));
            pool.insert(pool.end(), elements.begin(), elements.end());
            inputs[i] = Tensor::of(site.shape(i).sizes(), positions);
        }
        if (!inputs[i])
            return;
    }
    const std::vector<Tensor> results = try_evaluate(site, inputs);
    for (std::size_t slot = 0; slot < results.size(); ++slot) {
        SymDims elements;
        for (const std::int64_t position : results[slot].data<std::int64_t>())
            elements.push_back(pool[position]);
        set_elements(site.outputs[slot], std::move(elements));
    }
}

bool is_informed(const Facts* facts) {
    return facts != nullptr && (facts->elements || facts->constant);
}

} // namespace

void infer_elements(const Site& site, const Definition& definition) {
    if (!std::ranges::all_of(site.outputs, is_followed) || definition.random || !definition.evaluate)
        return;
    if (definition.traits.reshape) {
        if (std::optional<SymDims> elements = symbolic_elements(*site.inputs[0]))
            set_elements(site.outputs[0], std::move(*elements));
        return;
    }
    if (from_numbers(site))
        return;
    if (definition.elements) {
        if (std::optional<SymDims> elements = definition.elements(site))
            set_elements(site.outputs[0], std::move(*elements));
        return;
    }
    for (std::size_t i = 0; i < site.inputs.size(); ++i)
        if (definition.moves(i) && is_informed(site.inputs[i]))
            return from_positions(site, definition);
}

std::optional<SymDims> symbolic_elements(const Facts& facts) {
    if (facts.elements)
        return *facts.elements;
    if (!facts.constant || !is_followed(facts))
        return std::nullopt;
    const Ints values = integers(facts.constant);
    if (facts.dtype == DType::u64 && std::ranges::any_of(values, [](std::int64_t value) { return value < 0; }))
        return std::nullopt;
    return SymDims(values.begin(), values.end());
}

} // namespace reweave::ops
