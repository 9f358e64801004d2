#include "io/references.hpp"

#include "support/hash.hpp"
#include "support/text.hpp"

#include <algorithm>

namespace reweave::io {
namespace {

template <class Test> void save_constants(const ir::Graph& graph, onnx::GraphProto& rest, Test is_wanted) {
    for (ir::ValueId id{0}; id.index < graph.value_limit(); ++id.index) {
        if (const ir::Value& value = graph[id]; value.kind == ir::Value::Kind::constant && is_wanted(value)) {
            onnx::TensorProto& copy = *rest.add_initializer();
            copy.set_name(value.name);
            write_tensor(value.facts.constant, copy);
        }
    }
}

template <class T, class Test> void erase_where(google::protobuf::RepeatedPtrField<T>& field, Test is_stale) {
    field.erase(std::remove_if(field.begin(), field.end(), is_stale), field.end());
}

/// Of the operators, and of the names and types that join them.
std::string fingerprint(const ir::Graph& graph) {
    std::uint64_t hash = 0;
    for (const ir::NodeId id : graph.order()) {
        const ir::Node& node = graph[id];
        hash = mix(mix(hash, node.op.hash()), node.attributes.hash());
        for (const auto* values : {&node.operands, &node.outputs})
            for (const ir::ValueId value : *values)
                hash = mix(hash, value ? hash_text(cat(graph[value].name, graph[value].facts.dtype)) : 0);
        for (const ir::Body& body : node.bodies)
            hash = mix(hash, hash_text(fingerprint(body.graph)));
    }
    return cat(hash);
}

bool has_external_data(const onnx::TrainingInfoProto& training) {
    const auto is_external = [](const onnx::TensorProto& tensor) { return !tensor.external_data().empty(); };
    return std::ranges::any_of(training.algorithm().initializer(), is_external) ||
           std::ranges::any_of(training.initialization().initializer(), is_external);
}

} // namespace

void save_annotated_constants(const ir::Graph& graph, onnx::GraphProto& rest) {
    std::set<std::string> names;
    for (const onnx::TensorAnnotation& annotation : rest.quantization_annotation())
        for (const auto& parameter : annotation.quant_parameter_tensor_names())
            names.insert(parameter.value());
    if (!names.empty())
        save_constants(graph, rest, [&](const ir::Value& value) { return names.contains(value.name); });
}

void note_training(ir::Graph& graph, onnx::ModelProto& rest) {
    if (rest.training_info().empty() || std::ranges::any_of(rest.training_info(), has_external_data))
        return;
    rest.mutable_graph()->set_name(fingerprint(graph));
    onnx::GraphProto extra;
    from_extra(graph.extra, extra);
    save_constants(graph, extra, [](const ir::Value& value) { return !value.is_used(); });
    graph.extra = to_extra(extra);
}

bool keeps_training(const ir::Graph& graph, const onnx::ModelProto& rest) {
    return !rest.training_info().empty() && rest.graph().name() == fingerprint(graph);
}

void restore_references(onnx::GraphProto& rest, const std::unordered_map<std::string_view, Tensor>& written, bool all,
                        const ConstantWriter& write) {
    std::map<std::string, Tensor> saved;
    DataFiles none;
    for (onnx::TensorProto& tensor : *rest.mutable_initializer()) {
        const std::string name = tensor.name();
        saved.emplace(name, take_tensor(tensor, none));
    }
    rest.clear_initializer();
    std::map<std::string, std::string> restored;
    const auto restore = [&](const std::string& name) -> const std::string& {
        const auto [at, is_new] = restored.emplace(name, name);
        if (const auto live = written.find(name); is_new && (live == written.end() || live->second != saved.at(name)))
            at->second = write(name, saved.at(name));
        return at->second;
    };

    erase_where(*rest.mutable_quantization_annotation(), [&](const onnx::TensorAnnotation& annotation) {
        const auto is_gone = [&](const auto& entry) {
            return !saved.contains(entry.value()) && !written.contains(entry.value());
        };
        return !written.contains(annotation.tensor_name()) ||
               std::ranges::any_of(annotation.quant_parameter_tensor_names(), is_gone);
    });
    for (onnx::TensorAnnotation& annotation : *rest.mutable_quantization_annotation())
        for (auto& parameter : *annotation.mutable_quant_parameter_tensor_names())
            if (saved.contains(parameter.value()))
                parameter.set_value(restore(parameter.value()));
    for (const auto& entry : saved)
        if (all)
            restore(entry.first);
}

void drop_stale_sharding(onnx::NodeProto& node) {
    for (onnx::NodeDeviceConfigurationProto& configuration : *node.mutable_device_configurations())
        erase_where(*configuration.mutable_sharding_spec(), [&](const onnx::ShardingSpecProto& spec) {
            return std::ranges::count(node.input(), spec.tensor_name()) == 0 &&
                   std::ranges::count(node.output(), spec.tensor_name()) == 0;
        });
}

} // namespace reweave::io
