// Convolution by Winograd's minimal filtering, for any small kernel of stride 1.
//
// A batch of tiles goes through three passes in the thread's own memory: the input transform, one
// matrix product for each point, and the output transform with the epilogue.
#include "codegen/emitter.hpp"
#include "codegen/tile.hpp"
#include "codegen/toom_cook.hpp"
#include "codegen/weights.hpp"

#include <cmath>

namespace reweave::codegen {
namespace {

using fusion::ceil_div;
using fusion::round_up;
using Matrix = ToomCook::Matrix;

/// The sum of the terms whose number has this `parity`, or of all for -1. Unset if there are none.
Value combine(IrWriter& b, const std::vector<double>& factors, const Values& terms, int parity = -1) {
    Value sum;
    for (const bool plain : {true, false}) { // one with the factor 1 starts the sum for free
        for (std::size_t i = 0; i < terms.size(); ++i) {
            if (factors[i] == 0 || (factors[i] == 1) != plain || (parity >= 0 && static_cast<int>(i % 2) != parity))
                continue;
            if (!sum)
                sum = plain ? terms[i] : b.mul(terms[i], IrWriter::real(factors[i]));
            else if (std::abs(factors[i]) == 1)
                sum = plain ? b.add(sum, terms[i]) : b.sub(sum, terms[i]);
            else
                sum = b.fma(terms[i], IrWriter::real(factors[i]), sum);
        }
    }
    return sum;
}

/// Rows 1 and 2, 3 and 4, .. belong to the points p and -p, and differ only in the sign of every
/// other term. So they share two half sums.
Values transform_input(IrWriter& b, const Matrix& matrix, const Values& terms) {
    Values result;
    for (std::size_t row = 0; row < matrix.size(); ++row) {
        if (row % 2 == 0 || row + 2 >= matrix.size() || matrix.size() % 2 != 0) {
            result.push_back(combine(b, matrix[row], terms));
            continue;
        }
        const Value even = combine(b, matrix[row], terms, 0), odd = combine(b, matrix[row], terms, 1);
        result.insert(result.end(), {b.add(even, odd), b.sub(even, odd)});
        ++row;
    }
    return result;
}

/// Likewise the columns: even rows need only the sum of each pair, and odd rows its difference.
Values transform_output(IrWriter& b, const Matrix& matrix, const Values& terms) {
    Values result;
    for (std::size_t row = 0; row < matrix.size(); ++row) {
        std::vector<double> factors = matrix[row];
        Values paired = terms;
        for (std::size_t i = 1; i + 2 < terms.size(); i += 2) {
            paired[i] = row % 2 == 0 ? b.add(terms[i], terms[i + 1]) : b.sub(terms[i], terms[i + 1]);
            factors[i + 1] = 0;
        }
        result.push_back(combine(b, factors, paired));
    }
    return result;
}

class WinogradGenerator {
  public:
    explicit WinogradGenerator(Emitter& emitter)
        : e_(emitter), b_(emitter.builder), anchor_(emitter.program[emitter.stage.anchor]), tile_(anchor_.window.tile),
          input_(emitter.program[anchor_.operands[0]].shape), down_(toom_cook(tile_[0], anchor_.window.kernel[0])),
          across_(toom_cook(tile_[1], anchor_.window.kernel[1])), packing_(packing_of(emitter.plan, emitter.stage)),
          grid_{anchor_.shape[0], ceil_div(anchor_.shape[1], tile_[0]), ceil_div(anchor_.shape[2], tile_[1])},
          height_(static_cast<Int>(down_.input.size())), width_(static_cast<Int>(across_.input.size())),
          rows_(emitter.stage.tile.rows), channels_(input_[3].value()), inputs_(buffer(channels_)),
          products_(buffer(
              round_up(emitter.stage.open ? anchor_.columns().value() : emitter.stage.columns, packing_.panel))) {}

    void run() {
        const Value end = tile_at(IrWriter::parameter(1));
        b_.loop(tile_at(IrWriter::parameter(0)), end, e_.stage.batch, [&](const Value& first) {
            const Value count = b_.min(b_.sub(end, first), IrWriter::integer(e_.stage.batch));
            const Value padded = b_.mul(b_.div(b_.add(count, rows_ - 1), rows_), rows_);
            // The rows that fill up the last register tile repeat a real one: stale memory might
            // hold subnormal numbers, which are slow.
            b_.loop(IrWriter::integer(0), padded, 1,
                    [&](const Value& slot) { emit_input(b_.min(b_.add(first, slot), b_.add(end, -1)), slot); });
            b_.loop(IrWriter::integer(0), IrWriter::integer(height_ * width_), 1,
                    [&](const Value& point) { emit_products(point, padded); });
            b_.loop(IrWriter::integer(0), count, 1, [&](const Value& slot) { emit_output(b_.add(first, slot), slot); });
        });
    }

