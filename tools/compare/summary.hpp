// Counts of what a model holds, for `info` and for the before-and-after tables.
#pragma once

#include "graph/graph.hpp"

namespace reweave::comparing {

struct Tally {
    std::string op;
    std::size_t nodes = 0;
    double flops = 0;
};

struct Summary {
    /// The most frequent first.
    std::vector<Tally> operators;
    std::size_t nodes = 0, parameters = 0, parameter_bytes = 0;
    /// Arithmetic, and bytes read and written with nothing fused.
    double flops = 0, traffic = 0;
    /// Otherwise the arithmetic rests on assumed sizes.
    bool is_static = true;
};

Summary summarize(const ir::Graph& graph);

} // namespace reweave::comparing
