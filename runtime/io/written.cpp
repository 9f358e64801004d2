#include "io/written.hpp"

#include "io/write.hpp"

namespace reweave::io {
namespace {

/// Protobuf's parser bounds the depth.
void list(const google::protobuf::RepeatedPtrField<onnx::NodeProto>& nodes, const std::string& function,
          std::vector<WrittenNode>& out) {
    for (const onnx::NodeProto& node : nodes) {
        out.push_back({ir::Op(node.op_type(), node.domain()), node.output_size() > 0 ? node.output(0) : "", function});
        for (const onnx::AttributeProto& attribute : node.attribute()) {
            list(attribute.g().node(), function, out);
            for (const onnx::GraphProto& graph : attribute.graphs())
                list(graph.node(), function, out);
        }
    }
}

} // namespace

std::vector<WrittenNode> written_nodes(const ir::Model& model) {
    ExternalData weights{.location = "unwritten"}; // so that they are not copied
    std::string bytes;
    for (const Piece& piece : write_model(model, &weights, Typed::declared)) {
        bytes += piece.bytes;
        if (piece.data)
            bytes.append(reinterpret_cast<const char*>(piece.data.bytes().data()), piece.data.bytes().size());
    }
    onnx::ModelProto written;
    parse(std::as_bytes(std::span(bytes)), written);
    std::vector<WrittenNode> nodes;
    list(written.graph().node(), "", nodes);
    for (const onnx::FunctionProto& function : written.functions())
        list(function.node(), function.name(), nodes);
    return nodes;
}

} // namespace reweave::io
