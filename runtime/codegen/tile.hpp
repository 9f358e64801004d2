// The inner loop of every product: a tile of the result, held in registers.
//
// Each step loads a few vectors of the right operand, and multiplies them by one broadcast
// element from each row of the left.
#pragma once

#include "codegen/builder.hpp"

namespace reweave::codegen {

/// One axis of the sum, with its step in each operand.
struct Depth {
    Int count, left, right;
    /// If set, only these steps are taken, and at least the first.
    Value begin = {}, end = {};
};

struct TileProduct {
    Value left, right;
    Int rows = 1, row_stride = 0;
    /// The lanes of each vector in a row.
    Dims vectors;
    /// Outermost first.
    std::vector<Depth> depths;
    /// Where to start fetching weights that are needed later, and how many floats for each step.
    Value ahead;
    double ahead_rate = 0;
    /// The sums so far, row by row; none for zeros.
    Values initial;
};

/// The accumulators, row by row.
Values multiply_tile(Builder& builder, TileProduct product);

/// The lanes of the vectors that cover `columns`.
Dims vectors_of(Int columns, Int width);

} // namespace reweave::codegen
