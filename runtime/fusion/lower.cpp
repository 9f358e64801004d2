#include "fusion/lower.hpp"

#include "fusion/lowering.hpp"
#include "ops/evaluate.hpp"
#include "ops/traits.hpp"
#include "support/text.hpp"

#include <algorithm>

namespace reweave::fusion {
namespace {

Lowerer find_lowerer(ir::Op op) {
    static const Lowerers table = [] {
        Lowerers all;
        add_elementwise(all);
        add_movement(all);
        add_many_to_many(all);
        add_attention(all);
        add_einsum(all);
        return all;
    }();
    const auto found = table.find(op.name());
    return op.domain().empty() && found != table.end() ? found->second : nullptr;
}

/// The 16-bit floats are left to the reference engine.
bool is_compiled(DType type) {
    return is_plain(type) && type != DType::f16 && type != DType::bf16;
}

class GraphLowerer {
  public:
    GraphLowerer(const ir::Graph& graph, const Options& options)
        : graph_(graph), options_(options), values_(graph.value_limit(), no_tensor) {}

    Program run() {
        require_sane_sizes();
        for (std::size_t slot = 0; slot < graph_.inputs().size(); ++slot)
            if (graph_[graph_.inputs()[slot]].is_used())
                define(graph_.inputs()[slot], Kind::input, slot, {});
        for (const ir::NodeId node : graph_.order()) {
            program_.origin = node;
            for (const ir::ValueId operand : graph_[node].operands)
                if (operand)
                    tensor_of(operand);
            if (!lower_empty(node) && !fold(node) && !lower_node(node))
                interpret(node);
        }
        for (const ir::Graph::Output& output : graph_.outputs()) {
            const TensorId tensor = tensor_of(output.value);
            program_.outputs.push_back({program_.unshaped(tensor), program_[tensor].shape});
        }
        program_.remove_dead();
        return std::move(program_);
    }

  private:
    /// Beyond any memory, and small enough that no product of a size and a stride overflows.
    void require_sane_sizes() const {
        for (const ir::NodeId node : graph_.order())
            for (const ir::ValueId output : graph_[node].outputs)
                if (graph_[output].is_used() && size(output) > (std::size_t{1} << 44U))
                    fail(ir::describe(graph_, node), " makes ", graph_[output].facts,
                         ", which needs more memory than there is");
    }

    TensorId tensor_of(ir::ValueId value) {
        if (values_[value.index] == no_tensor)
            values_[value.index] = program_.constant(graph_[value].facts.constant);
        return values_[value.index];
    }

    void define(ir::ValueId value, Kind kind, std::size_t slot, std::vector<TensorId> operands) {
        const ir::Facts& facts = graph_[value].facts;
        values_[value.index] = program_.add({.kind = kind,
                                             .dtype = facts.dtype,
                                             .shape = facts.shape.sizes(),
                                             .operands = std::move(operands),
                                             .axis = static_cast<Int>(slot)});
    }

    [[nodiscard]] std::size_t size(ir::ValueId value) const { return element_count(graph_[value].facts.shape.sizes()); }

    /// Outputs with no elements are constants. True if there are no others.
    bool lower_empty(ir::NodeId node) {
        bool all = true;
        for (const ir::ValueId output : graph_[node].outputs) {
            const ir::Facts& facts = graph_[output].facts;
            if (graph_[output].is_used() && size(output) == 0 && is_plain(facts.dtype))
                values_[output.index] = program_.constant(Tensor::zeros(facts.dtype, facts.shape.sizes()));
            else
                all = all && !graph_[output].is_used();
        }
        return all;
    }

    /// Evaluates what the rewriter leaves unfolded to keep files small, unless it is a mere fill.
    bool fold(ir::NodeId id) {
        const ir::Node& node = graph_[id];
        if (node.op.is("Shape") || node.op.is("Size"))
            return fold_shape(node);
        std::vector<Tensor> inputs;
        for (const ir::ValueId operand : node.operands) {
            inputs.push_back(operand ? program_[values_[operand.index]].constant : Tensor());
            if (operand && !inputs.back())
                return false;
        }
        const bool grows = node.op.is("Expand") || node.op.is("ConstantOfShape") || node.op.is("Tile");
        if ((grows && size(node.outputs[0]) > (1U << 16U)) || !ops::is_pure(graph_, id))
            return false;
        const std::vector<Tensor> results = ops::evaluate(node.op, node.attributes, inputs, node.outputs.size());
        for (std::size_t slot = 0; slot < node.outputs.size(); ++slot)
            if (graph_[node.outputs[slot]].is_used())
                values_[node.outputs[slot].index] = program_.constant(results[slot]);
        return true;
    }

