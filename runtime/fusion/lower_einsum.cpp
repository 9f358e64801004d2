// An Einsum of two operands as one matrix product between views, and of one as a transposition.
#include "fusion/lowering.hpp"
#include "ops/einsum.hpp"

#include <algorithm>

namespace reweave::fusion {
namespace {

using Labels = Dims;

bool has(const Labels& labels, Int label) {
    return std::ranges::find(labels, label) != labels.end();
}

template <class List = Labels> List joined(std::initializer_list<List> groups) {
    List all;
    for (const List& group : groups)
        all.insert(all.end(), group.begin(), group.end());
    return all;
}

/// `tensor`, whose axes are `from`, with them in the order `to`.
TensorId ordered(Program& program, TensorId tensor, const Labels& from, Labels to) {
    for (Int& label : to)
        label = std::ranges::find(from, label) - from.begin();
    return program.transpose(tensor, std::move(to));
}

/// The size of each label. Nothing for a diagonal, or for a size of 1 that is broadcast.
std::optional<std::map<Int, Size>> label_sizes(const Lowering& in, const std::vector<Labels>& inputs) {
    std::map<Int, Size> sizes;
    for (std::size_t input = 0; input < inputs.size(); ++input) {
        const Sizes shape = in.shape(input);
        for (std::size_t axis = 0; axis < shape.size(); ++axis) {
            const Int label = inputs[input][axis];
            const Size& size = sizes.emplace(label, shape[axis]).first->second;
            if (std::ranges::count(inputs[input], label) > 1 || (size == 1) != (shape[axis] == 1) ||
                !in.program.symbols.guess_equal(size, shape[axis]))
                return std::nullopt;
        }
    }
    return sizes;
}

bool einsum(Lowering& in) {
    const auto [inputs, output] = ops::einsum_labels(in.graph(), in.node);
    const auto sizes = label_sizes(in, inputs);
    Program& program = in.program;
    if (sizes && inputs.size() == 1 && output.size() == inputs[0].size())
        return in.give(ordered(program, in.in(0), inputs[0], output));
    if (!sizes || inputs.size() != 2 || in.type() != DType::f32)
        return false;
    const Labels &left = inputs[0], &right = inputs[1];
    Labels batch, rows, columns, summed;
    for (const Int label : output)
        (!has(right, label) ? rows : has(left, label) ? batch : columns).push_back(label);
    std::ranges::copy_if(left, std::back_inserter(summed),
                         [&](Int label) { return !has(output, label) && has(right, label); });
    if (joined({batch, rows, summed}).size() != left.size() || joined({batch, summed, columns}).size() != right.size())
        return false;

    const auto dims = [&](const Labels& labels) {
        Sizes result;
        for (const Int label : labels)
            result.push_back(sizes->at(label));
        return result;
    };
    const auto matrices = [&](std::size_t input, const Labels& down, const Labels& across) {
        return program.reshape(ordered(program, in.in(input), inputs[input], joined({batch, down, across})),
                               joined<Sizes>({dims(batch), {product(dims(down)), product(dims(across))}}));
    };
    const TensorId first = matrices(0, rows, summed);
    const TensorId result = multiply(program, first, matrices(1, summed, columns));
    const Labels held = joined({batch, rows, columns});
    return in.give(ordered(program, program.reshape(result, dims(held)), held, output));
}

} // namespace

void add_einsum(Lowerers& table) {
    table.emplace("Einsum", einsum);
}

} // namespace reweave::fusion
