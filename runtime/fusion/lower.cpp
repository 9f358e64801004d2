#include "fusion/lower.hpp"

#include "fusion/lowering.hpp"
#include "fusion/markers.hpp"
#include "ops/evaluate.hpp"
#include "ops/fragility.hpp"
#include "ops/traits.hpp"
#include "support/text.hpp"

#include <algorithm>

namespace reweave::fusion {
namespace {

const LowererEntry* find_lowerer(ir::Op op) {
    static const Lowerers table = [] {
        Lowerers all;
        for (const auto add : {add_elementwise, add_movement, add_indexing, add_reductions, add_products, add_coded,
                               add_quantizers, add_windows, add_attention, add_recurrent, add_einsum})
            add(all);
        return all;
    }();
    // A rule numbers its `op` where other attributes give it another body: `ScaledProduct_2`.
    const std::string name = op.domain() == markers::domain ? op.name().substr(0, op.name().find('_')) : op.name();
    const auto found = table.find(cat(op.domain(), op.domain().empty() ? "" : ".", name));
    return found != table.end() ? &found->second : nullptr;
}

/// Kernels only move and convert the 16-bit floats; `widen` has taken the arithmetic out of them.
bool is_compiled(DType type, ir::Op op) {
    constexpr std::array converters{"Cast", "CastLike", "ConstantOfShape", "QuantizeLinear", "DequantizeLinear"};
    return is_plain(type) && (!is_half(type) || (ops::only_moves(op) && !op.name().starts_with("Scatter")) ||
                              std::ranges::any_of(converters, [&](const char* name) { return op.is(name); }));
}

class GraphLowerer {
  public:
    GraphLowerer(const ir::Graph& graph, Symbols symbols, const Options& options)
        : graph_(graph), options_(options), program_(std::move(symbols)), values_(graph.value_limit(), no_tensor),
          is_bound_(program_.symbols.all().size()), fragility_(graph) {}

    Program run(std::size_t outputs) {
        for (std::size_t slot = 0; slot < graph_.inputs().size(); ++slot)
            if (graph_[graph_.inputs()[slot]].is_used())
                define(graph_.inputs()[slot], Kind::input, slot, {});
        for (const ir::NodeId node : graph_.order()) {
            program_.origin = node;
            program_.rounds_each_step = !graph_[node].outputs.empty() && fragility_.is_fragile(graph_[node].outputs[0]);
            program_.symbols.subject = ir::describe(graph_, node);
            require_sane_sizes(node);
            for (const ir::ValueId operand : graph_[node].operands)
                if (operand)
                    tensor_of(operand);
            if (graph_[node].op == markers::sized())
                lower_sized(node);
            else if (graph_[node].op == markers::assumed())
                lower_assumed(graph_[node]);
            else if (graph_[node].op == markers::widened())
                values_[graph_[node].outputs[0].index] = program_.cast(tensor_of(graph_[node].operands[0]), DType::f32);
            else if (graph_[node].op == markers::guarded())
                lower_guarded(graph_[node]);
            else if (!lower_sizes(graph_[node]) && !lower_empty(node) && !fold(node) && !lower_node(node))
                interpret(node);
        }
        for (std::size_t slot = 0; slot < outputs; ++slot) {
            const TensorId tensor = tensor_of(graph_.outputs()[slot].value);
            program_.outputs.push_back({program_.unshaped(tensor), program_[tensor].shape});
        }
        program_.remove_dead();
        return std::move(program_);
    }

  private:
    /// Beyond any memory, and small enough that no product of a size and a stride overflows.
    void require_sane_sizes(ir::NodeId node) const {
        for (const ir::ValueId output : graph_[node].outputs)
            if (const ir::Facts& facts = graph_[output].facts; graph_[output].is_used() && facts.shape.is_static())
                if (element_count(facts.shape.sizes()) > (std::size_t{1} << 44U))
                    fail(ir::describe(graph_, node), " makes ", facts, ", which needs more memory than there is");
    }

    TensorId tensor_of(ir::ValueId value) {
        if (values_[value.index] == no_tensor)
            values_[value.index] = program_.constant(graph_[value].facts.constant);
        return values_[value.index];
    }

