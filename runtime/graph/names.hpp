// Values by the names that users know them by.
#pragma once

#include "graph/graph.hpp"

#include <unordered_map>

namespace reweave::ir {

/// The output, or else the live value, with this name; no value if there is none. O(values).
ValueId find_value(const Graph& graph, std::string_view name);
/// What `find_value` gives for each name, for callers that look up many.
std::unordered_map<std::string, ValueId> values_by_name(const Graph& graph);
/// The name that saving gives the value, if it has one yet: an output's name wins over its own.
const std::string& public_name(const Graph& graph, ValueId value);

} // namespace reweave::ir
