#include "io/libonnx.hpp"

#include "io/forms.hpp"
#include "io/read.hpp"
#include "ops/ml.hpp"
#include "schema/registry.hpp"
#include "support/hash.hpp"
#include "support/text.hpp"

#include <onnx/defs/schema.h>
#include <onnx/shape_inference/implementation.h>

namespace reweave::io {
namespace {

using onnx::OpSchema;
using onnx::TypeProto;

/// One node as libonnx sees it. A symbolic dimension goes by its index in a table, and so comes
/// back as the same expression.
class Call final : public onnx::InferenceContext {
  public:
    Call(ir::Op op, const ir::Attributes& attributes, std::span<const ir::Facts* const> inputs, std::size_t outputs)
        : types_(inputs.size()), data_(inputs.size()), results_(outputs) {
        node_.set_op_type(op.name());
        node_.set_domain(op.domain());
        for (const auto& [name, value] : attributes)
            write_attribute(name, value, *node_.add_attribute());
        for (std::size_t i = 0; i < outputs; ++i)
            node_.add_output(cat("output", i));
        for (std::size_t i = 0; i < inputs.size(); ++i) {
            node_.add_input(inputs[i] != nullptr ? cat("input", i) : "");
            if (inputs[i] == nullptr)
                continue;
            typed_ &= write_type(*inputs[i], types_[i], [&](const ir::Dim& dim) { return name_of(dim); });
            if (const Tensor& constant = inputs[i]->constant; constant && constant.size() <= 1024)
                write_tensor(constant, data_[i]);
        }
    }

    /// Whether every input has a type. libonnx assumes so.
    [[nodiscard]] bool is_typed() const { return typed_; }

    /// Throws what libonnx throws.
    void infer(const OpSchema& schema) {
        schema.Verify(node_);
        if (schema.has_type_and_shape_inference_function()) {
            schema.GetTypeAndShapeInferenceFunction()(*this);
        } else if (const onnx::FunctionProto* function = schema.GetFunction()) {
            std::vector<onnx::AttributeProto> attributes(node_.attribute().begin(), node_.attribute().end());
            for (const auto& [name, attribute] : schema.attributes())
                if (getAttribute(name) == nullptr && attribute.default_value.has_type())
                    attributes.push_back(attribute.default_value);
            std::vector<TypeProto> types =
                onnx::shape_inference::InferFunctionOutputTypes(*function, types_, attributes);
            types.resize(results_.size());
            results_ = std::move(types);
        }
        schema.CheckInputOutputType(*this);
    }

    [[nodiscard]] ir::Facts result(std::size_t slot, std::uint64_t key) const {
        for (const auto& dim : results_[slot].tensor_type().shape().dim())
            if (dim.dim_value() < 0)
                fail<TypeError>("its output would have a negative dimension");
        return read_type(results_[slot], key, [&](const std::string& name) -> std::optional<ir::Dim> {
            const std::size_t index = name.starts_with('#') ? std::stoul(name.substr(1)) : dims_.size();
            return index < dims_.size() ? std::optional(dims_[index]) : std::nullopt;
        });
    }

    /// The newest body that ONNX has for this call.
    bool build_body(const OpSchema& schema, onnx::FunctionProto& body) const {
        schema.Verify(node_);
        if (schema.HasContextDependentFunction())
            return typed_ &&
                   schema.BuildContextDependentFunction(onnx::FunctionBodyBuildContextImpl(node_, types_), body,
                                                        schema.context_dependent_function_opset_versions().back());
        if (schema.HasFunction())
            body = *schema.GetFunction(schema.function_opset_versions().back());
        return schema.HasFunction();
    }

    [[nodiscard]] const onnx::AttributeProto* getAttribute(const std::string& name) const override {
        for (const onnx::AttributeProto& attribute : node_.attribute())
            if (attribute.name() == name)
                return &attribute;
        return nullptr;
    }
    [[nodiscard]] std::size_t getNumInputs() const override { return types_.size(); }
    [[nodiscard]] const TypeProto* getInputType(std::size_t index) const override {
        return types_.at(index).value_case() != TypeProto::VALUE_NOT_SET ? &types_[index] : nullptr;
    }
    [[nodiscard]] const onnx::TensorProto* getInputData(std::size_t index) const override {
        return data_.at(index).has_data_type() ? &data_[index] : nullptr;
    }
    [[nodiscard]] std::size_t getNumOutputs() const override { return results_.size(); }
    TypeProto* getOutputType(std::size_t index) override { return &results_.at(index); }
    onnx::GraphInferencer* getGraphAttributeInferencer(const std::string& /*name*/) override { return nullptr; }
    [[nodiscard]] const onnx::SparseTensorProto* getInputSparseData(std::size_t /*index*/) const override {
        return nullptr;
    }
    [[nodiscard]] const onnx::TensorShapeProto* getSymbolicInput(std::size_t /*index*/) const override {
        return nullptr;
    }

  private:
    std::string name_of(const ir::Dim& dim) {
        const std::size_t index = std::ranges::find(dims_, dim) - dims_.begin();
        if (index == dims_.size())
            dims_.push_back(dim);
        return cat('#', index);
    }

