// Matrix products and direct convolutions of fixed sizes.
//
// The columns are cut into panels and the pixels into tiles. A run's last tile moves back to
// overlap the one before, so one height of tile serves. Where that would waste much, the first few are a row shorter.
// While a panel of weights is in use, the tiles share out the fetching of the next. A very deep
// sum is taken in several passes, with the partial sums in the thread's own memory. Where there is
// much padding, a tile leaves out the taps that meet nothing else.
#include "codegen/product.hpp"

#include <algorithm>

namespace reweave::codegen {
namespace {

using fusion::ceil_div;

class ContractionGenerator : ProductGenerator {
  public:
    explicit ContractionGenerator(Emitter& emitter)
        : ProductGenerator(emitter), columns_(group_columns_.value()), length_(runs_.length.value()),
          line_pixels_(pixels_per_line_.value()) {
        for (const Depth& depth : depths_)
            steps_ *= *depth.count.number();
        steps_ *= anchor_.coding ? anchor_.coding->block / 4 : passes_;
    }

    void run() {
        if (groups_ > 1) {
            for_groups([&] { emit_block(IrWriter::integer(0), IrWriter::integer(columns_)); });
        } else if (passes_ > 1) {
            partial_sums_ = e_.scratch(4 * ceil_div(e_.stage.columns, panel_) * most_tiles() * rows_ * panel_);
            b_.loop(IrWriter::integer(0), IrWriter::integer(passes_), 1, [&](const Value& pass) {
                pass_ = e_.variable(pass, passes_);
                emit_block(IrWriter::parameter(2), IrWriter::parameter(3));
            });
        } else {
            emit_block(IrWriter::parameter(2), IrWriter::parameter(3));
        }
    }

  private:
    struct Panel {
        Index number;
        Int columns;
    };
    struct Rows : Place {
        Int count;
    };

    /// Whether the tiles at the edges have enough taps in the padding of a spatial axis to be worth a test.
    [[nodiscard]] bool skips_taps(std::size_t axis) const {
        const fusion::Window& window = anchor_.window;
        const bool is_last = axis + 1 == window.kernel.size();
        if (window.data_begin.empty() || runs_.axis < axis + (is_last ? 1 : 2) || *depths_.back().count.number() < 16)
            return false;
        const Int outputs = anchor_.shape[axis + 1].value(), span = is_last ? rows_ : 1;
        const Int tiles = ceil_div(outputs, span);
        Int idle = 0;
        for (Int tap = 0; tap < window.kernel[axis]; ++tap) {
            for (Int tile = 0; tile < tiles; ++tile) {
                const Int at =
                    std::min(tile * span, outputs - span) * window.strides[axis] + tap * window.dilations[axis];
                if (at + (span - 1) * window.strides[axis] < window.data_begin[axis].value() ||
                    at >= window.data_end[axis].value())
                    ++idle;
            }
        }
        return 12 * idle >= tiles * window.kernel[axis];
    }

    /// Narrows the sum to the taps at which the tile meets data. Gives whether this pass has any; unset for yes.
    Value narrow_taps(std::vector<Depth>& depths, const Rows& place) {
        const fusion::Window& window = anchor_.window;
        Value has_taps;
        for (std::size_t axis = 0; axis < window.kernel.size(); ++axis) {
            if (!skips_taps(axis))
                continue;
            const bool is_last = axis + 1 == window.kernel.size(), in_passes = passes_ > 1 && axis == pass_axis_;
            const Int stride = window.strides[axis], dilation = window.dilations[axis];
            Depth& depth = depths[axis];
            const Int count = *depth.count.number();
            Value at = b_.mul(is_last ? place.first : e_.value(place.outer[axis + 1]), stride);
            if (in_passes)
                at = b_.add(at, e_.value(pass_ * (count * dilation)));
            const Int lead = is_last ? (place.count - 1) * stride : 0;
            depth.begin = e_.taps_below(at, dilation, in_passes ? count : count - 1, window.data_begin[axis] - lead);
            depth.end = e_.taps_below(at, dilation, count, window.data_end[axis]);
            if (in_passes)
                has_taps = b_.compare("slt", depth.begin, depth.end);
        }
        return has_taps;
    }

