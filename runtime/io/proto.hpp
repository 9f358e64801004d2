// Tensors, attributes and types, to and from ONNX's messages.
#pragma once

#include "graph/graph.hpp"
#include "io/weights.hpp"

#include <onnx/onnx_pb.h>

namespace reweave::io {

/// Stands for a sparse initializer, which is its opaque attribute `value`.
inline ir::Op sparse_initializer_op() {
    return ir::Op("SparseInitializer", "reweave.file");
}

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

/// Any kind but a graph, which only a function's default can be here, and which stays opaque.
ir::Attribute take_attribute(onnx::AttributeProto& proto, DataFiles& files);
void write_attribute(const std::string& name, const ir::Attribute& attribute, onnx::AttributeProto& proto);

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

/// What an input or an output of a graph declares.
enum class End : std::uint8_t {
    input,       ///< of the main graph: exactly its facts, since callers must feed that
    body_input,  ///< the shape that the file gave it, which holds for every iteration
    output,      ///< the sizes that inference proves, and elsewhere what the file said
    body_output, ///< the same, but a shape that the file left open stays so
};

/// Brings the file's declaration, if there is one, up to date with `facts`.
void declare(const ir::Facts& facts, End end, onnx::ValueInfoProto& info);

/// A loaded model's `extra` has no graph; its place records which data files the model read.
void note_data_file(onnx::ModelProto& extra, const std::string& model_path, const std::string& data_path);
/// The real path of the model that read `data_path`; empty if it is not among them.
std::string reader_of(const ir::Extra& extra, const std::string& data_path);

} // namespace reweave::io