    /// Whether it is a plain tensor, whose sizes have expressions.
    [[nodiscard]] bool is_sized(ir::ValueId value) const {
        const ir::Facts& facts = graph_[value].facts;
        return facts.kind == ir::Facts::Kind::tensor && is_plain(facts.dtype) && facts.shape.has_rank() &&
               std::ranges::all_of(declared_shape(graph_, value), ir::is_computable);
    }

    /// The symbols that the axes of a node's output are the first to give values to; -1 for the others.
    [[nodiscard]] Dims unbound_axes(ir::ValueId value) const {
        const ir::Node* marker = markers::sizer_of(graph_, value);
        Dims numbers = marker != nullptr ? marker->attributes.get_ints("axes") : Dims();
        std::ranges::replace_if(numbers, [&](Int number) { return number >= 0 && is_bound_[number]; }, -1);
        return numbers;
    }

    Dims bind(Dims numbers) {
        for (Int& number : numbers) {
            if (number >= 0 && is_bound_[number])
                number = -1;
            else if (number >= 0)
                is_bound_[number] = true;
        }
        return numbers;
    }

    void define(ir::ValueId value, Kind kind, std::size_t slot, std::vector<TensorId> operands) {
        Primitive source{.kind = kind, .dtype = graph_[value].facts.dtype, .operands = std::move(operands)};
        source.axis = static_cast<Int>(slot);
        source.opaque = !is_sized(value);
        if (!source.opaque)
            source.shape = declared_shape(graph_, value);
        source.symbols = bind(unbound_axes(value));
        values_[value.index] = program_.add(std::move(source));
    }

    void read(TensorId list, Dims numbers) {
        if (std::ranges::any_of(numbers, [](Int number) { return number >= 0; }))
            program_.add({.kind = Kind::read, .shape = {0}, .operands = {list}, .symbols = std::move(numbers)});
    }

    void lower_sized(ir::NodeId id) {
        const ir::Node& node = graph_[id];
        TensorId tensor = values_[node.operands[0].index];
        if (!program_[tensor].opaque) {
            read(tensor, bind(node.attributes.get_ints("elements")));
            const Sizes shape = program_[tensor].shape;
            if (const Dims numbers = node.attributes.get_ints("axes"); !numbers.empty())
                read(program_.list(DType::i64, {std::ssize(shape)}, shape), bind(numbers));
            Lowering lowering(graph_, id, options_, program_, values_);
            tensor = lowering.fit(tensor, graph_[node.outputs[0]].facts.shape.dims());
        }
        values_[node.outputs[0].index] = tensor;
    }

    void lower_assumed(const ir::Node& node) {
        const Size holds = program_.symbols.of_data();
        is_bound_.push_back(true);
        read(program_.cast(values_[node.operands[0].index], DType::i64), {std::ssize(program_.symbols.all()) - 1});
        if (!program_.symbols.guess_equal(holds, 1))
            fail<TooGeneral>("no guess may be made");
    }

    /// The attention's own lowering has seen the marker.
    void lower_guarded(const ir::Node& node) {
        TensorId tensor = values_[node.operands[0].index];
        if (program_[tensor].kind == Kind::result) // unless it was left to the reference engine
            tensor = program_.map(Scalar::select, {program_.map(Scalar::equal, {tensor, tensor}), tensor,
                                                   values_[node.operands[1].index]});
        values_[node.outputs[0].index] = tensor;
    }

    bool lower_sizes(const ir::Node& node) {
        const ir::Facts& facts = graph_[node.outputs[0]].facts;
        if (node.outputs.size() != 1 || !facts.elements || !facts.shape.is_static() ||
            !std::ranges::all_of(*facts.elements, ir::is_computable))
            return false;
        values_[node.outputs[0].index] = program_.list(facts.dtype, facts.shape.sizes(), *facts.elements);
        return true;
    }

    /// Outputs with no elements are constants. True if there are no others.
    bool lower_empty(ir::NodeId node) {
        bool all = true;
        for (const ir::ValueId output : graph_[node].outputs) {
            if (!graph_[output].is_used())
                continue;
            const Sizes& shape = declared_shape(graph_, output);
            const DType type = graph_[output].facts.dtype;
            if (!is_sized(output) || product(shape) != 0 || !is_decided(output))
                all = false;
            else
                values_[output.index] =
                    program_.table(type, shape, shape, [type](const Dims& dims) { return Tensor::zeros(type, dims); });
        }
        return all;
    }

