// The table of all definitions, and the questions that it answers directly.
#include "graph/model.hpp"
#include "ops/definition.hpp"
#include "ops/externs.hpp"
#include "schema/schema.hpp"

#include <algorithm>

namespace reweave::ops {
namespace {

/// By `Op::index()`; a gap has no name.
std::vector<Definition> all_definitions() {
    std::vector<Definition> table;
    for (const auto family :
         {unary_operators, binary_operators, layout_operators, slicing_operators, indexing_operators,
          generator_operators, reduction_operators, normalization_operators, matrix_operators, convolution_operators,
          pooling_operators, sequence_operators, resize_operators, sampling_operators, quantization_operators,
          selection_operators, einsum_operators, recurrent_operators, signal_operators}) {
        for (Definition& definition : family()) {
            const std::size_t index = ir::Op(definition.name).index();
            table.resize(std::max(table.size(), index + 1));
            table[index] = std::move(definition);
        }
    }
    return table;
}

bool is_pure(const ir::Graph& graph) {
    for (std::uint32_t i = 0; i < graph.node_limit(); ++i)
        if (!graph[ir::NodeId{i}].removed && !ops::is_pure(graph, ir::NodeId{i}))
            return false;
    return true;
}

bool may_be_training(const ir::Graph& graph, const ir::Node& dropout) {
    if (!dropout.input(2))
        return dropout.legacy;
    const Tensor& mode = graph[dropout.input(2)].facts.constant;
    return !mode || mode.size() != 1 || mode.int_at(0) != 0;
}

double bytes_of(const Facts& facts) {
    return typical_count(facts.shape) * static_cast<double>(is_plain(facts.dtype) ? size_of(facts.dtype) : 4);
}

std::vector<const Facts*> facts_of(const ir::Graph& graph, std::span<const ir::ValueId> values) {
    std::vector<const Facts*> facts(values.size());
    for (std::size_t i = 0; i < values.size(); ++i)
        facts[i] = values[i] ? &graph[values[i]].facts : nullptr;
    return facts;
}

} // namespace

const Definition* find_definition(ir::Op op) {
    static const std::vector<Definition> table = all_definitions();
    return op.index() < table.size() && !table[op.index()].name.empty() ? &table[op.index()] : nullptr;
}

const Traits& traits(ir::Op op) {
    const Definition* definition = find_definition(op);
    return definition != nullptr ? definition->traits : opaque;
}

std::size_t first_sizing_input(ir::Op op) {
    const Definition* definition = find_definition(op);
    return definition != nullptr ? definition->first_operand : 0;
}

bool only_moves(ir::Op op) {
    const Definition* definition = find_definition(op);
    return definition != nullptr && (definition->moved != 0 || definition->traits.layout || definition->traits.reshape);
}

bool is_pure(const ir::Graph& graph, ir::NodeId id) {
    const ir::Node& node = graph[id];
    if (node.callee)
        return is_pure(node.callee->body);
    if (const Definition* definition = find_definition(node.op))
        return !definition->random || (node.op.is("Dropout") && !may_be_training(graph, node));
    if (meaning_of(node) != nullptr) {
        const Expansion expansion = expand(graph, id);
        return !why_incomplete(graph, id, expansion) && is_pure(expansion.body);
    }
    return schema::find(node.op) != nullptr &&
           std::ranges::all_of(node.bodies, [](const ir::Body& body) { return is_pure(body.graph); });
}

Cost cost(ir::Op op, const ir::Attributes& attributes, std::span<const Facts* const> inputs,
          std::span<const Facts* const> outputs) {
    const Definition* definition = find_definition(op);
    if (definition != nullptr && definition->traits.reshape)
        return {};
    Cost total;
    for (const Facts* output : outputs) {
        if (output != nullptr) {
            total.bytes += bytes_of(*output);
            total.flops = std::max(total.flops, typical_count(output->shape));
        }
    }
    const double written = total.bytes;
    if (op.is("Shape") || op.is("Size"))
        return {0, written};
    const bool moves = definition != nullptr && definition->moved != 0;
    for (const Facts* input : inputs) {
        if (input != nullptr) {
            // A gather or a slice reads no more than it writes.
            total.bytes += moves ? std::min(written, bytes_of(*input)) : bytes_of(*input);
            total.flops = std::max(total.flops, typical_count(input->shape));
        }
    }
    if (moves) {
        total.flops = 0;
    } else if (definition != nullptr && definition->flops != nullptr && !outputs.empty() && outputs[0] != nullptr) {
        Facts result = *outputs[0];
        total.flops = definition->flops({op, attributes, inputs, {&result, 1}});
    }
    return total;
}

Cost cost(const ir::Graph& graph, ir::NodeId id) {
    const ir::Node& node = graph[id];
    const std::vector<const Facts*> inputs = facts_of(graph, node.inputs());
    // A legacy node need not have the inputs that the definition reads.
    Cost total = cost(node.legacy ? ir::Op() : node.op, node.attributes, inputs, facts_of(graph, node.outputs));
    if (meaning_of(node) != nullptr) { // one kernel does the arithmetic of all the meaning
        if (const Expansion expansion = expand(graph, id); expansion && !expansion.types_only) {
            total.flops = 0;
            for (const ir::NodeId inner : expansion.body.order())
                total.flops += cost(expansion.body, inner).flops;
        }
    }
    for (const ir::Body& body : node.bodies) {
        for (const ir::NodeId inner : body.graph.order()) {
            const Cost part = cost(body.graph, inner);
            total.flops += part.flops;
            total.bytes += part.bytes;
        }
    }
    return total;
}

} // namespace reweave::ops
