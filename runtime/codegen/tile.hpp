// The inner loop of every product: a tile of the result, held in registers.
//
// Each step loads a few vectors of the right operand, and multiplies them by one broadcast
// element from each row of the left.
#pragma once

#include "codegen/ir_writer.hpp"
#include "codegen/weights.hpp"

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
    /// What the right operand, or the scales of its codes, are held as.
    DType storage = DType::f32;
    /// If set, the lanes of each vector that may be read.
    Values masks;
    /// The elements of the left operand, which its steps count. Those of the right count words.
    DType left_type = DType::f32;
    /// Of coded weights: their packing, the table of remainders, and the number of this panel in it.
    std::shared_ptr<const Packing> coded;
    Value remainders, panel;
    /// See `Machine`.
    bool is_simulated = false;
};

/// Takes the two operands at one place in the sum and what is carried, and gives what is carried on.
using Round = std::function<Values(const Value& left, const Value& right, Values state)>;
/// The loops over `depths`, the last of which takes `unroll` steps in each round.
Values sum_over(IrWriter& builder, std::span<const Depth> depths, DType left_type, Int unroll, const Value& left,
                const Value& right, Values state, const Round& round);
/// Drops axes of one step, and joins neighbours that are consecutive in both operands.
std::vector<Depth> merged(IrWriter& builder, const std::vector<Depth>& depths);
/// If the product fetches ahead: does so for this many steps, from the pointer that is last in `state`.
void fetch_ahead(IrWriter& builder, const TileProduct& product, double steps, Values& state);

/// The accumulators, row by row.
Values multiply_tile(IrWriter& builder, TileProduct product);
Values multiply_coded_tile(IrWriter& builder, const TileProduct& product);
/// The whole panel of a product with `scaled` codes to `target`, as [depth][column] of `f32`.
void widen_codes(IrWriter& builder, const TileProduct& product, const Value& target);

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
