// What an attribute means when a node leaves it out.
#pragma once

#include "graph/graph.hpp"

namespace reweave::ops {

/// The default, also where that depends on the inputs (`perm`, `strides`, `kernel_shape`). Nothing if there
/// is none, or it cannot be told.
std::optional<ir::Attribute> default_attribute(const ir::Graph& graph, ir::NodeId node, std::string_view name);

/// The attribute as written, or else its default. Under `auto_pad` or `output_shape`, `pads` is what those
/// come to, or nothing if that cannot be told.
std::optional<ir::Attribute> effective_attribute(const ir::Graph& graph, ir::NodeId node, std::string_view name);

/// Whether leaving the attribute out provably changes nothing.
bool is_default(const ir::Graph& graph, ir::NodeId node, std::string_view name);

} // namespace reweave::ops
