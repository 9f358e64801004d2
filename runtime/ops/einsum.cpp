// Einsum, as one matrix product for each operand after the first.
#include "ops/einsum.hpp"

#include "ops/product.hpp"

#include <algorithm>
#include <map>

namespace reweave::ops {
namespace {

using Labels = Ints;

Labels parse_term(std::string_view term, std::int64_t ellipsis) {
    Labels labels;
    const std::size_t dots = term.find("...");
    for (std::size_t i = 0; i < term.size(); ++i) {
        if (i == dots) {
            for (std::int64_t axis = -ellipsis; axis < 0; ++axis)
                labels.push_back(axis);
            i += 2;
        } else if ((term[i] >= 'a' && term[i] <= 'z') || (term[i] >= 'A' && term[i] <= 'Z')) {
            labels.push_back(term[i]);
        } else {
            fail<TypeError>("the term ", quote(term), " of the equation is not valid");
        }
    }
    return labels;
}

bool contains(const Labels& labels, std::int64_t label) {
    return std::find(labels.begin(), labels.end(), label) != labels.end();
}

struct Equation {
    /// Every input must have a rank.
    explicit Equation(const Site& site) {
        std::string text = site.attributes.get_string("equation", "");
        std::erase(text, ' ');
        const std::size_t arrow = text.find("->");
        const std::string left = text.substr(0, arrow);
        require(std::ranges::count(left, ',') + 1 == std::ssize(site.inputs),
                "the equation needs a term for each input");
        std::int64_t longest = 0;
        for (std::size_t i = 0, start = 0; i < site.inputs.size(); ++i) {
            const std::string term = left.substr(start, left.find(',', start) - start);
            start += term.size() + 1;
            const std::int64_t ellipsis = std::ssize(site.shape(i).dims()) - std::ssize(parse_term(term, 0));
            longest = std::max(longest, ellipsis);
            add_input(parse_term(term, ellipsis), site.shape(i));
        }
        if (arrow != std::string::npos)
            output = parse_term(text.substr(arrow + 2), longest);
        else
            for (const auto& [label, size] : sizes)
                if (label < 0 || std::ranges::count(left, label) == 1)
                    output.push_back(label);
        for (const std::int64_t label : output)
            require(sizes.contains(label) && std::ranges::count(output, label) == 1,
                    "the equation's result is not valid");
    }

    void add_input(const Labels& labels, const Shape& shape) {
        if (labels.size() != shape.rank())
            fail<TypeError>("the equation does not fit the shape ", shape);
        for (std::size_t axis = 0; axis < labels.size(); ++axis) {
            Dim& size = sizes.try_emplace(labels[axis], 1).first->second;
            size = broadcast(Shape(SymDims{size}), Shape(SymDims{shape[axis]}))[0];
        }
        inputs.push_back(labels);
    }

    [[nodiscard]] SymDims dims(const Labels& labels) const {
        SymDims result(labels.size());
        std::ranges::transform(labels, result.begin(), [&](std::int64_t label) { return sizes.at(label); });
        return result;
    }

    std::vector<Labels> inputs;
    Labels output;
    std::map<std::int64_t, Dim> sizes;
};

bool all_ranked(const Site& site) {
    return std::ranges::all_of(site.inputs, [](const Facts* input) { return input->shape.has_rank(); });
}

void infer_einsum(const Site& site) {
    if (all_ranked(site)) {
        const Equation equation(site);
        site.set(equation.dims(equation.output));
    }
}

double einsum_flops(const Site& site) {
    double total = all_ranked(site) ? 2 : typical_count(site.outputs[0].shape);
    if (all_ranked(site))
        for (const auto& [label, size] : Equation(site).sizes)
            total *= typical_size(size);
    return total;
}

/// `tensor` with one axis for each group of labels. A label that it repeats reads the diagonal, and
/// one that it lacks or has with size 1 is broadcast.
Tensor arranged(const Equation& equation, const Tensor& tensor, const Labels& has, const std::vector<Labels>& groups) {
    const Ints source = broadcast_strides(tensor.shape(), tensor.rank());
    Labels order;
    Ints grouped;
    for (const Labels& group : groups) {
        order.insert(order.end(), group.begin(), group.end());
        grouped.push_back(count(*numbers(equation.dims(group))));
    }
    Ints strides(order.size());
    for (std::size_t i = 0; i < order.size(); ++i)
        for (std::size_t axis = 0; axis < has.size(); ++axis)
            strides[i] += has[axis] == order[i] ? source[axis] : 0;
    return strided_copy(tensor, *numbers(equation.dims(order)), strides).reshaped(grouped);
}

void einsum(const Call& call) {
    const Equation equation(call);
    Tensor result = call[0];
    Labels held = equation.inputs[0];
    // A lone operand is multiplied by 1, which sums what has to be.
    for (std::size_t i = 1; i < std::max<std::size_t>(call.inputs.size(), 2); ++i) {
        const Tensor next = call.has(i) ? call[i] : Tensor::scalar(call.dtype(0), 1);
        const Labels labels = call.has(i) ? equation.inputs[i] : Labels{};
        Labels batch, rows, columns, summed;
        for (const auto& [label, size] : equation.sizes) {
            bool needed = contains(equation.output, label);
            for (std::size_t later = i + 1; later < equation.inputs.size(); ++later)
                needed |= contains(equation.inputs[later], label);
            const bool left = contains(held, label);
            const bool right = contains(labels, label);
            if (left || right)
                (!needed ? summed : (left && right ? batch : (left ? rows : columns))).push_back(label);
        }
        result = matmul(arranged(equation, result, held, {batch, rows, summed}),
                        arranged(equation, next, labels, {batch, summed, columns}));
        held = batch;
        held.insert(held.end(), rows.begin(), rows.end());
        held.insert(held.end(), columns.begin(), columns.end());
        result = result.reshaped(*numbers(equation.dims(held)));
    }
    call.give(arranged(equation, result, held, {equation.output}));
}

} // namespace

EinsumLabels einsum_labels(const ir::Graph& graph, const ir::Node& node) {
    std::vector<const Facts*> inputs;
    for (const ir::ValueId input : node.inputs())
        inputs.push_back(&graph[input].facts);
    const Equation equation(Site{node.op, node.attributes, inputs, {}, 0});
    return {equation.inputs, equation.output};
}

Family einsum_operators() {
    return {{"Einsum", many_to_many, shapes_only, infer_einsum, einsum, einsum_flops}};
}

} // namespace reweave::ops
