// Inference of one node or a graph: the checks that the schema implies, then the definition.
#include "ops/infer.hpp"

#include "graph/model.hpp"
#include "io/libonnx.hpp"
#include "ops/control.hpp"
#include "ops/externs.hpp"
#include "ops/ml.hpp"
#include "schema/schema.hpp"
#include "support/few.hpp"
#include "support/hash.hpp"

#include <algorithm>
#include <bit>

namespace reweave::ops {
namespace {

using schema::Parameter;
using schema::Schema;

const Parameter& parameter_at(const std::vector<Parameter>& parameters, std::size_t i) {
    return parameters[std::min(i, parameters.size() - 1)];
}

/// The type of the first of `limit` inputs that binds the parameter's type variable.
DType bound_type(const Site& site, const Schema& schema, const Parameter& parameter, std::size_t limit) {
    if (!parameter.type_variable.empty())
        for (std::size_t i = 0; i < limit; ++i)
            if (site.has(i) && site.dtype(i) != DType::undefined &&
                parameter_at(schema.inputs, i).type_variable == parameter.type_variable)
                return site.dtype(i);
    return DType::undefined;
}

void check_input(const Site& site, const Schema& schema, std::size_t i) {
    const Parameter& parameter = parameter_at(schema.inputs, i);
    if (!site.has(i)) {
        if (parameter.arity != Parameter::Arity::optional)
            fail<TypeError>(site.op, " needs its input ", quote(parameter.name));
        return;
    }
    const Facts& facts = *site.inputs[i];
    if (facts.kind == Facts::Kind::sequence && !parameter.non_tensor)
        fail<TypeError>("input ", quote(parameter.name), " of ", site.op, " cannot be a sequence");
    if (facts.kind != Facts::Kind::tensor || facts.dtype == DType::undefined)
        return;
    if ((parameter.types & schema::type_bit(facts.dtype)) == 0)
        fail<TypeError>("input ", quote(parameter.name), " of ", site.op, " cannot be ", facts.dtype);
    if (const DType bound = bound_type(site, schema, parameter, i); bound != DType::undefined && bound != facts.dtype)
        fail<TypeError>("the inputs of ", site.op, " must have one type, but are ", bound, " and ", facts.dtype);
}

void check_signature(const Site& site, const Schema& schema) {
    if (site.inputs.size() < schema.min_inputs || site.inputs.size() > schema.max_inputs)
        fail<TypeError>(site.op, " cannot have ", site.inputs.size(), " inputs");
    if (site.outputs.size() < std::max<std::size_t>(1, schema.min_outputs) || site.outputs.size() > schema.max_outputs)
        fail<TypeError>(site.op, " cannot have ", site.outputs.size(), " outputs");
    for (const schema::AttributeSchema& attribute : schema.attributes)
        if (attribute.required && !site.attributes.has(attribute.name))
            fail<TypeError>(site.op, " needs the attribute ", quote(attribute.name));
    for (std::size_t i = 0; i < site.inputs.size(); ++i)
        check_input(site, schema, i);
}

void infer_by_library(const Site& site, const Schema& schema) {
    // The library reads constants only, so elements that are known are handed over as constants.
    std::vector<Facts> known(site.inputs.size());
    std::vector<const Facts*> inputs(site.inputs.begin(), site.inputs.end());
    bool all_static = true;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
        if (!site.has(i))
            continue;
        all_static &= site.shape(i).is_static();
        if (const auto values = inputs[i]->elements ? site.ints(i) : std::nullopt) {
            known[i] = Facts::of(Tensor::from_ints(site.dtype(i), site.shape(i).sizes(), *values));
            inputs[i] = &known[i];
        }
    }
    std::vector<Facts> outputs = io::library_infer(site.op, site.attributes, inputs, site.outputs.size(), site.key());
    const bool complete = std::ranges::all_of(outputs, [](const Facts& facts) { return facts.shape.is_static(); });
    if (all_static && !complete && schema.has_function_body) {
        if (const auto body = io::function_body(site.op, site.attributes, inputs, outputs.size())) {
            const std::vector<Facts> inner = infer_function(*body, site.inputs, site.data_key(), 0);
            for (std::size_t i = 0; i < std::min(inner.size(), outputs.size()); ++i)
                if (inner[i].shape.is_static())
                    outputs[i].shape = inner[i].shape;
        }
    }
    std::ranges::move(outputs, site.outputs.begin());
}

void infer_into(ir::Op op, const ir::Attributes& attributes, std::span<const Facts* const> inputs,
                std::span<Facts> outputs) {
    const Definition* definition = find_definition(op);
    const Site site{op, attributes, inputs, outputs, definition != nullptr ? definition->first_operand : 0};
    infer_shapes(site, definition);
    if (definition != nullptr)
        infer_elements(site, *definition);
}

void assign(ir::Graph& graph, ir::NodeId node, std::span<Facts> facts) {
    for (std::size_t i = 0; i < facts.size(); ++i) {
        const ir::ValueId output = graph[node].outputs[i];
        Facts& stored = graph[output].facts = std::move(facts[i]);
        stored.constant = {};
        stored.identity = graph.identity(output);
    }
}

void infer_node(ir::Graph& graph, ir::NodeId id, int depth) {
    const ir::Node& node = graph[id];
    if (node.outputs.empty())
        return;
    if (!node.bodies.empty()) {
        std::vector<Facts> outputs = infer_control(graph, id, depth);
        return assign(graph, id, outputs);
    }
    if (node.legacy || (!node.callee && schema::find(node.op) == nullptr))
        return meaning_of(node) != nullptr ? take_facts(graph, id, expand(graph, id)) : infer_ml(graph, id);

    Few<const Facts*, 8> operands(node.operands.size());
    const std::span<const Facts*> inputs = operands.all();
    for (std::size_t i = 0; i < inputs.size(); ++i)
        inputs[i] = node.operands[i] ? &graph[node.operands[i]].facts : nullptr;
    if (node.callee) {
        std::vector<Facts> outputs = infer_function(ir::instantiate(*node.callee, node.attributes), inputs,
                                                    graph.identity(node.outputs[0]), depth);
        if (outputs.size() < node.outputs.size())
            fail<TypeError>("the function has only ", outputs.size(), " outputs");
        return assign(graph, id, std::span(outputs).first(node.outputs.size()));
    }
    Few<Facts, 1> outputs(node.outputs.size());
    infer_into(node.op, node.attributes, inputs, outputs.all());
    assign(graph, id, outputs.all());
}

void infer_nodes(ir::Graph& graph, int depth) {
    for (const ir::NodeId id : graph.order()) {
        try {
            infer_node(graph, id, depth);
        } catch (const TypeError& error) {
            fail<TypeError>(ir::describe(graph, id), ": ", error.what());
        }
    }
}

} // namespace

