// What an attribute means when a node leaves it out.
#pragma once

#include "graph/graph.hpp"

namespace reweave::ops {

/// The attribute as written, or else its default, also where that depends on the inputs (`perm`,
/// `strides`, `pads`, `kernel_shape`). Nothing if it has no default, or that cannot be told.
std::optional<ir::Attribute> effective_attribute(const ir::Graph& graph, ir::NodeId node, std::string_view name);

/// Whether leaving the attribute out provably changes nothing.
bool is_default(const ir::Graph& graph, ir::NodeId node, std::string_view name);

} // namespace reweave::ops
