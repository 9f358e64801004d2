// The inner loop of every product: a tile of the result, held in registers.
//
// Each step loads a few vectors of the right operand, and multiplies them by one broadcast
// element from each row of the left.
#pragma once

#include "codegen/ir_writer.hpp"

namespace reweave::codegen {

/// One axis of the sum, with its step in each operand.
struct Depth {
    Value count, left, right;
    /// A number that divides the count, which may be 0 unless it is a literal.
    Int multiple = 1;
    /// If set, only these steps are taken, and at least the first.
    Value begin = {}, end = {};

    static Depth of(Int count, Int left, Int right) {
        return {IrWriter::integer(count), IrWriter::integer(left), IrWriter::integer(right), count};
    }
};

struct TileProduct {
    Value left, right;
    Int rows = 1;
    Value row_stride;
    /// The lanes of each vector in a row.
    Dims vectors;
    /// Outermost first.
    std::vector<Depth> depths;
    /// Where to start fetching weights that are needed later, and how many floats for each step.
    Value ahead;
    double ahead_rate = 0;
    /// The sums so far, row by row; none for zeros.
    Values initial;
    /// The right operand is `bf16`: each word holds a column of an even vector, and above it one of the next.
    bool narrow = false;
    /// If set, the lanes of each vector that may be read.
    Values masks;
};

/// The accumulators, row by row.
Values multiply_tile(IrWriter& builder, TileProduct product);

/// The heights of tile that serve any number of rows, the tallest first. If `few_rows` are usual, there are more.
Dims tile_heights(Int tallest, bool few_rows);
/// The tallest of `heights` that is no more than `rows`, which is at least 1.
Value height_for(IrWriter& builder, const Dims& heights, const Value& rows);
/// For the one of `heights` that `height` is: the products, row by row, to `target`. If `resumes` holds, they
/// are added to what is there.
void multiply_rows(IrWriter& builder, TileProduct product, const Dims& heights, const Value& height,
                   const Value& target, const Value& resumes = {});

/// The lanes of the vectors that cover `columns`.
Dims vectors_of(Int columns, Int width);

} // namespace reweave::codegen
