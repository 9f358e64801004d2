#include "schema/schema.hpp"

#include "schema/registry.hpp"

#include <onnx/defs/schema.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cctype>

namespace reweave::schema {
namespace {

using onnx::AttributeProto;
using onnx::OpSchema;

/// The bit of "tensor(float)"; 0 for a sequence or an optional.
TypeSet tensor_bit(std::string_view type) {
    constexpr std::string_view prefix = "tensor(";
    if (!type.starts_with(prefix))
        return 0;
    std::string name(type.substr(prefix.size(), type.size() - prefix.size() - 1));
    for (char& letter : name)
        letter = static_cast<char>(std::toupper(static_cast<unsigned char>(letter)));
    onnx::TensorProto::DataType number{};
    return onnx::TensorProto::DataType_Parse(name, &number) ? type_bit(static_cast<DType>(number)) : 0;
}

std::vector<Parameter> convert(const OpSchema& owner, const std::vector<OpSchema::FormalParameter>& formals) {
    std::vector<Parameter> parameters;
    for (const OpSchema::FormalParameter& formal : formals) {
        Parameter& parameter = parameters.emplace_back();
        parameter.name = formal.GetName();
        if (formal.GetOption() == OpSchema::Optional)
            parameter.arity = Parameter::Arity::optional;
        else if (formal.GetOption() == OpSchema::Variadic)
            parameter.arity = Parameter::Arity::variadic;
        if (formal.GetIsHomogeneous() && owner.typeConstraintMap().contains(formal.GetTypeStr()))
            parameter.type_variable = formal.GetTypeStr();
        for (const std::string* type : formal.GetTypes()) {
            const TypeSet bit = tensor_bit(*type);
            parameter.types |= bit;
            parameter.non_tensor |= bit == 0;
        }
    }
    return parameters;
}

AttributeSchema convert(const OpSchema::Attribute& attribute) {
    using Kind = ir::AttributeKind;
    const AttributeProto& value = attribute.default_value;
    const auto make = [&](Kind kind, std::optional<ir::Attribute> fallback) {
        return AttributeSchema{attribute.name, kind, attribute.required,
                               value.has_type() ? std::move(fallback) : std::nullopt};
    };
    switch (attribute.type) {
    case AttributeProto::INT: return make(Kind::integer, value.i());
    case AttributeProto::FLOAT: return make(Kind::real, value.f());
    case AttributeProto::STRING: return make(Kind::string, value.s());
    case AttributeProto::INTS: return make(Kind::ints, ir::Ints(value.ints().begin(), value.ints().end()));
    case AttributeProto::FLOATS: return make(Kind::floats, ir::Floats(value.floats().begin(), value.floats().end()));
    case AttributeProto::STRINGS:
        return make(Kind::strings, ir::Strings(value.strings().begin(), value.strings().end()));
    case AttributeProto::TENSOR: return make(Kind::tensor, {});
    case AttributeProto::GRAPH: return make(Kind::graph, {});
    default: return make(Kind::other, {});
    }
}

Schema convert(ir::Op op, const OpSchema& source) {
    Schema schema{.op = op,
                  .since = source.since_version(),
                  .inputs = convert(source, source.inputs()),
                  .outputs = convert(source, source.outputs()),
                  .min_inputs = static_cast<std::size_t>(source.min_input()),
                  .max_inputs = static_cast<std::size_t>(source.max_input()),
                  .min_outputs = static_cast<std::size_t>(source.min_output()),
                  .max_outputs = static_cast<std::size_t>(source.max_output()),
                  .has_function_body = source.HasFunction() || source.HasContextDependentFunction()};
    for (const auto& entry : source.attributes())
        schema.attributes.push_back(convert(entry.second));
    std::ranges::sort(schema.attributes, {}, &AttributeSchema::name);
    return schema;
}

struct Form {
    Schema schema;
    const OpSchema* source;
    bool deprecated;
};

/// An operator's forms, newest first.
using History = std::vector<Form>;

History read_history(ir::Op op) {
    History forms;
    auto opset = static_cast<int>(newest_opset());
    while (const OpSchema* source = onnx::OpSchemaRegistry::Schema(op.name(), opset)) {
        forms.push_back({convert(op, *source), source, source->deprecated()});
        opset = source->since_version() - 1;
    }
    return forms;
}

const History& stored_history(ir::Op op) {
    static std::unordered_map<std::uint32_t, History> histories;
    static std::mutex lock;
    const std::scoped_lock guard(lock);
    auto at = histories.find(op.index());
    if (at == histories.end())
        at = histories.emplace(op.index(), read_history(op)).first;
    return at->second;
}

/// Converted on first use. The tables only grow, so they are state that no caller can observe.
const History& history(ir::Op op) {
    static std::array<std::atomic<const History*>, 4096> by_index;
    if (op.index() >= by_index.size())
        return stored_history(op);
    if (by_index[op.index()].load() == nullptr) [[unlikely]]
        by_index[op.index()] = &stored_history(op);
    return *by_index[op.index()].load();
}

const Form* form_at(ir::Op op, std::int64_t opset) {
    if (op.domain().empty())
        for (const Form& form : history(op))
            if (form.schema.since <= opset)
                return &form;
    return nullptr;
}

} // namespace

const AttributeSchema* Schema::attribute(std::string_view name) const {
    for (const AttributeSchema& candidate : attributes)
        if (candidate.name == name)
            return &candidate;
    return nullptr;
}

std::int64_t newest_opset() {
    static const std::int64_t newest = onnx::OpSchemaRegistry::DomainToVersionRange::Instance().Map().at("").second;
    return newest;
}

const Schema* find(ir::Op op) {
    return find(op, std::numeric_limits<std::int64_t>::max());
}

const Schema* find(ir::Op op, std::int64_t opset) {
    const Form* form = form_at(op, opset);
    return form == nullptr || form->deprecated ? nullptr : &form->schema;
}

const OpSchema* native(ir::Op op, std::int64_t opset) {
    if (const Form* form = form_at(op, opset))
        return form->source;
    if (!op.domain().starts_with("ai.onnx."))
        return nullptr;
    return onnx::OpSchemaRegistry::Schema(op.name(), static_cast<int>(opset), op.domain());
}

const std::vector<const Schema*>& all() {
    static const std::vector<const Schema*> schemas = [] {
        std::vector<const Schema*> found;
        for (const OpSchema& source : onnx::OpSchemaRegistry::get_all_schemas())
            if (const Schema* schema = find(ir::Op(source.Name(), source.domain())))
                found.push_back(schema);
        std::ranges::sort(found, [](const Schema* a, const Schema* b) { return a->op.name() < b->op.name(); });
        return found;
    }();
    return schemas;
}

} // namespace reweave::schema