    onnx::NodeProto node_;
    std::vector<TypeProto> types_;
    std::vector<onnx::TensorProto> data_;
    std::vector<TypeProto> results_;
    std::vector<ir::Dim> dims_;
    bool typed_ = true;
};

std::vector<ir::Facts> infer_with(const OpSchema* schema, Call& call, std::uint64_t key) {
    try {
        if (schema != nullptr && call.is_typed())
            call.infer(*schema);
    } catch (const std::bad_alloc&) {
        throw;
    } catch (const std::exception& error) {
        std::string_view message = error.what();
        message.remove_prefix(message.starts_with('[') ? message.find("] ") + 2 : 0);
        const std::string quoted = quote(message.substr(0, message.find('\n')));
        fail<TypeError>(quoted.substr(1, quoted.size() - 2));
    }
    std::vector<ir::Facts> results(call.getNumOutputs());
    for (std::size_t slot = 0; slot < results.size(); ++slot)
        results[slot] = call.result(slot, mix(key, slot));
    return results;
}

/// The inferred shape, with the declared size wherever inference has a new unknown.
ir::Shape merge(const ir::Shape& inferred, const ir::Shape& declared, std::uint64_t key) {
    if (!inferred.has_rank())
        return declared;
    std::vector<ir::Dim> dims = inferred.dims();
    for (std::size_t axis = 0; declared.rank() == dims.size() && axis < dims.size(); ++axis)
        if (dims[axis] == ir::Dim::unknown(mix(key, axis)))
            dims[axis] = declared[axis];
    return dims;
}

/// ONNX's bodies reshape to sizes that they have measured, where the 0 of an empty tensor would copy another size.
void allow_measured_zeros(ir::Graph& body) {
    const auto is_made_by = [&](ir::ValueId value, std::string_view op) {
        return value && body[value].producer && body.producer(value)->op.is(op);
    };
    const auto is_measured = [&](ir::ValueId value) { return is_made_by(value, "Shape"); };
    for (const ir::NodeId id : body.order()) {
        const ir::ValueId target = body[id].op.is("Reshape") ? body[id].input(1) : ir::ValueId{};
        if (is_measured(target) ||
            (is_made_by(target, "Concat") && std::ranges::all_of(body.producer(target)->inputs(), is_measured)))
            body[id].attributes.set("allowzero", std::int64_t{1});
    }
}

} // namespace

std::optional<ir::Graph> function_body(ir::Op op, const ir::Attributes& attributes,
                                       std::span<const ir::Facts* const> inputs, std::size_t outputs) {
    const schema::Schema* form = schema::find(op);
    if (form == nullptr || !form->has_function_body)
        return std::nullopt;
    if (op.is("Celu") && attributes.get_float("alpha", 1) < 0) // the body then differs from the formula
        return std::nullopt;
    ir::Attributes filled = attributes;
    for (const schema::AttributeSchema& attribute : form->attributes)
        if (attribute.fallback && !filled.has(attribute.name))
            filled.set(attribute.name, *attribute.fallback);
    std::uint64_t seed = mix(op.hash(), attributes.hash());
    for (const ir::Facts* input : inputs)
        seed = mix(seed, input != nullptr ? input->identity : 0);
    DataFiles none;
    ReadContext context{.opset = form->since, .files = &none, .in_function = true, .call = &filled};
    try {
        onnx::FunctionProto function;
        if (!Call(op, attributes, inputs, outputs).build_body(*schema::native(op, form->since), function))
            return std::nullopt;
        for (const auto& imported : function.opset_import())
            if (imported.domain().empty())
                context.opset = imported.version();
        while (std::cmp_greater(function.output_size(), outputs))
            function.mutable_output()->RemoveLast();
        ir::Graph body = read_body(function, context, seed);
        convert_graph(body, context.opset, schema::newest_opset());
        body.remove_dead();
        allow_measured_zeros(body);
        return body;
    } catch (const std::runtime_error&) { // ONNX has no body for these attributes, or not a usable one
        return std::nullopt;
    }
}

std::vector<ir::Facts> library_infer(ir::Op op, const ir::Attributes& attributes,
                                     std::span<const ir::Facts* const> inputs, std::size_t outputs, std::uint64_t key,
                                     std::optional<std::int64_t> opset) {
    Call call(op, attributes, inputs, outputs);
    const std::int64_t version = opset.value_or(schema::newest_opset());
    return infer_with(schema::find(op, version) != nullptr ? schema::native(op, version) : nullptr, call, key);
}

bool is_opaque(const ir::Node& node) {
    return node.legacy || (!node.callee && schema::find(node.op) == nullptr);
}

void infer_opaque(ir::Graph& graph, ir::NodeId id, std::int64_t opset) {
    const ir::Node& node = graph[id];
    const OpSchema* source = schema::native(node.op, opset);
    if (source == nullptr || !node.bodies.empty() || node.outputs.empty())
        return;
    std::vector<const ir::Facts*> inputs;
    for (const ir::ValueId input : node.inputs())
        inputs.push_back(input ? &graph[input].facts : nullptr);
    Call call(node.op, node.attributes, inputs, node.outputs.size());
    const std::uint64_t key = mix(graph.identity(node.outputs[0]), node.op.hash());
    std::vector<ir::Facts> results;
    try {
        results = infer_with(source, call, key);
    } catch (const TypeError&) { // the node only passes through; whoever runs it is the judge
        return;
    }
    for (std::size_t slot = 0; slot < results.size(); ++slot) {
        ir::Facts& facts = graph[node.outputs[slot]].facts;
        if (results[slot].dtype == DType::undefined)
            continue;
        facts.kind = results[slot].kind;
        facts.dtype = results[slot].dtype;
        facts.shape = merge(results[slot].shape, facts.shape, mix(key, slot));
    }
    ops::infer_ml(graph, id);
}

} // namespace reweave::io
