// Matrix products and direct convolutions whose sizes are open.
//
// A run of rows is taken in tiles of the full height, and what is left in shorter ones: 16 rows
// are 6, 6 and 4. Each height has its own inner loop, and all leave their sums in memory for one
// epilogue. One row is bound by reading the weights, so its tile goes through them in one stream.
#include "codegen/product.hpp"

namespace reweave::codegen {
namespace {

/// How far a stream of weights is fetched ahead of its use, in words.
constexpr Int stream_distance = 1024;

class OpenContractionGenerator : ProductGenerator {
  public:
    explicit OpenContractionGenerator(Emitter& emitter)
        : ProductGenerator(emitter), heights_(tile_heights(rows_, fusion::product(anchor_.window.kernel) == 1)) {
        if (runs_.length.is_known())
            std::erase_if(heights_, [&](Int height) { return height > runs_.length.value(); });
        widens_ = widens_ && heights_.front() == rows_;
    }

    void run() {
        if (groups_ > 1) {
            held_ = b_.stack(rows_ * panel_);
            for_groups([&] { emit_block(IrWriter::integer(0), e_.size(group_columns_)); });
        } else if (passes_ > 1) {
            emit_passes();
        } else {
            held_ = b_.stack(rows_ * panel_);
            emit_block(IrWriter::parameter(2), IrWriter::parameter(3));
        }
    }

  private:
    /// Passes keep a part of the weights in the cache for the next tile, so a single tile needs none.
    void emit_passes() {
        held_ = e_.scratch_by_lines(pixels_per_line_ * fusion::ceil_div(group_columns_, panel_) * (4 * panel_));
        call_pixels_ = b_.mul(b_.sub(IrWriter::parameter(1), IrWriter::parameter(0)), e_.size(pixels_per_line_));
        const Value is_single = b_.less(call_pixels_, IrWriter::integer(rows_ + 1));
        const Value passes = b_.select(is_single, IrWriter::integer(1), IrWriter::integer(passes_));
        Value& count = depths_[pass_axis_].count;
        count = b_.select(is_single, b_.mul(count, passes_), count);
        b_.loop(IrWriter::integer(0), passes, 1, [&](const Value& pass) {
            pass_ = e_.variable(pass, passes_);
            resumes_ = b_.less(IrWriter::integer(0), pass);
            ends_ = b_.compare("eq", b_.add(pass, 1), passes);
            emit_block(IrWriter::parameter(2), IrWriter::parameter(3));
        });
    }

    void emit_block(const Value& begin, const Value& end) {
        first_panel_ = b_.div(begin, panel_);
        const auto for_panels = [&](const std::function<void(const Value&)>& body) {
            b_.loop(first_panel_, b_.ceil_div(end, IrWriter::integer(panel_)), 1, body);
        };
        if (weights_stay())
            for_tiles([&](const Place& place, const Value& height) {
                for_panels([&](const Value& panel) { emit_tile(place, height, panel); });
            });
        else
            for_panels([&](const Value& panel) {
                if (widens_)
                    b_.when(
                        b_.less(IrWriter::integer(rows_ - 1), b_.sub(IrWriter::parameter(1), IrWriter::parameter(0))),
                        [&] { widen_panel(e_.variable(panel, fusion::ceil_div(group_columns_, panel_))); });
                for_tiles([&](const Place& place, const Value& height) { emit_tile(place, height, panel); });
            });
    }

    void for_tiles(const std::function<void(const Place&, const Value& height)>& body) {
        for_runs([&](const Coordinates& outer, const Value& begin, const Value& stop, const Values& before) {
            return b_.advance(begin, stop, before, [&](const Value& row, const Values& done) {
                const Value height = height_for(b_, heights_, b_.sub(stop, row));
                body({outer, row, done[0]}, height);
                return Values{b_.add(row, height), b_.add(done[0], height)};
            });
        });
    }

