// The equation of an Einsum, taken apart.
#pragma once

#include "graph/graph.hpp"

namespace reweave::ops {

/// One label for each axis: a letter, or for an ellipsis a negative number that counts from its end.
struct EinsumLabels {
    std::vector<ir::Ints> inputs;
    ir::Ints output;
};

/// Every input of the node must have a rank.
EinsumLabels einsum_labels(const ir::Graph& graph, const ir::Node& node);

} // namespace reweave::ops
