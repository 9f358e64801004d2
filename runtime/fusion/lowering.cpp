#include "fusion/lowering.hpp"

#include "fusion/markers.hpp"
#include "ops/defaults.hpp"
#include "ops/evaluate.hpp"
#include "ops/infer.hpp"
#include "ops/traits.hpp"

#include <algorithm>

namespace reweave::fusion {

const Sizes& declared_shape(const ir::Graph& graph, ir::ValueId value) {
    const ir::Node* marker = markers::sizer_of(graph, value);
    return graph[marker != nullptr ? marker->outputs[0] : value].facts.shape.dims();
}

Sizes replace_axis(Sizes shape, Int axis, const Sizes& middle) {
    shape.insert(shape.erase(shape.begin() + axis), middle.begin(), middle.end());
    return shape;
}

Lowering::Lowering(const ir::Graph& graph, ir::NodeId node, const Options& options, Program& program,
                   std::vector<TensorId>& values)
    : id(node), node(graph[node]), attributes(graph[node].attributes), options(options), program(program),
      graph_(graph), values_(values) {}

Tensor Lowering::constant(std::size_t input) const {
    return has(input) ? program[in(input)].constant : Tensor();
}

std::optional<Sizes> Lowering::elements(std::size_t input) const {
    if (const Tensor numbers = constant(input))
        return sizes_of(numbers.to_ints());
    std::optional<Sizes> sizes = has(input) ? ops::symbolic_elements(graph_[node.input(input)].facts) : std::nullopt;
    return sizes && std::ranges::all_of(*sizes, ir::is_computable) ? sizes : std::nullopt;
}

float Lowering::real(std::string_view name) const {
    return std::get<float>(ops::effective_attribute(graph_, id, name).value());
}

Sizes Lowering::result_shape(std::size_t output) const {
    return declared_shape(graph_, node.outputs[output]);
}

bool Lowering::has_one_result() const {
    for (std::size_t output = 1; output < node.outputs.size(); ++output)
        if (is_used(output))
            return false;
    return true;
}

Int Lowering::axis(Int fallback) const {
    const Int axis = attributes.get_int("axis", fallback);
    return axis < 0 ? axis + static_cast<Int>(shape(0).size()) : axis;
}

TensorId Lowering::positions(const Sizes& shape, std::size_t axis) {
    Sizes along(shape.size(), 1);
    along[axis] = shape[axis];
    return program.add({.kind = Kind::iota, .dtype = DType::i64, .shape = along, .axis = static_cast<Int>(axis)});
}

Dims Lowering::order_of(TensorId tensor) const {
    const Primitive& view = program[tensor];
    return view.kind == Kind::transpose && view.glue ? inverse(view.axes) : iota(view.shape.size());
}

Dims Lowering::common_order() const {
    const Sizes result = result_shape();
    Dims best = iota(result.size());
    double largest = 0;
    for (std::size_t input = 0; input < input_count(); ++input) {
        if (!has(input) || shape(input).size() != result.size() || order_of(in(input)) == iota(result.size()))
            continue;
        if (const double size = program[in(input)].count; size > largest) {
            largest = size;
            best = order_of(in(input));
        }
    }
    return best;
}

TensorId Lowering::reorder(TensorId tensor, const Dims& order) {
    const TensorId moved = program.transpose(program.with_rank(tensor, order.size()), order);
    const Primitive& view = program[moved];
    if (view.kind != Kind::transpose || program[view.operands[0]].kind != Kind::constant)
        return moved;
    const Tensor& data = program[view.operands[0]].constant;
    return program.constant(ops::evaluate(ir::Op("Transpose"), {{"perm", view.axes}}, {&data, 1}, 1)[0]);
}

TensorId Lowering::fit(TensorId tensor, const Sizes& shape) {
    if (program[tensor].shape == shape)
        return tensor;
    const Dims order = order_of(tensor);
    return program.transpose(program.fit(reorder(tensor, order), permute(shape, order)), inverse(order));
}

bool Lowering::give(TensorId tensor, std::size_t output) {
    const Sizes shape = result_shape(output);
    const auto may_agree = [](const Size& a, const Size& b) { return a == b || !a.is_known() || !b.is_known(); };
    const bool keeps_axes =
        !ops::traits(node.op).reshape && std::ranges::equal(program[tensor].shape, shape, may_agree);
    values_[node.outputs[output].index] = keeps_axes ? fit(tensor, shape) : program.reshape(tensor, shape);
    return true;
}

bool Lowering::give_from(TensorId tensor, const Dims& order, std::size_t output) {
    return give(program.transpose(tensor, inverse(order)), output);
}

} // namespace reweave::fusion
