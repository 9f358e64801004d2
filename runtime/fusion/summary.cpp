#include "fusion/summary.hpp"

#include "fusion/loads.hpp"
#include "fusion/lower.hpp"
#include "fusion/lowering.hpp"
#include "fusion/markers.hpp"
#include "ops/traits.hpp"

#include <algorithm>

namespace reweave::fusion {
namespace {

double value_of(const Size& size, const SymbolValues& values) {
    const auto symbol = [&](const std::string& name) { return name.empty() ? 1.0 : values[Symbols::number(name)]; };
    return std::clamp(ir::approximate(size, symbol), 0.0, 0x1p62);
}

SymbolValues smallest_sizes(const Symbols& symbols) {
    SymbolValues values;
    for (const Symbols::Symbol& symbol : symbols.all()) {
        Dims arguments;
        for (const Size& parameter : symbol.parameters)
            arguments.push_back(static_cast<Int>(value_of(parameter, values)));
        try {
            values.push_back(symbol.formula ? symbol.formula(arguments) : 1);
        } catch (const Error&) { // the model does not take so small an input
            values.push_back(1);
        }
    }
    return values;
}

} // namespace

KernelSummary::KernelSummary(const PlannedGraph& planned, const FusionGroup& group)
    : operators(operator_names(planned.graph, group)), method(describe(planned.plan, group)), traffic_(group.traffic) {
    is_integer = std::ranges::any_of(group.stages, [&](const Stage& stage) {
        const Coding* coding = planned.plan.coding_of(stage);
        return coding != nullptr && coding->form != Coding::Form::scaled;
    });
    const ir::Graph& graph = planned.graph;
    const auto bare = [&](ir::ValueId value) -> std::optional<ir::Facts> {
        if (!value || !graph[value].facts.shape.has_rank())
            return value ? std::optional(ir::Facts::tensor(graph[value].facts.dtype, graph[value].facts.shape))
                         : std::nullopt;
        return ir::Facts::tensor(graph[value].facts.dtype, declared_shape(graph, value));
    };
    for (const ir::NodeId id : group.counted) {
        if (markers::is_marker(graph[id]) || graph[id].legacy)
            continue;
        Operation& operation = operations_.emplace_back(Operation{graph[id].op, graph[id].attributes});
        std::ranges::transform(graph[id].inputs(), std::back_inserter(operation.inputs), bare);
        std::ranges::transform(graph[id].outputs, std::back_inserter(operation.outputs), bare);
        if (is_plain_coded_lstm(graph, graph[id])) { // ONNX has the last two axes of its weights the other way round
            operation.op = ir::Op("LSTM");
            for (const std::size_t weights : {1, 2})
                operation.inputs[weights] =
                    ir::Facts::tensor(DType::f32, permute(declared_shape(graph, graph[id].input(weights)), {0, 2, 1}));
        } else if (!operation.op.domain().empty() && has_lowering(operation.op)) { // a product with coded weights
            operation.op = ir::Op("MatMul");
        }
    }
}

double KernelSummary::flops(const SymbolValues& values) const {
    const auto numbered = [&](std::vector<std::optional<ir::Facts>>& list) {
        std::vector<const ir::Facts*> all;
        for (std::optional<ir::Facts>& facts : list) {
            if (facts && facts->shape.has_rank()) {
                Sizes shape = facts->shape.dims();
                for (Size& size : shape)
                    size = static_cast<Int>(value_of(size, values));
                facts->shape = std::move(shape);
            }
            all.push_back(facts ? &*facts : nullptr);
        }
        return all;
    };
    double total = 0;
    for (Operation operation : operations_)
        total += ops::cost(operation.op, operation.attributes, numbered(operation.inputs), numbered(operation.outputs))
                     .flops;
    return total;
}

double KernelSummary::bytes(const SymbolValues& values) const {
    double total = 0;
    for (const auto& [read, whole] : traffic_)
        total += std::min(value_of(read, values), value_of(whole, values));
    return total;
}

std::vector<PlannedKernel> kernels_of(const PlannedGraph& planned) {
    const SymbolValues values = smallest_sizes(planned.plan.program.symbols);
    std::vector<PlannedKernel> kernels;
    for (const FusionGroup& group : planned.plan.groups)
        if (const KernelSummary summary(planned, group); group.is_listed)
            kernels.push_back(
                {group.nodes, summary.operators, summary.method, group.reason, summary.flops(values),
                 summary.bytes(values),
                 planned.plan.program[group.root()].is_outside()
                     ? 0
                     : choose_split(planned.plan.options.machine, typical_loads(planned.plan, group.stages)).cycles});
    return kernels;
}

std::vector<std::string> deferred_operators(const PlannedGraph& planned) {
    std::vector<std::string> names;
    for (const Control& control : planned.controls) {
        if (!control.node.bodies.empty())
            names.push_back(to_string(control.node.op));
        else
            for (const ir::NodeId id : control.bodies[0].order())
                names.push_back(to_string(control.bodies[0][id].op));
    }
    return names;
}

ir::Graph shown_graph(PlannedGraph planned) {
    ir::Graph& graph = planned.graph;
    std::vector<ir::Graph::Output> outputs = graph.outputs();
    outputs.resize(planned.plan.program.outputs.size());
    graph.set_outputs(std::move(outputs));
    for (const ir::NodeId id : graph.order()) {
        ir::Node& node = graph[id];
        if (node.op == markers::sized()) {
            if (node.attributes.has("axes"))
                graph[node.operands[0]].facts.shape = graph[node.outputs[0]].facts.shape;
            graph.replace_uses(node.outputs[0], node.operands[0]);
            graph.remove(id);
        } else if (node.op == markers::assumed() || node.op == markers::step()) {
            graph.remove(id);
        } else if (node.op == markers::widened()) {
            node.op = ir::Op("Cast");
        } else if (node.op == markers::control()) {
            const ir::Node& original = planned.controls[node.attributes.get_int("index", 0)].node;
            node.op = original.bodies.empty() ? node.op : original.op;
            node.attributes = original.attributes;
        }
    }
    return std::move(graph);
}

} // namespace reweave::fusion
