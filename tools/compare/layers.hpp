// `compare --layers`: which layers lose the precision.
//
// An error spreads to all that follows it, so the second model is run with each value put right: once measured, a value
// that the first model has too is replaced by the first model's. What is measured is then the layer's own error.
#pragma once

#include "graph/model.hpp"
#include "io/tensor_io.hpp"

namespace reweave::comparing {

struct LayerError {
    /// Of the result, and of the operator that makes it, in the first model.
    std::string name, op;
    /// The length of the difference over that of the right result; infinite if a NaN or an infinity has no match.
    double own_error = 0;
};

/// Worst first. A layer is all that lies between a value which both models name and the last such values above it.
std::vector<LayerError> rank_layers(const ir::Model& a, const ir::Model& b, const io::Feeds& feeds);

} // namespace reweave::comparing
