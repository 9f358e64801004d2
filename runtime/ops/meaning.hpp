// When two spellings of an attribute mean the same on one node: axis 2 of three and axis -1, or `VALID` and no padding.
#pragma once

#include "graph/graph.hpp"

namespace reweave::ops {

/// Whether the node provably computes what it would with `value` for the attribute.
bool attribute_means(const ir::Graph& graph, ir::NodeId node, std::string_view name, const ir::Attribute& value);

/// `is_default`, and also where the attribute is another spelling of its default. A rule may still
/// rewrite one such spelling to the other, as a runtime may ask for it.
bool means_default(const ir::Graph& graph, ir::NodeId node, std::string_view name);

/// Whether the node's effective `pads` say all that its `auto_pad` does.
bool pads_tell_all(const ir::Graph& graph, ir::NodeId node);

} // namespace reweave::ops
