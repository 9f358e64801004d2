// The fields that refer to values by name: quantisation annotations, sharding and training information.
//
// They are not part of the graph, so a rewrite may take away what they name. Saving keeps each for as
// long as it is true. The constants that only they need wait among the initializers of the graph's `extra`.
#pragma once

#include "io/proto.hpp"

#include <unordered_map>

namespace reweave::io {

/// On loading: copies the constants that the annotations in `rest` name into it.
void save_annotated_constants(const ir::Graph& graph, onnx::GraphProto& rest);
/// On loading: does the same for those that training may need, and notes what the graph is like.
void note_training(ir::Graph& graph, onnx::ModelProto& rest);

/// Whether there is training information, and the graph is still the one that it continues.
bool keeps_training(const ir::Graph& graph, const onnx::ModelProto& rest);

/// Writes a constant under this name, or another if it is taken, which it gives.
using ConstantWriter = std::function<std::string_view(const std::string& name, const Tensor& tensor)>;

/// Drops the annotations of values that are not `written`, and restores the constants that the others
/// need, or `all`. `written` has a tensor for each constant.
void restore_references(onnx::GraphProto& rest, const std::unordered_map<std::string_view, Tensor>& written, bool all,
                        const ConstantWriter& write);

/// Drops the sharding of tensors that the node no longer reads or makes.
void drop_stale_sharding(onnx::NodeProto& node);

} // namespace reweave::io