    [[nodiscard]] Int band_pixels() const { return e_.stage.band * line_pixels_; }
    /// In one call, which may begin and end within runs.
    [[nodiscard]] Int most_tiles() const { return band_pixels() / rows_ + band_pixels() / length_ + 2; }

    void emit_block(const Value& begin, const Value& end) {
        if (weights_stay())
            for_tiles([&](const Rows& place) {
                for_panels(begin, end, [&](const Panel& panel) { emit_tile(place, panel); });
            });
        else
            for_panels(begin, end, [&](const Panel& panel) {
                if (widens_)
                    widen_panel(panel.number);
                for_tiles([&](const Rows& place) { emit_tile(place, panel); });
            });
    }

    void for_panels(const Value& begin, const Value& end, const std::function<void(const Panel&)>& body) {
        const Int whole = columns_ / panel_;
        if (whole > 0) {
            const Value first = b_.div(begin, panel_), last = b_.div(end, panel_);
            b_.when(b_.compare("slt", first, last), [&] {
                b_.loop(first, last, 1, [&](const Value& panel) { body({e_.variable(panel, whole), panel_}); });
            });
        }
        if (columns_ % panel_ != 0)
            b_.when(b_.compare("eq", end, IrWriter::integer(columns_)), [&] { body({whole, columns_ % panel_}); });
    }

    void for_tiles(const std::function<void(const Rows&)>& body) {
        for_runs([&](const Coordinates& outer, const Value& begin, const Value& stop, const Values& before) {
            const auto tiles = [&](const Value& from, const Value& to, Int rows, const Values& done) {
                return b_.each(from, to, rows, done, [&](const Value& row, const Values& count) {
                    body({{outer, b_.min(row, b_.add(stop, -rows)), count[0]}, rows});
                    return Values{b_.add(count[0], 1)};
                });
            };
            if (!e_.stage.tile.varies)
                return tiles(begin, stop, rows_, before);
            const Value length = b_.sub(stop, begin);
            const Value spare = b_.sub(b_.mul(b_.ceil_div(length, IrWriter::integer(rows_)), rows_), length);
            const Value middle = b_.min(b_.add(begin, b_.mul(spare, rows_ - 1)), stop);
            return tiles(middle, stop, rows_, tiles(begin, middle, rows_ - 1, before));
        });
    }

    void fetch_ahead(TileProduct& product, const Rows& place, const Panel& panel) {
        const Int pixels = band_pixels(), size = panel_stride_ / passes_;
        const Int run = std::min(pixels, length_);
        const Int tiles = ceil_div(pixels, run) * ceil_div(run, rows_);
        product.ahead_rate = static_cast<double>(packed_row_) / static_cast<double>(tiles);
        // A panel that is used once, or would crowd the cache, is fetched just before its use.
        if (tiles == 1 || 4 * size > e_.plan.options.machine.l2 / 3) {
            product.ahead_rate = tiles == 1 ? product.ahead_rate : 0;
            product.ahead = b_.offset(product.right, 1024);
            return;
        }
        Value next = IrWriter::integer(panel_stride_);
        if (passes_ > 1) // the last panel is followed by the first one's next pass
            next = b_.select(b_.compare("slt", e_.value((panel.number + 1) * panel_), IrWriter::parameter(3)), next,
                             b_.add(b_.mul(panels_before(panel), -panel_stride_), size));
        product.ahead = b_.offset(product.right, b_.add(b_.mul(place.ordinal, size / tiles), next));
    }

    /// In this call.
    Value panels_before(const Panel& panel) {
        return b_.sub(e_.value(panel.number), b_.div(IrWriter::parameter(2), panel_));
    }

