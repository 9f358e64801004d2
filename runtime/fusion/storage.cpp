#include "fusion/storage.hpp"

#include "support/half_bits.hpp"
#include "support/text.hpp"

#include <algorithm>
#include <array>
#include <map>

namespace reweave::fusion {
namespace {

/// Whether `change` is 0 for every element. Wide weights show that in their first chunk.
template <class Change> bool all_keep(const Tensor& floats, Change change) {
    constexpr std::size_t chunk = 1024;
    const std::span<const std::uint32_t> words = floats.data<std::uint32_t>();
    std::uint32_t bits = 0;
    for (std::size_t start = 0; start < words.size() && bits == 0; start += chunk)
        for (const std::uint32_t word : words.subspan(start, std::min(chunk, words.size() - start)))
            bits |= change(word);
    return bits == 0;
}

bool holds(DType type, const Tensor& floats) {
    if (floats.dtype() != DType::f32)
        return floats.dtype() == type;
    if (type == DType::bf16)
        return all_keep(floats, [](std::uint32_t word) { return word & 0xFFFFU; });
    return all_keep(floats, [](std::uint32_t word) { return f16_bits_widened(f32_bits_narrowed(word)) ^ word; });
}

DType narrowest(const Machine& machine, std::span<const Tensor> tensors) {
    if (tensors[0].dtype() == DType::i8)
        return DType::i8;
    // Without an instruction for it, widening an `f16` costs more than reading an `f32`.
    for (const DType type : {DType::bf16, DType::f16})
        if ((type == DType::bf16 || machine.fma) &&
            std::ranges::all_of(tensors, [&](const Tensor& tensor) { return holds(type, tensor); }))
            return type;
    return DType::f32;
}

} // namespace

void choose_storage(Plan& plan) {
    const Machine& machine = plan.options.machine;
    std::map<TensorId, DType> known;
    for (FusionGroup& group : plan.groups) {
        Stage& stage = group.stages[0];
        if (!plan.has_weights(stage))
            continue;
        const Primitive& anchor = plan.program[stage.anchor];
        const Coding* coding = plan.coding_of(stage);
        if (coding != nullptr && coding->form == Coding::Form::integer)
            stage.group = choose_group(*coding, anchor.codes, machine.dot);
        // Two vectors of `bf16` share each load.
        if (anchor.dtype != DType::f32 || !anchor.window.tile.empty() ||
            plan.program[anchor.operands[1]].columns().value() <= machine.lanes)
            continue;
        if (coding != nullptr) {
            const std::array headers{coding->scales, coding->zeros};
            stage.storage = narrowest(machine, std::span(headers).first(coding->headers()));
            continue;
        }
        const auto [found, is_new] = known.try_emplace(stage.operands[1].home);
        stage.storage = found->second = is_new ? narrowest(machine, {&plan.weights_of(stage), 1}) : found->second;
    }
}

std::string describe_storage(const Plan& plan, const Stage& stage) {
    const Coding* coding = plan.coding_of(stage);
    if (coding == nullptr)
        return stage.storage == DType::f32 ? "" : cat(' ', stage.storage);
    const std::string group = stage.group > 1 ? cat('/', stage.group) : "";
    return cat(" int", coding->bits, coding->form == Coding::Form::scaled ? " by f32" : " by int8", group);
}

} // namespace reweave::fusion