  private:
    /// [point][slot][column], with both strides an odd number of cache lines.
    struct Buffer {
        Value start;
        Int slot_stride, point_stride;
    };

    Buffer buffer(Int columns) {
        const auto odd_lines = [](Int floats) { return (ceil_div(floats, 16) | 1) * 16; };
        const Int slot = columns % 256 == 0 ? odd_lines(columns) : round_up(columns, e_.width);
        const Int point = odd_lines(slot * e_.stage.batch);
        return {e_.scratch(4 * point * height_ * width_), slot, point};
    }

    /// The first tile at or after `line`.
    Value tile_at(const Value& line) {
        const Value height = e_.size(anchor_.shape[1]), image = b_.div(line, height);
        const Value row = b_.sub(line, b_.mul(image, height));
        return b_.mul(b_.add(b_.mul(image, e_.size(grid_[1])), b_.div(row, tile_[0])), e_.size(grid_[2]));
    }

    /// An offset that is safe to read, and all ones if it is not padding.
    struct Border {
        Value offset, mask;
    };

    std::vector<Border> borders(const Index& tile, std::size_t axis, Int count) {
        std::vector<Border> result;
        const Size& size = input_[axis + 1];
        const Int pad = anchor_.window.pads[axis].value();
        for (Int i = 0; i < count; ++i) {
            Value at = e_.value(tile * tile_[axis] + (i - pad));
            Value mask;
            if (i < pad || !ir::is_at_most((grid_[axis + 1] - 1) * tile_[axis] + i - pad, size - 1)) {
                mask = b_.convert("sext", b_.compare("ult", at, e_.size(size)), DType::i32);
                at = b_.min(b_.max(at, IrWriter::integer(0)), e_.size(size - 1));
            }
            result.push_back({b_.mul(at, e_.size(e_.stage.operands[0].strides[axis + 1])), mask});
        }
        return result;
    }

    Value masked(const Value& x, const Border& border) {
        if (!border.mask)
            return x;
        return b_.convert("bitcast", b_.binary("and", b_.convert("bitcast", x, DType::i32), border.mask), DType::f32);
    }

    void emit_input(const Value& tile, const Value& slot) {
        const Coordinates at = e_.unflatten(e_.variable(tile, product(grid_)), grid_);
        const Value image = b_.offset(e_.operand(0), e_.value(at[0] * e_.stage.operands[0].strides[0]));
        const std::vector<Border> rows = borders(at[1], 0, height_), columns = borders(at[2], 1, width_);
        const Value target = b_.offset(inputs_.start, b_.mul(slot, inputs_.slot_stride));
        e_.for_vectors(
            IrWriter::integer(0), IrWriter::integer(channels_), channels_, [&](const Index& first, Int lanes) {
                const Value channel = e_.value(first);
                std::vector<Values> half(width_);
                for (const Border& row : rows) {
                    const Value start = b_.offset(b_.offset(image, row.offset), channel);
                    Values terms;
                    for (const Border& column : columns)
                        terms.push_back(masked(b_.load(b_.offset(start, column.offset), {DType::f32, lanes}), column));
                    terms = transform_input(b_, across_.input, terms);
                    for (Int x = 0; x < width_; ++x)
                        half[x].push_back(masked(terms[x], row));
                }
                for (Int x = 0; x < width_; ++x) {
                    const Values whole = transform_input(b_, down_.input, half[x]);
                    for (Int y = 0; y < height_; ++y)
                        b_.store(whole[y],
                                 b_.offset(b_.offset(target, channel), (y * width_ + x) * inputs_.point_stride));
                }
            });
    }