    /// Whether its shape is known before its node has run.
    [[nodiscard]] bool is_decided(ir::ValueId value) const {
        return std::ranges::all_of(unbound_axes(value), [](Int number) { return number < 0; });
    }

    /// Evaluates what the rewriter leaves unfolded to keep files small, unless it is a mere fill.
    bool fold(ir::NodeId id) {
        const ir::Node& node = graph_[id];
        std::vector<Tensor> inputs;
        for (const ir::ValueId operand : node.operands) {
            inputs.push_back(operand ? program_[values_[operand.index]].constant : Tensor());
            if (operand && !inputs.back())
                return false;
        }
        for (const ir::ValueId output : node.outputs)
            if (graph_[output].is_used() && !(is_sized(output) && graph_[output].facts.shape.is_static()))
                return false;
        const bool grows = node.op.is("Expand") || node.op.is("ConstantOfShape") || node.op.is("Tile");
        if ((grows && element_count(graph_[node.outputs[0]].facts.shape.sizes()) > (1U << 16U)) ||
            !node.bodies.empty() || !node.op.domain().empty() || !ops::is_pure(graph_, id))
            return false;
        const std::vector<Tensor> results = ops::evaluate(node.op, node.attributes, inputs, node.outputs.size());
        for (std::size_t slot = 0; slot < node.outputs.size(); ++slot)
            if (graph_[node.outputs[slot]].is_used())
                values_[node.outputs[slot].index] = program_.constant(results[slot]);
        return true;
    }

    [[nodiscard]] bool has_compiled_ends(const ir::Node& node) const {
        const bool takes_empty = node.op.is("Concat") || node.op.is("Resize") || node.op.is("ConstantOfShape") ||
                                 node.op.is("CastLike") || node.op.is("Attention") || ops::traits(node.op).reshape;
        for (const ir::ValueId operand : node.operands) {
            if (!operand)
                continue;
            const Primitive& tensor = program_[values_[operand.index]];
            const bool is_list = tensor.constant && operand != node.operands[0] && ops::traits(node.op).reduce;
            if (tensor.constant && !node.op.domain().empty()) // codes and scales, which only packing reads
                continue;
            if (tensor.opaque || !is_compiled(tensor.dtype, node.op) || (tensor.size == 0 && !takes_empty && !is_list))
                return false;
        }
        return std::ranges::all_of(node.outputs, [&](ir::ValueId output) {
            return !graph_[output].is_used() ||
                   (is_sized(output) && is_compiled(graph_[output].facts.dtype, node.op) && is_decided(output));
        });
    }

    bool lower_node(ir::NodeId id) {
        const ir::Node& node = graph_[id];
        const LowererEntry* lowerer = find_lowerer(node.op);
        if (lowerer == nullptr || node.legacy || !has_compiled_ends(node))
            return false;
        const std::size_t guards = program_.symbols.guards().size();
        try {
            Lowering lowering(graph_, id, options_, program_, values_);
            lowering.is_read_exactly = fragility_.is_read_exactly(node.outputs[0]);
            if (lowerer->lower(lowering))
                return true;
        } catch (const TooGeneral&) { // NOLINT(bugprone-empty-catch): the reference engine takes any size
        }
        program_.symbols.keep_guards(guards);
        return false;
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
    /// By symbol.
    std::vector<bool> is_bound_;
    ops::Fragility fragility_;
};

} // namespace

bool has_lowering(ir::Op op) {
    return find_lowerer(op) != nullptr;
}

Shaping shaping_need(ir::Op op, std::size_t input) {
    const LowererEntry& entry = *find_lowerer(op);
    const auto has = [&](unsigned bits) { return input < 8 && (bits >> input & 1U) != 0; };
    return has(entry.plain) || ops::traits(op).elementwise ? Shaping::none
           : has(entry.sizes)                              ? Shaping::sizes
                                                           : Shaping::structure;
}

Program lower(const ir::Graph& graph, std::size_t outputs, Symbols symbols, const Options& options) {
    return GraphLowerer(graph, std::move(symbols), options).run(outputs);
}

} // namespace reweave::fusion
