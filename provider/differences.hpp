// Where ONNX Runtime departs from ONNX on ordinary inputs. A program that gains the provider must keep its results.
#pragma once

#include "graph/graph.hpp"

namespace reweave::provider {

/// Whether, for some input, Reweave would refuse the node or give another result.
bool may_differ(const ir::Graph& graph, const ir::Node& node);

} // namespace reweave::provider
