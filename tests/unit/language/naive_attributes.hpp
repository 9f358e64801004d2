// The attributes of the operators in the random cases, from ONNX's specification.
#pragma once

#include "graph/graph.hpp"

#include <reweave/detail/term.hpp>

#include <set>

namespace reweave::naive {

/// What a variable binds.
detail::Term attribute_of(const ir::Graph& graph, const ir::Node& node, const std::string& name);
/// Whether the node would compute the same with `literal` for the attribute.
bool attribute_means(const ir::Graph& graph, const ir::Node& node, const std::string& name,
                     const detail::Term& literal);
/// Whether it would without all those that are not `named`.
bool others_are_default(const ir::Graph& graph, const ir::Node& node, const std::set<std::string>& named);

} // namespace reweave::naive
