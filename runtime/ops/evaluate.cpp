// Runs an operator by inferring it on its actual inputs, which checks them, and calling its kernel.
#include "graph/model.hpp"
#include "io/libonnx.hpp"
#include "ops/control.hpp"
#include "ops/externs.hpp"
#include "ops/float8.hpp"
#include "ops/ml.hpp"
#include "ops/nibbles.hpp"
#include "ops/strings.hpp"
#include "schema/schema.hpp"
#include "support/hash.hpp"

#include <algorithm>

namespace reweave::ops {
namespace {

/// What rules out the node whatever its inputs are.
std::optional<std::string> why_not_runnable(const ir::Node& node) {
    if (node.legacy)
        return cat("unsupported form of the operator ", node.op, ", from an old opset");
    if (!node.callee && schema::find(node.op) == nullptr && !runs_as_ml(node.op))
        return cat("unsupported operator ", quote(to_string(node.op)));
    return std::nullopt;
}

bool can_compute(const Definition* definition, DType type) {
    return is_plain(type) || type == DType::undefined ||
           (definition != nullptr &&
            ((definition->float8 && is_float8(type)) || (definition->nibbles && is_nibble(type))));
}

std::optional<std::string> why_unsupported(const ir::Graph& graph) {
    for (const ir::NodeId id : graph.order())
        if (std::optional<std::string> reason = ops::why_unsupported(graph, id))
            return reason;
    return std::nullopt;
}

std::vector<Tensor> tensors_of(std::span<const Datum> data) {
    std::vector<Tensor> tensors(data.size());
    for (std::size_t i = 0; i < data.size(); ++i) {
        if (data[i].sequence)
            fail<Unsupported>("unsupported sequence where a tensor is expected");
        tensors[i] = data[i].tensor;
    }
    return tensors;
}

std::vector<Datum> data_of(std::span<const Tensor> tensors) {
    std::vector<Datum> data(tensors.size());
    for (std::size_t i = 0; i < tensors.size(); ++i)
        data[i].tensor = tensors[i];
    return data;
}

bool is_empty(const Facts& facts) {
    return facts.shape.is_static() && std::ranges::count(facts.shape.dims(), Dim(0)) > 0;
}

void run_function_body(const Call& call, std::span<const Tensor> inputs) {
    const auto body = io::function_body(call.op, call.attributes, call.inputs, call.results.size());
    if (!body || body->outputs().size() < call.results.size())
        fail<Unsupported>("unsupported operator ", quote(to_string(call.op)));
    const std::vector<Tensor> results = tensors_of(evaluate_body(*body, data_of(inputs), {}, call.context));
    std::copy_n(results.begin(), call.results.size(), call.results.begin());
}

/// The meaning is made anew from the data, so it need not know a size before it runs.
std::vector<Datum> evaluate_extern(const ir::Graph& graph, ir::NodeId id, std::span<const Datum> operands,
                                   const Context& context) {
    const ir::Node& node = graph[id];
    std::vector<Facts> facts(operands.size());
    std::vector<const Facts*> inputs(operands.size());
    for (std::size_t i = 0; i < operands.size(); ++i) {
        if (operands[i].tensor)
            inputs[i] = &(facts[i] = Facts::of(operands[i].tensor));
        else if (operands[i].sequence)
            inputs[i] = &graph[node.operands[i]].facts;
    }
    const Expansion expansion = meaning_of(node)->expand(node, inputs, 0);
    if (const std::optional<std::string> reason = why_incomplete(graph, id, expansion))
        throw Unsupported(*reason);
    const std::vector<Datum> stated = evaluate_body(expansion.body, operands, {}, context);
    std::vector<Datum> results(node.outputs.size());
    for (std::size_t slot = 0, next = 0; slot < results.size(); ++slot)
        if (expansion.results[slot])
            results[slot] = stated[next++];
    return results;
}

/// Rethrows the current exception with the node's name in front.
[[noreturn]] void blame(const ir::Graph& graph, ir::NodeId node) {
    const std::string where = ir::describe(graph, node) + ": ";
    try {
        throw;
    } catch (const Unsupported& error) {
        throw Unsupported(where + error.what());
    } catch (const TypeError& error) {
        throw TypeError(where + error.what());
    } catch (const InternalError& error) {
        throw InternalError(where + error.what());
    } catch (const Error& error) {
        throw Error(where + error.what());
    }
}

} // namespace

Context Context::trip(std::int64_t index) const {
    return {mix(stream, static_cast<std::uint64_t>(index) + 1), poll, strict};
}

std::vector<Tensor> evaluate(ir::Op op, const ir::Attributes& attributes, std::span<const Tensor> inputs,
                             std::size_t outputs, const Context& context) {
    if (runs_as_ml(op))
        return evaluate_ml(op, attributes, inputs, outputs);
    if (schema::find(op) == nullptr)
        fail<Unsupported>("unsupported operator ", quote(to_string(op)));
    if (std::optional<std::vector<Tensor>> results = evaluate_on_strings(op, attributes, inputs, outputs))
        return std::move(*results);
    std::vector<Facts> facts(inputs.size() + outputs);
    std::vector<const Facts*> given(inputs.size());
    const Definition* definition = find_definition(op);
    for (std::size_t i = 0; i < inputs.size(); ++i) {
        if (!inputs[i])
            continue;
        if (!can_compute(definition, inputs[i].dtype()))
            fail<Unsupported>("unsupported element type ", inputs[i].dtype(), " for ", op);
        facts[i] = Facts::of(inputs[i]);
        given[i] = &facts[i];
    }
    if (definition != nullptr && definition->evaluate_data != nullptr)
        return tensors_of(std::vector{definition->evaluate_data(attributes, data_of(inputs))});

    std::vector<Tensor> results(outputs);
    const std::size_t first_operand = definition != nullptr ? definition->first_operand : 0;
    const Call call{{op, attributes, given, std::span(facts).last(outputs), first_operand}, results, context};
    try {
        infer_shapes(call, definition);
        for (const Facts& output : call.outputs) {
            if (!can_compute(definition, output.dtype))
                fail<Unsupported>("unsupported element type ", output.dtype, " for ", op);
            if (std::ranges::any_of(output.shape.dims(), ir::is_arbitrary))
                fail("the size of the result overflows");
            if (output.shape.is_static())
                element_count(output.shape.sizes());
        }
        if (std::ranges::all_of(call.outputs, is_empty))
            for (std::size_t slot = 0; slot < outputs; ++slot)
                results[slot] = call.zeros(slot);
        else if (definition != nullptr && definition->evaluate)
            definition->evaluate(call);
        else
            run_function_body(call, inputs);
    } catch (const std::bad_alloc&) {
        fail("not enough memory to evaluate ", op);
    } catch (const std::length_error&) {
        fail("not enough memory to evaluate ", op);
    }
    return results;
}

std::vector<Datum> evaluate(const ir::Graph& graph, ir::NodeId id, std::span<const Datum> operands,
                            const Context& context) {
    const ir::Node& node = graph[id];
    if (operands.size() != node.operands.size())
        fail<InternalError>("the node has ", node.operands.size(), " operands, not ", operands.size());
    if (meaning_of(node) != nullptr)
        return evaluate_extern(graph, id, operands, context);
    if (const std::optional<std::string> reason = why_not_runnable(node))
        throw Unsupported(*reason);
    if (node.callee) {
        std::vector<Datum> results =
            evaluate_body(ir::instantiate(*node.callee, node.attributes), operands, {}, context);
        results.resize(node.outputs.size());
        return results;
    }
    if (node.bodies.empty())
        return evaluate(node.op, node.attributes, operands, node.outputs.size(), context);
    return evaluate_control(node, operands, context,
                            [&](std::size_t body, auto inputs, auto captures, const Context& inner) {
                                return evaluate_body(node.bodies[body].graph, inputs, captures, inner);
                            });
}

std::vector<Datum> evaluate(ir::Op op, const ir::Attributes& attributes, std::span<const Datum> inputs,
                            std::size_t outputs, const Context& context) {
    if (op.is("Identity") && inputs.size() == 1)
        return {inputs[0]};
    if (const Definition* definition = find_definition(op); definition && definition->evaluate_data)
        return {definition->evaluate_data(attributes, inputs)};
    if (schema::find(op) == nullptr) {
        ir::Graph graph;
        std::vector<ir::ValueId> operands;
        for (const Datum& input : inputs)
            operands.push_back(input.tensor ? graph.add_constant(input.tensor) : ir::ValueId());
        if (const ir::NodeId id = graph.add_node(op, operands, outputs, attributes); meaning_of(graph[id]) != nullptr)
            return evaluate_extern(graph, id, inputs, context);
    }
    return data_of(evaluate(op, attributes, tensors_of(inputs), outputs, context));
}

std::vector<Datum> evaluate_body(const ir::Graph& body, std::span<const Datum> inputs, std::span<const Datum> captures,
                                 const Context& context, const Observer& observe) {
    std::vector<Datum> values(body.value_limit());
    for (std::size_t i = 0; i < std::min(inputs.size(), body.inputs().size()); ++i)
        values[body.inputs()[i].index] = inputs[i];
    for (std::size_t i = 0; i < std::min(captures.size(), body.captures().size()); ++i)
        values[body.captures()[i].index] = captures[i];
    // A value is let go of at its last use.
    std::vector<std::uint32_t> reads(body.value_limit());
    const auto read = [&](ir::ValueId id) -> Datum {
        if (!id)
            return {};
        const ir::Value& value = body[id];
        if (value.kind == ir::Value::Kind::constant)
            return {value.facts.constant};
        const bool last = ++reads[id.index] == value.uses.size() + value.output_count;
        return last ? std::move(values[id.index]) : values[id.index];
    };
    const auto poll = [&] {
        if (context.poll != nullptr)
            (*context.poll)();
    };
    poll(); // a body may have no nodes
    for (const ir::NodeId id : body.order()) {
        poll();
        const ir::Node& node = body[id];
        std::vector<Datum> data(node.operands.size());
        std::ranges::transform(node.operands, data.begin(), read);
        try {
            data = evaluate(body, id, data, context);
        } catch (const Error&) {
            blame(body, id);
        }
        for (std::size_t slot = 0; slot < std::min(data.size(), node.outputs.size()); ++slot) {
            if (observe && (data[slot].tensor || meaning_of(node) == nullptr))
                observe(node.outputs[slot], data[slot]);
            if (body[node.outputs[slot]].is_used())
                values[node.outputs[slot].index] = std::move(data[slot]);
        }
    }
    std::vector<Datum> outputs(body.outputs().size());
    std::ranges::transform(body.outputs(), outputs.begin(), read, &ir::Graph::Output::value);
    return outputs;
}

std::vector<Tensor> evaluate(const ir::Graph& graph, std::span<const Tensor> inputs, const Observer& observe,
                             const Context& context) {
    if (inputs.size() != graph.inputs().size())
        fail("the graph has ", graph.inputs().size(), " inputs, but ", inputs.size(), " were given");
    const std::vector<Datum> outputs = evaluate_body(graph, data_of(inputs), {}, context, observe);
    for (std::size_t i = 0; i < outputs.size(); ++i)
        if (!outputs[i].tensor)
            fail<Unsupported>("unsupported output ", quote(graph.outputs()[i].name), ": it is not a tensor");
    return tensors_of(outputs);
}

std::optional<std::string> why_unsupported(const ir::Graph& graph, ir::NodeId id) {
    const ir::Node& node = graph[id];
    if (meaning_of(node) != nullptr) {
        const Expansion expansion = expand(graph, id);
        std::optional<std::string> reason = why_incomplete(graph, id, expansion);
        return reason ? reason : why_unsupported(expansion.body);
    }
    if (std::optional<std::string> reason = why_not_runnable(node))
        return reason;
    if (runs_as_ml(node.op))
        return std::nullopt;
    const Definition* definition = find_definition(node.op);
    const bool has_strings =
        node.input(0) && !node.outputs.empty() &&
        takes_strings(node.op, graph[node.input(0)].facts.dtype, graph[node.outputs[0]].facts.dtype);
    for (const auto* values : {&node.operands, &node.outputs})
        for (const ir::ValueId value : *values)
            if (value && !can_compute(definition, graph[value].facts.dtype) &&
                !(has_strings && graph[value].facts.dtype == DType::string))
                return cat("unsupported element type ", graph[value].facts.dtype, " for ", node.op);
    if (node.callee)
        return why_unsupported(node.callee->body);
    for (const ir::Body& body : node.bodies)
        if (std::optional<std::string> reason = why_unsupported(body.graph))
            return reason;
    const bool has_kernel = definition != nullptr && (definition->evaluate || definition->evaluate_data != nullptr);
    if (has_kernel || !node.bodies.empty() || schema::find(node.op)->has_function_body)
        return std::nullopt;
    return cat("unsupported operator ", quote(to_string(node.op)));
}

} // namespace reweave::ops
