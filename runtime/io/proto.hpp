// Tensors, attributes and types, to and from ONNX's messages.
#pragma once

#include "graph/graph.hpp"
#include "io/weights.hpp"

#include <onnx/onnx_pb.h>

namespace reweave::io {

/// The message, serialised; null if it is empty.
ir::Extra to_extra(const google::protobuf::MessageLite& message);
/// Makes `message` what `extra` holds.
void from_extra(const ir::Extra& extra, google::protobuf::MessageLite& message);

/// Takes the type, shape and data out of `proto`, and throws `Error` if they disagree. `raw` stands
/// for a `raw_data` that was not parsed. Strings are kept as a serialised `TensorProto`.
Tensor take_tensor(onnx::TensorProto& proto, DataFiles& files, const MappedFile* raw = nullptr);
/// Sets the type and the shape.
void describe_tensor(const Tensor& tensor, onnx::TensorProto& proto);
/// Sets the type, the shape and the data.
void write_tensor(const Tensor& tensor, onnx::TensorProto& proto);

/// The dense tensor. `proto.values()` is left as `take_tensor` leaves it.
Tensor take_sparse(onnx::SparseTensorProto& proto, DataFiles& files);
/// Lists each element of a plain tensor that has a bit set.
void write_sparse(const Tensor& tensor, onnx::SparseTensorProto& proto);

/// Any kind but a graph, which only a function's default can be here, and which stays opaque.
ir::Attribute take_attribute(onnx::AttributeProto& proto, DataFiles& files);
void write_attribute(const std::string& name, const ir::Attribute& attribute, onnx::AttributeProto& proto);

using AttributeProtos = google::protobuf::RepeatedPtrField<onnx::AttributeProto>;
/// Appends the name and the doc string of each attribute that has one to `remarks`.
void copy_remarks(const AttributeProtos& attributes, AttributeProtos& remarks);
void restore_remarks(const AttributeProtos& remarks, AttributeProtos& attributes);

/// The dimension that a `dim_param` stands for; nothing for an unknown of its own.
using DimReader = std::function<std::optional<ir::Dim>(const std::string&)>;
/// The `dim_param` of a dimension that is not a number; empty for none.
using DimWriter = std::function<std::string(const ir::Dim&)>;

/// A symbol, unless the name is one of those that exporters give to every unknown size.
std::optional<ir::Dim> declared_dim(const std::string& name);
std::string dim_name(const ir::Dim& dim);

/// What `type` leaves open becomes unknowns keyed by `key`.
ir::Facts read_type(const onnx::TypeProto& type, std::uint64_t key, const DimReader& read_dim = declared_dim);
/// False, with nothing written, unless it is a tensor or a sequence of a known element type.
bool write_type(const ir::Facts& facts, onnx::TypeProto& type, const DimWriter& write_dim = dim_name);

/// A loaded model's `extra` has no graph; its place records which data files the model read.
void note_data_file(onnx::ModelProto& extra, const std::string& model_path, const std::string& data_path);
/// The real path of the model that read `data_path`; empty if it is not among them.
std::string reader_of(const ir::Extra& extra, const std::string& data_path);

} // namespace reweave::io