    void emit_products(TileProduct product, const Place& place, const Value& height, const Value& column,
                       const Value& held) {
        if (!packed_) {
            const Value left = b_.sub(e_.size(group_columns_), column);
            const Value is_whole = exact_div(group_columns_, panel_) ? IrWriter::integer(1, DType::boolean)
                                                                     : b_.less(IrWriter::integer(panel_ - 1), left);
            b_.when(is_whole, [&] { multiply_rows(b_, product, heights_, height, held); });
            if (is_whole.number() == 1)
                return;
            b_.when(b_.negation(is_whole), [&] {
                for (Int first = 0; first < panel_; first += e_.width)
                    product.masks.push_back(b_.less(IrWriter::ramp({DType::i32, e_.width}, 1),
                                                    b_.convert("trunc", b_.add(left, -first), DType::i32)));
                multiply_rows(b_, product, heights_, height, held);
            });
            return;
        }
        if (weights_stay()) {
            multiply_rows(b_, product, heights_, height, held, resumes_);
            return;
        }
        // The first few tall tiles each fetch a part of the next panel. A short one may be the only one.
        constexpr Int sharers = 4;
        const Value part = b_.min(b_.div(place.ordinal, rows_), IrWriter::integer(sharers - 1));
        product.ahead =
            b_.offset(product.right, b_.add(b_.mul(part, panel_stride_ / passes_ / sharers), panel_stride_));
        product.ahead_rate = static_cast<double>(packed_row_) / sharers;
        multiply_rows(b_, with_wide_panel(product), {heights_.front()}, height, held, resumes_);
        product.ahead = b_.offset(product.right, stream_distance);
        product.ahead_rate = static_cast<double>(packed_row_);
        multiply_rows(b_, product, Dims(heights_.begin() + 1, heights_.end()), height, held, resumes_);
    }

    void emit_tile(const Place& place, const Value& height, const Value& panel) {
        const Index number = e_.variable(panel, fusion::ceil_div(group_columns_, panel_));
        const Value begin = b_.mul(panel, panel_);
        Value held = held_;
        if (passes_ > 1)
            held = b_.offset(held,
                             b_.mul(b_.add(b_.mul(b_.sub(panel, first_panel_), call_pixels_), place.ordinal), panel_));
        else if (exact_div(group_columns_, panel_))
            anticipate(place, height, number * panel_, panel_);
        const Index first = e_.variable(place.first, runs_.length);
        emit_products(tile_product(place, first, number, Dims(e_.stage.tile.vectors, e_.width)), place, height, begin,
                      held);
        b_.when(ends_, [&] {
            for_rows(place, height, [&](const Value& ordinal, const Index& row) {
                const Value sums = b_.offset(held, b_.mul(ordinal, panel_));
                const auto finish = [&](const Value& sum, const Index& column, Int lanes) {
                    e_.finish(b_.load(sum, {anchor_.dtype, lanes}), coordinates(place, row, column + e_.lane(lanes)));
                };
                if (exact_div(group_columns_, panel_) && e_.stage.tile.vectors <= 4) {
                    for (Int offset = 0; offset < panel_; offset += e_.width)
                        finish(b_.offset(sums, offset), number * panel_ + offset, e_.width);
                    return;
                }
                e_.for_vectors(begin, b_.min(b_.add(begin, panel_), e_.size(group_columns_)), group_columns_,
                               [&](const Index& column, Int lanes) {
                                   finish(b_.offset(sums, b_.sub(e_.value(column), begin)), column, lanes);
                               });
            });
        });
    }

    Dims heights_;
    /// Where tiles leave their sums: one tile's room or, with passes, that of the whole call by panels.
    Value held_;
    Value first_panel_, call_pixels_;
    /// Whether this pass is not the first, and whether it is the last.
    Value resumes_, ends_ = IrWriter::integer(1, DType::boolean);
};

} // namespace

void generate_open_contraction(Emitter& emitter) {
    OpenContractionGenerator(emitter).run();
}

} // namespace reweave::codegen
