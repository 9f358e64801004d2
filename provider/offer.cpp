#include "provider/offer.hpp"

#include "io/io.hpp"
#include "ops/nibbles.hpp"
#include "support/text.hpp"

#include <onnx/onnx_pb.h>

#include <algorithm>
#include <set>

namespace reweave::provider {
namespace {

/// A smaller constant goes through the reader, which may need its elements to lift an old operator.
constexpr std::size_t largest_embedded = 4096;

void write_tensor(const Tensor& tensor, const std::string& name, onnx::TensorProto& proto) {
    proto.set_name(name);
    proto.set_data_type(static_cast<int>(tensor.dtype()));
    proto.mutable_dims()->Assign(tensor.shape().begin(), tensor.shape().end());
    proto.set_raw_data(tensor.bytes().data(), tensor.bytes().size());
}

template <class T> T single(const Ort::ConstOpAttr& attribute) {
    T value{};
    Ort::ThrowOnError(attribute.GetValue(value));
    return value;
}

template <class T, class Field> void copy_list(const Ort::ConstOpAttr& attribute, Field* field) {
    std::vector<T> values;
    Ort::ThrowOnError(attribute.GetValueArray(values));
    field->Assign(values.begin(), values.end());
}

void write_attribute(const Ort::ConstOpAttr& attribute, onnx::AttributeProto& proto) {
    using Proto = onnx::AttributeProto;
    proto.set_name(attribute.GetName());
    switch (attribute.GetType()) {
    case ORT_OP_ATTR_INT: proto.set_type(Proto::INT); return proto.set_i(single<std::int64_t>(attribute));
    case ORT_OP_ATTR_FLOAT: proto.set_type(Proto::FLOAT); return proto.set_f(single<float>(attribute));
    case ORT_OP_ATTR_STRING: proto.set_type(Proto::STRING); return proto.set_s(single<std::string>(attribute));
    case ORT_OP_ATTR_INTS: proto.set_type(Proto::INTS); return copy_list<std::int64_t>(attribute, proto.mutable_ints());
    case ORT_OP_ATTR_FLOATS: proto.set_type(Proto::FLOATS); return copy_list<float>(attribute, proto.mutable_floats());
    case ORT_OP_ATTR_STRINGS:
        proto.set_type(Proto::STRINGS);
        return copy_list<std::string>(attribute, proto.mutable_strings());
    case ORT_OP_ATTR_TENSOR: {
        Ort::Value value{nullptr};
        Ort::ThrowOnError(attribute.GetTensorAttributeAsOrtValue(value));
        proto.set_type(Proto::TENSOR);
        return write_tensor(borrowed(value.GetConst()), "", *proto.mutable_t());
    }
    default: fail<Unsupported>("the attribute ", quote(proto.name()), " cannot be read");
    }
}

void write_node(const Ort::ConstNode& node, onnx::NodeProto& proto) {
    proto.set_name(node.GetName());
    proto.set_op_type(node.GetOperatorType());
    proto.set_domain(node.GetDomain());
    for (const Ort::ConstValueInfo& input : node.GetInputs())
        proto.add_input(input != nullptr ? input.GetName() : "");
    for (const Ort::ConstValueInfo& output : node.GetOutputs())
        proto.add_output(output != nullptr ? output.GetName() : "");
    for (const Ort::ConstOpAttr& attribute : node.GetAttributes())
        write_attribute(attribute, *proto.add_attribute());
}

void declare(const std::string& name, DType type, const std::optional<Tensor::Dims>& shape,
             onnx::ValueInfoProto& proto) {
    proto.set_name(name);
    onnx::TypeProto::Tensor& tensor = *proto.mutable_type()->mutable_tensor_type();
    tensor.set_elem_type(static_cast<int>(type));
    if (!shape)
        return;
    onnx::TensorShapeProto& sizes = *tensor.mutable_shape();
    for (const std::int64_t size : *shape)
        if (onnx::TensorShapeProto::Dimension& dimension = *sizes.add_dim(); size >= 0)
            dimension.set_dim_value(size);
}

} // namespace

Tensor borrowed(const Ort::ConstValue& value) {
    static const auto owner = std::make_shared<int>();
    const auto info = value.GetTensorTypeAndShapeInfo();
    const std::span bytes(static_cast<const std::byte*>(value.GetTensorRawData()), value.GetTensorSizeInBytes());
    return Tensor::borrow(static_cast<DType>(info.GetElementType()), info.GetShape(), bytes, owner);
}

bool Offer::add_value(const Ort::ConstValueInfo& info) {
    const auto [entry, is_new] = values_.try_emplace(info.GetName(), Value{info});
    Value& value = entry->second;
    const OrtTypeInfo* type = nullptr;
    if (is_new && Ort::Status(Ort::GetApi().GetValueInfoTypeInfo(info, &type)).IsOK() && type != nullptr &&
        Ort::ConstTypeInfo(type).GetONNXType() == ONNX_TYPE_TENSOR) {
        const auto tensor = Ort::ConstTypeInfo(type).GetTensorTypeAndShapeInfo();
        value.dtype = static_cast<DType>(tensor.GetElementType());
        if (tensor.HasShape())
            value.shape = tensor.GetShape();
    }
    return is_plain(value.dtype) || (ops::is_nibble(value.dtype) && info.IsConstantInitializer());
}

Offer::Offer(const OrtGraph* graph) : graph_(graph) {
    std::map<std::string, std::size_t, std::less<>> makers;
    for (const Ort::ConstNode& source : graph_.GetNodes()) {
        Node node{source, ir::Op(source.GetOperatorType(), source.GetDomain())};
        node.is_plain = source.GetSubgraphs().empty() && source.GetEpName().empty();
        std::vector<Ort::ConstValueInfo> inputs = source.GetInputs();
        std::ranges::copy(source.GetImplicitInputs(), std::back_inserter(inputs));
        for (const Ort::ConstValueInfo& input : inputs) {
            if (input == nullptr)
                continue;
            node.is_plain &= add_value(input);
            values_.at(node.inputs.emplace_back(input.GetName())).readers.push_back(nodes_.size());
            if (const auto maker = makers.find(node.inputs.back()); maker != makers.end())
                node.producers.push_back(maker->second);
        }
        for (const Ort::ConstValueInfo& output : source.GetOutputs()) {
            if (output == nullptr)
                continue;
            node.is_plain &= add_value(output);
            makers[node.outputs.emplace_back(output.GetName())] = nodes_.size();
        }
        nodes_.push_back(std::move(node));
    }
    for (const Ort::ConstValueInfo& output : graph_.GetOutputs())
        if (const auto value = values_.find(output.GetName()); value != values_.end())
            value->second.readers.push_back(nodes_.size());
}

Tensor Offer::constant_of(Value& value) {
    if (value.constant || !value.source.IsConstantInitializer())
        return value.constant;
    Ort::ConstValue data{nullptr};
    Ort::ThrowOnError(value.source.GetInitializer(data));
    const Tensor theirs = borrowed(data), bytes = Tensor::copy(DType::u8, {std::ssize(theirs.bytes())}, theirs.bytes());
    return value.constant = Tensor::borrow(theirs.dtype(), theirs.shape(), bytes.bytes(), bytes.owner());
}

ir::Model Offer::model_of(const Region& region) {
    onnx::ModelProto proto;
    // Before version 4, each initializer had to be an input too.
    proto.set_ir_version(std::max<std::int64_t>(graph_.GetOnnxIRVersion(), 4));
    std::set<std::string, std::less<>> known, domains{""};
    onnx::GraphProto& graph = *proto.mutable_graph();
    graph.set_name("region");
    for (const std::size_t index : region) {
        write_node(nodes_[index].source, *graph.add_node());
        domains.emplace(nodes_[index].op.domain());
        for (const std::string& name : nodes_[index].inputs) {
            if (!known.insert(name).second)
                continue;
            Value& value = values_.at(name);
            if (const Tensor constant = constant_of(value); constant && constant.bytes().size() <= largest_embedded)
                write_tensor(constant, name, *graph.add_initializer());
            else
                declare(name, value.dtype, constant ? constant.shape() : value.shape, *graph.add_input());
        }
        const auto is_outside = [&](std::size_t reader) { return !std::ranges::binary_search(region, reader); };
        for (const std::string& name : nodes_[index].outputs)
            if (const Value& value = values_.at(*known.insert(name).first);
                std::ranges::any_of(value.readers, is_outside))
                declare(name, value.dtype, {}, *graph.add_output());
    }
    for (const auto& [domain, version] : graph_.GetOperatorSets()) {
        if (domains.contains(domain)) {
            proto.add_opset_import()->set_domain(domain);
            proto.mutable_opset_import()->rbegin()->set_version(version);
        }
    }
    const std::string bytes = proto.SerializeAsString();
    ir::Model model = io::load_bytes(std::as_bytes(std::span(bytes)));

    // The ranks that only Reweave can infer serve a later region that starts there.
    for (ir::ValueId id{0}; id.index < model.graph.value_limit(); ++id.index)
        if (const auto value = values_.find(model.graph[id].name);
            value != values_.end() && !value->second.shape && model.graph[id].facts.shape.has_rank())
            for (value->second.shape.emplace(); const ir::Dim& size : model.graph[id].facts.shape.dims())
                value->second.shape->push_back(size.is_known() ? size.value() : -1);
    std::vector<ir::ValueId> weights;
    for (const ir::ValueId input : std::vector(model.graph.inputs())) {
        if (const Tensor& constant = values_.at(model.graph[input].name).constant) {
            model.graph.replace_uses(input, model.graph.add_constant(constant, model.graph[input].name));
            weights.push_back(input);
        }
    }
    model.graph.remove_inputs(std::move(weights));
    return model;
}

} // namespace reweave::provider
