// A model in protobuf's wire format, without a second copy of its weights or its nodes.
//
// Messages concatenate, so the main graph's nodes and initializers can be read and written one at a
// time, apart from the rest. Protobuf's coded streams do the framing.
#pragma once

#include "io/proto.hpp"

namespace reweave::io {

using Bytes = std::span<const std::byte>;

/// Throws `Error` if `bytes` are not such a message.
void parse(Bytes bytes, google::protobuf::MessageLite& message);

struct SplitModel {
    /// Without the main graph's nodes and initializers.
    onnx::ModelProto rest;
    std::vector<Bytes> nodes, initializers;
    /// Null if the bytes do not outlive loading.
    std::shared_ptr<const void> owner;
};

SplitModel split_model(const MappedFile& file);
/// Parses all of a `TensorProto` but its `raw_data`, which it gives.
Bytes split_tensor(Bytes bytes, onnx::TensorProto& rest);

/// Some bytes of a file, and then the data of a tensor if there is one.
struct Piece {
    std::string bytes;
    Tensor data;
};

using Pieces = std::vector<Piece>;

std::size_t size_of(const Pieces& pieces);
/// Appends a node to the pieces of a graph.
void append_node(Pieces& graph, const onnx::NodeProto& node);
void append_value_info(Pieces& graph, const onnx::ValueInfoProto& info);
/// Appends an initializer, with `data` as its `raw_data` if that is set.
void append_initializer(Pieces& graph, const onnx::TensorProto& head, const Tensor& data);
/// The pieces of the whole model. Throws `Error` if they are more than protobuf can read.
Pieces join_model(const onnx::ModelProto& rest, const onnx::GraphProto& graph_rest, Pieces graph);

/// Protobuf's limit on one message.
inline constexpr std::size_t message_limit = 0x7FFFFFFF;

} // namespace reweave::io
