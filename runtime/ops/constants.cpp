#include "ops/constants.hpp"

#include "ops/evaluate.hpp"
#include "ops/nibbles.hpp"
#include "ops/traits.hpp"

#include <reweave/error.hpp>

#include <algorithm>

namespace reweave::ops {
namespace {

/// A constant this small is always worth a node.
constexpr double free_bytes = 4096;
/// About a second of the reference engine.
constexpr double max_flops = 2e9;

/// Negative if an output is no tensor of a plain or 4-bit type. A size that depends on the data is taken as nothing:
/// with constant inputs, only operators that select from those have one.
double predicted_bytes(const ir::Graph& graph, const ir::Node& node) {
    double total = 0;
    for (const ir::ValueId output : node.outputs) {
        const ir::Facts& facts = graph[output].facts;
        if (facts.kind != ir::Facts::Kind::tensor || !(is_plain(facts.dtype) || is_nibble(facts.dtype)))
            return -1;
        double bytes = is_nibble(facts.dtype) ? 0.5 : static_cast<double>(size_of(facts.dtype));
        for (const ir::Dim& dim : facts.shape.dims())
            bytes *= static_cast<double>(dim.value());
        total += bytes;
    }
    return total;
}

} // namespace

std::size_t constant_bytes(const ir::Graph& graph, ir::NodeId node) {
    std::vector<ir::ValueId> constants;
    for (const ir::ValueId operand : graph[node].operands)
        if (operand && graph[operand].facts.constant)
            constants.push_back(operand);
    std::ranges::sort(constants);
    std::size_t total = 0;
    for (std::size_t i = 0; i < constants.size(); ++i)
        if (i == 0 || constants[i] != constants[i - 1])
            total += graph[constants[i]].facts.constant.bytes().size();
    return total;
}

std::vector<Tensor> evaluate_constant(const ir::Graph& graph, ir::NodeId id, std::size_t max_bytes) {
    const ir::Node& node = graph[id];
    if (!std::ranges::all_of(node.operands, [&](ir::ValueId value) { return !value || graph[value].facts.constant; }))
        return {};
    // A body or a function may loop for any length of time.
    if (node.legacy || !node.bodies.empty() || node.callee || node.op.name() == "DequantizeLinear" ||
        !is_pure(graph, id))
        return {};
    const double limit = static_cast<double>(max_bytes) + free_bytes;
    const double predicted = predicted_bytes(graph, node);
    if (predicted < 0 || predicted > limit || cost(graph, id).flops > max_flops)
        return {};

    std::vector<Datum> inputs;
    inputs.reserve(node.operands.size());
    for (const ir::ValueId operand : node.operands)
        inputs.push_back({operand ? graph[operand].facts.constant : Tensor()});
    try {
        std::vector<Tensor> outputs;
        for (Datum& result : evaluate(graph, id, inputs, {.strict = true}))
            outputs.push_back(std::move(result.tensor));
        double total = 0;
        for (const Tensor& output : outputs)
            total += output ? static_cast<double>(output.bytes().size()) : limit + 1;
        return total <= limit && outputs.size() == node.outputs.size() ? outputs : std::vector<Tensor>();
    } catch (const Error&) { // the node stays, and fails in the same way if it is ever run
        return {};
    }
}

} // namespace reweave::ops
