#include "ops/strings.hpp"

#include "io/strings.hpp"
#include "ops/definition.hpp"

#include <algorithm>
#include <map>

namespace reweave::ops {

bool takes_strings(ir::Op op, DType input, DType output) {
    if (op.is("Cast"))
        return input == output;
    return only_moves(op) || op.is("Where") || op.is("Equal") || op.is("Shape") || op.is("Size");
}

std::optional<std::vector<Tensor>> evaluate_on_strings(ir::Op op, const ir::Attributes& attributes,
                                                       std::span<const Tensor> inputs, std::size_t outputs) {
    const auto holds_strings = [](const Tensor& tensor) { return tensor && tensor.dtype() == DType::string; };
    if (std::ranges::none_of(inputs, holds_strings) ||
        !takes_strings(op, DType::string, static_cast<DType>(attributes.get_int("to", 0))))
        return std::nullopt;
    if (op.is("Cast"))
        return std::vector{inputs[0]};
    // No index, size or truth value has this type, so it marks the results that are strings.
    constexpr DType code = DType::u32;
    std::map<std::string, std::int64_t> numbers;
    ir::Strings pool;
    std::vector<Tensor> coded(inputs.begin(), inputs.end());
    for (Tensor& tensor : coded) {
        if (!holds_strings(tensor))
            continue;
        Ints codes;
        for (const std::string& text : io::strings_of(tensor)) {
            const auto [at, is_new] = numbers.emplace(text, pool.size());
            if (is_new)
                pool.push_back(text);
            codes.push_back(at->second);
        }
        tensor = Tensor::from_ints(code, tensor.shape(), codes);
    }
    std::vector<Tensor> results = evaluate(op, attributes, coded, outputs);
    for (Tensor& result : results) {
        if (result.dtype() != code)
            continue;
        ir::Strings texts;
        for (const std::int64_t number : result.to_ints())
            texts.push_back(pool.at(number));
        result = io::string_tensor(result.shape(), texts);
    }
    return results;
}

} // namespace reweave::ops