void infer_shapes(const Site& site, const Definition* definition) {
    const Schema* schema = schema::find(site.op);
    if (schema == nullptr)
        fail<TypeError>("the operator ", quote(to_string(site.op)), " is unknown");
    check_signature(site, *schema);
    if (definition == nullptr || definition->infer == nullptr)
        return infer_by_library(site, *schema);

    static const Shape unset = Shape::unranked(0);
    for (std::size_t i = 0; i < site.outputs.size(); ++i) {
        const Parameter& parameter = parameter_at(schema->outputs, i);
        site.outputs[i].dtype = std::has_single_bit(parameter.types)
                                    ? static_cast<DType>(std::countr_zero(parameter.types))
                                    : bound_type(site, *schema, parameter, site.inputs.size());
        site.outputs[i].shape = unset;
    }
    definition->infer(site);
    for (std::size_t i = 0; i < site.outputs.size(); ++i) {
        Facts& output = site.outputs[i];
        if (!output.shape.has_rank() && output.shape == unset)
            output.shape = Shape::unranked(mix(site.key(), i));
        if (output.kind == Facts::Kind::tensor && output.dtype != DType::undefined &&
            (parameter_at(schema->outputs, i).types & schema::type_bit(output.dtype)) == 0)
            fail<TypeError>("the result of ", site.op, " cannot be ", output.dtype);
    }
}

void infer_body(ir::Graph& body, int depth) {
    for (const ir::NodeId id : body.order()) {
        try {
            infer_node(body, id, depth);
        } catch (const TypeError&) {
            for (const ir::ValueId output : body[id].outputs) {
                Facts& facts = body[output].facts;
                facts.shape = Shape::unranked(body.identity(output));
                facts.elements = nullptr;
                facts.items = nullptr;
            }
        }
    }
}

std::vector<Facts> infer_function(const ir::Graph& body, std::span<const Facts* const> inputs, std::uint64_t seed,
                                  int depth) {
    // A graph of its own gives each call's values identities of their own.
    ir::Graph scratch(seed);
    std::vector<ir::ValueId> arguments(inputs.size());
    for (std::size_t i = 0; i < inputs.size(); ++i) {
        if (inputs[i] != nullptr) {
            arguments[i] = scratch.add_input({}, {});
            scratch[arguments[i]].facts = *inputs[i];
        }
    }
    const std::vector<ir::ValueId> results = ir::splice(scratch, body, arguments);
    infer_nodes(scratch, depth);
    std::vector<Facts> outputs(results.size());
    for (std::size_t i = 0; i < results.size(); ++i) {
        require(static_cast<bool>(results[i]), "the function returns an input that is left out");
        outputs[i] = scratch[results[i]].facts;
    }
    return outputs;
}

std::vector<Facts> infer(ir::Op op, const ir::Attributes& attributes, std::span<const Facts* const> inputs,
                         std::size_t outputs) {
    std::vector<Facts> facts(outputs);
    infer_into(op, attributes, inputs, facts);
    return facts;
}

void infer(ir::Graph& graph, ir::NodeId node) {
    infer_node(graph, node, 0);
}

void infer(ir::Graph& graph) {
    infer_nodes(graph, 0);
}

ir::ValueId emit(ir::Graph& graph, ir::Op op, std::vector<ir::ValueId> inputs, ir::Attributes attributes,
                 std::size_t outputs) {
    const ir::NodeId node = graph.add_node(op, std::move(inputs), outputs, std::move(attributes));
    infer(graph, node);
    return graph[node].outputs[0];
}

std::size_t implied_outputs(ir::Op op, const ir::Attributes& attributes, std::span<const Facts* const> inputs) {
    if (op.is("Split")) {
        const bool listed = inputs.size() > 1 && inputs[1] != nullptr;
        const Dim pieces = !listed                        ? attributes.get_int("num_outputs", 0)
                           : inputs[1]->shape.rank() == 1 ? inputs[1]->shape[0]
                                                          : 0;
        require(pieces.is_known() && pieces.value() >= 1 && pieces.value() <= 1 << 20,
                "the number of a Split's pieces cannot be told");
        return static_cast<std::size_t>(pieces.value());
    }
    if (op.is("BatchNormalization") && attributes.get_int("training_mode", 0) != 0)
        return 3;
    const Schema* schema = schema::find(op);
    return schema != nullptr ? std::max<std::size_t>(1, schema->min_outputs) : 1;
}

} // namespace reweave::ops