    bool fold_shape(const ir::Node& node) {
        const ir::Facts& result = graph_[node.outputs[0]].facts;
        if (!result.elements)
            return false;
        Dims elements;
        for (const ir::Dim& element : *result.elements)
            elements.push_back(element.value());
        values_[node.outputs[0].index] = program_.constant(Tensor::list(elements).reshaped(result.shape.sizes()));
        return true;
    }

    bool lower_node(ir::NodeId id) {
        const ir::Node& node = graph_[id];
        const Lowerer lowerer = find_lowerer(node.op);
        if (lowerer == nullptr || node.legacy)
            return false;
        const bool takes_empty = node.op.is("Concat") || node.op.is("Resize") || node.op.is("ConstantOfShape") ||
                                 node.op.is("CastLike") || ops::traits(node.op).reshape;
        for (const ir::ValueId operand : node.operands) {
            if (!operand)
                continue;
            const bool is_list =
                graph_[operand].facts.constant && operand != node.operands[0] && ops::traits(node.op).reduce;
            if (!is_compiled(graph_[operand].facts.dtype) || (size(operand) == 0 && !takes_empty && !is_list))
                return false;
        }
        if (!is_compiled(graph_[node.outputs[0]].facts.dtype))
            return false;
        Lowering lowering(graph_, id, options_, program_, values_);
        return lowerer(lowering);
    }

    void interpret(ir::NodeId id) {
        const ir::Node& node = graph_[id];
        Primitive call{.kind = Kind::external, .shape = {0}};
        for (const ir::ValueId operand : node.operands)
            if (operand)
                call.operands.push_back(values_[operand.index]);
        const TensorId external = program_.add(std::move(call));
        for (std::size_t slot = 0; slot < node.outputs.size(); ++slot)
            if (graph_[node.outputs[slot]].is_used())
                define(node.outputs[slot], Kind::result, slot, {external});
    }

    const ir::Graph& graph_;
    const Options& options_;
    Program program_;
    std::vector<TensorId> values_;
};

} // namespace

Lowering::Lowering(const ir::Graph& graph, ir::NodeId node, const Options& options, Program& program,
                   std::vector<TensorId>& values)
    : node(graph[node]), attributes(graph[node].attributes), options(options), program(program), graph_(graph),
      values_(values) {}

Tensor Lowering::constant(std::size_t input) const {
    return has(input) ? program[in(input)].constant : Tensor();
}

Dims Lowering::result_shape(std::size_t output) const {
    return graph_[node.outputs[output]].facts.shape.sizes();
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

TensorId Lowering::positions(const Dims& shape, std::size_t axis) {
    Dims along(shape.size(), 1);
    along[axis] = shape[axis];
    return program.constant(Tensor::from_ints(DType::i64, along, iota(shape[axis])));
}

Dims Lowering::order_of(TensorId tensor) const {
    const Primitive& view = program[tensor];
    return view.kind == Kind::transpose && view.glue ? inverse(view.axes) : iota(view.shape.size());
}

Dims Lowering::common_order() const {
    const Dims result = result_shape();
    Dims best = iota(result.size());
    Int largest = 0;
    for (std::size_t input = 0; input < input_count(); ++input) {
        if (!has(input) || shape(input).size() != result.size() || order_of(in(input)) == iota(result.size()))
            continue;
        if (const Int size = program[in(input)].size(); size > largest) {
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

bool Lowering::give(TensorId tensor, std::size_t output) {
    values_[node.outputs[output].index] = program.reshape(tensor, result_shape(output));
    return true;
}

bool Lowering::give_from(TensorId tensor, const Dims& order, std::size_t output) {
    return give(program.transpose(tensor, inverse(order)), output);
}

bool has_lowering(ir::Op op) {
    return find_lowerer(op) != nullptr;
}

Program lower(const ir::Graph& graph, const Options& options) {
    return GraphLowerer(graph, options).run();
}

} // namespace reweave::fusion