    /// Adds one pass to a tile's partial sums, and gives them to `finish` after the last.
    void emit_pass(TileProduct product, const Value& has_taps, const Rows& place, const Panel& panel,
                   const std::function<void(const Values&)>& finish) {
        const Value tile = b_.add(b_.mul(panels_before(panel), most_tiles()), place.ordinal);
        const Value held = b_.offset(partial_sums_, b_.mul(tile, rows_ * panel_));
        const Value pass = e_.value(pass_), last = IrWriter::integer(passes_ - 1);
        const Int count = place.count * std::ssize(product.vectors);
        const auto keep = [&](const Values& sums) {
            for (Int i = 0; i < count; ++i)
                b_.store(sums[i], b_.offset(held, i * e_.width));
        };
        b_.when(b_.compare("eq", pass, IrWriter::integer(0)),
                [&] { keep(Values(count, b_.splat(IrWriter::real(0), e_.width))); });
        const auto kept = [&] {
            Values sums;
            for (Int i = 0; i < count; ++i)
                sums.push_back(b_.load(b_.offset(held, i * e_.width), {DType::f32, e_.width}));
            return sums;
        };
        b_.when(has_taps ? has_taps : IrWriter::integer(1, DType::boolean), [&] {
            product.initial = kept();
            keep(multiply_tile(b_, std::move(product)));
        });
        b_.when(b_.compare("eq", pass, last), [&] { finish(kept()); });
    }

    void emit_tile(const Rows& place, const Panel& panel) {
        const Index first = e_.variable(place.first, length_ - place.count + 1);
        const Dims vectors = vectors_of(panel.columns, e_.width);
        TileProduct product =
            tile_product(place, first, panel.number, packed_ ? Dims(vectors.size(), e_.width) : vectors);
        product.rows = place.count;
        const Value has_taps = narrow_taps(product.depths, place);
        if (packed_ && !weights_stay())
            fetch_ahead(product, place, panel);
        const Index column = panel.number * panel_;
        const auto finish = [&](const Values& sums) { emit_epilogue(place, first, column, vectors, sums); };
        if (passes_ > 1) {
            emit_pass(std::move(product), has_taps, place, panel, finish);
            return;
        }
        anticipate(place, IrWriter::integer(place.count), column, panel.columns);
        finish(multiply_tile(b_, with_wide_panel(std::move(product))));
    }

    void emit_epilogue(const Rows& place, const Index& first, const Index& column, const Dims& vectors,
                       const Values& sums) {
        const Int count = static_cast<Int>(vectors.size());
        const auto finish = [&](const Value& sum, const Index& row, Int vector) {
            e_.finish(b_.lanes(sum, 0, vectors[vector]),
                      coordinates(place, row, column + vector * e_.width + e_.lane(vectors[vector])));
        };
        // After a long sum, a loop over the rows costs little time and saves much code.
        if (steps_ <= 64 && e_.stage.epilogue.size() <= 4 && e_.stage.work <= 4) {
            for (Int i = 0; i < place.count * count; ++i)
                finish(sums[i], first + i / count, i % count);
            return;
        }
        const Value held = b_.stack(place.count * count * e_.width);
        for (Int i = 0; i < place.count * count; ++i)
            b_.store(sums[i], b_.offset(held, i * e_.width));
        for_rows(place, IrWriter::integer(place.count), [&](const Value& number, const Index& row) {
            const Value start = b_.offset(held, b_.mul(number, count * e_.width));
            for (Int vector = 0; vector < count; ++vector)
                finish(b_.load(b_.offset(start, vector * e_.width), sums[vector].type), row, vector);
        });
    }

    /// Of one group, of one run, and of one line.
    Int columns_, length_, line_pixels_;
    Int steps_ = 1;
    Value partial_sums_;
};

} // namespace

void generate_contraction(Emitter& emitter) {
    ContractionGenerator(emitter).run();
}

} // namespace reweave::codegen