    void emit_products(const Value& point, const Value& slots) {
        const Int panel = packing_.panel, size = packing_.panel_size(), tiles = e_.stage.batch / rows_;
        const Value first = b_.div(IrWriter::parameter(2), panel);
        const Value last = b_.div(b_.add(IrWriter::parameter(3), panel - 1), panel);
        const Value left = b_.offset(inputs_.start, b_.mul(point, inputs_.point_stride));
        const Value results = b_.offset(products_.start, b_.mul(point, products_.point_stride));
        const Value weights = b_.offset(b_.argument(weights_slot), b_.mul(point, packing_.panels * size));
        b_.loop(first, last, 1, [&](const Value& number) {
            const Value following = b_.add(number, 1);
            const Value next = b_.select(b_.compare("slt", following, last), following, b_.add(first, packing_.panels));
            b_.loop(IrWriter::integer(0), b_.div(slots, rows_), 1, [&](const Value& tile) {
                TileProduct product{b_.offset(left, b_.mul(tile, rows_ * inputs_.slot_stride)),
                                    b_.offset(weights, b_.mul(number, size)),
                                    rows_,
                                    IrWriter::integer(inputs_.slot_stride),
                                    vectors_of(panel, e_.width),
                                    {Depth::of(channels_, 1, panel)},
                                    b_.offset(weights, b_.add(b_.mul(next, size), b_.mul(tile, size / tiles))),
                                    static_cast<double>(panel) / static_cast<double>(tiles)};
                const Values sums = multiply_tile(b_, product);
                const Value target = b_.offset(b_.offset(results, b_.mul(b_.sub(number, first), panel)),
                                               b_.mul(tile, rows_ * products_.slot_stride));
                const Int vectors = e_.stage.tile.vectors;
                for (Int i = 0; i < rows_ * vectors; ++i)
                    b_.store(sums[i], b_.offset(target, i / vectors * products_.slot_stride + i % vectors * e_.width));
            });
        });
    }

    void emit_output(const Value& tile, const Value& slot) {
        const Coordinates at = e_.unflatten(e_.variable(tile, product(grid_)), grid_);
        const Value begin = IrWriter::parameter(2), end = IrWriter::parameter(3);
        const Value source = b_.offset(products_.start, b_.sub(b_.mul(slot, products_.slot_stride), begin));
        // The outputs take the place of the tile's first points.
        const Value padded_end = b_.mul(b_.div(b_.add(end, e_.width - 1), e_.width), e_.width);
        b_.loop(begin, padded_end, e_.width,
                [&](const Value& column) { transform_products(b_.offset(source, column)); });
        const auto for_outputs = [&](std::size_t axis, const std::function<void(const Value&, const Index&)>& body) {
            const Size& size = anchor_.shape[axis + 1];
            const Value first = e_.value(at[axis + 1] * tile_[axis]);
            const Value count = b_.min(b_.sub(e_.size(size), first), IrWriter::integer(tile_[axis]));
            b_.loop(IrWriter::integer(0), count, 1,
                    [&](const Value& i) { body(i, e_.variable(b_.add(first, i), size)); });
        };
        for_outputs(0, [&](const Value& y, const Index& row) {
            for_outputs(1, [&](const Value& x, const Index& pixel) {
                const Value held = b_.offset(source, b_.mul(b_.add(b_.mul(y, width_), x), products_.point_stride));
                e_.for_vectors(begin, end, anchor_.columns(), [&](const Index& first, Int lanes) {
                    e_.finish(b_.load(b_.offset(held, e_.value(first)), {DType::f32, lanes}),
                              {at[0], row, pixel, first + e_.lane(lanes)});
                });
            });
        });
    }

    void transform_products(const Value& start) {
        const auto place = [&](Int y, Int x) { return b_.offset(start, (y * width_ + x) * products_.point_stride); };
        std::vector<Values> half(tile_[1]);
        for (Int y = 0; y < height_; ++y) {
            Values terms;
            for (Int x = 0; x < width_; ++x)
                terms.push_back(b_.load(place(y, x), {DType::f32, e_.width}));
            terms = transform_output(b_, across_.output, terms);
            for (Int x = 0; x < tile_[1]; ++x)
                half[x].push_back(terms[x]);
        }
        for (Int x = 0; x < tile_[1]; ++x) {
            const Values whole = transform_output(b_, down_.output, half[x]);
            for (Int y = 0; y < tile_[0]; ++y)
                b_.store(whole[y], place(y, x));
        }
    }

    Emitter& e_;
    IrWriter& b_;
    const fusion::Primitive& anchor_;
    const Dims& tile_;
    const Sizes& input_;
    ToomCook down_, across_;
    Packing packing_;
    /// Images, and tiles down and across each.
    Sizes grid_;
    /// Of a tile's points.
    Int height_, width_;
    Int rows_, channels_;
    Buffer inputs_, products_;
};

} // namespace

void generate_winograd(Emitter& emitter) {
    WinogradGenerator(emitter).run();
}

} // namespace reweave::codegen
