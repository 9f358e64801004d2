// Attention for many queries, which are the lanes: two vectors of them make a panel.
//
//     scores[key][query] = keys[key][:] . queries[:][query]
//     sums[size][query] += values[:][size] . weights[:][query]
//
// Both are register tiles whose left operand is read one element at a time, so keys and values are
// used where they lie, and the softmax never looks across lanes. A block that the mask or the
// horizon hides from the whole panel is skipped.
#include "codegen/attention.hpp"
#include "codegen/scalars.hpp"

#include <limits>

namespace reweave::codegen {
namespace {

using fusion::Attention;
using fusion::Scalar;
using Block = KeyHead::Block;

constexpr Int vectors = 2;
constexpr double excluded = -std::numeric_limits<double>::infinity();
/// Exporters mask with the least finite number. Beside a score above the second, one below the first has no weight.
constexpr double hidden = -1e30, ordinary = -1e29;

class QueryPanels {
  public:
    explicit QueryPanels(KeyHead& head)
        : h_(head), e_(head.e), b_(head.b), width_(head.e.width), panel_(vectors * width_),
          rows_(tile_rows(head.e.plan.options.machine)), varies_(mask_varies()),
          length_(varies_ || h_.form.horizon ? 48 : 96), queries_(buffer(h_.key_size)), sums_(buffer(h_.value_size)),
          weights_(buffer(length_)), bias_(buffer(length_)), results_(buffer(h_.value_size)) {}

    void run() {
        b_.each(h_.begin, h_.end, panel_, [&](const Value& first) {
            first_ = first;
            last_ = b_.add(b_.min(b_.add(first, panel_), h_.end), -1);
            pack_queries();
            b_.loop(zero(), IrWriter::integer(fusion::round_up(h_.value_size, width_) * vectors), 1,
                    [&](const Value& i) { b_.store(filled(0), b_.offset(sums_, b_.mul(i, width_))); });
            // The greatest scores, then the sums of the weights.
            Values state(vectors, filled(excluded));
            state.resize(2 * vectors, filled(0));
            const Value joins =
                h_.form.has_cache ? b_.both(h_.owns_cache, b_.compare("eq", first, zero())) : h_.owns_cache;
            state = h_.for_blocks(length_, joins, state, [&](const Block& block, const Values& before) {
                return b_.when(prepare_mask(block, before), before, [&] { return emit_block(block, before); });
            });
            store_results(state);
        });
    }

  private:
    static Int tile_rows(const fusion::Machine& machine) { return machine.registers > 16 ? 8 : machine.fma ? 6 : 4; }
    static Value zero() { return IrWriter::integer(0); }

    [[nodiscard]] bool mask_varies() const {
        const Sizes& strides = e_.stage.operands[Attention::mask].strides;
        return h_.form.has_mask && (strides[2] != 0 || (strides[1] != 0 && h_.group > 1));
    }
    Value filled(double value) { return b_.splat(IrWriter::real(value), width_); }
    /// [row][query].
    Value buffer(Int rows) { return e_.scratch(4 * fusion::round_up(rows, width_) * panel_); }
    Value load(const Value& row, Int vector) { return b_.load(b_.offset(row, vector * width_), {DType::f32, width_}); }
    Value row(const Value& buffer, const Value& number) { return b_.offset(buffer, b_.mul(number, panel_)); }

    /// `body` for each vector of queries, with their rows of `operand`. The last query fills up the panel.
    void for_query_rows(KeyHead::Operand operand,
                        const std::function<void(const Value& lane, const Values& rows)>& body) {
        b_.loop(zero(), IrWriter::integer(panel_), width_, [&](const Value& lane) {
            Values rows;
            for (Int i = 0; i < width_; ++i)
                rows.push_back(h_.row_of(operand, b_.min(b_.add(b_.add(first_, lane), i), last_)));
            body(lane, rows);
        });
    }

    void store_transposed(const Values& rows, const Value& target, Int stride) {
        const Values columns = transposed(b_, rows);
        for (Int i = 0; i < width_; ++i)
            b_.store(columns[i], b_.offset(target, i * stride));
    }

    void pack_queries() {
        for_query_rows(Attention::query, [&](const Value& lane, const Values& rows) {
            e_.for_vectors(zero(), IrWriter::integer(h_.key_size), h_.key_size, [&](const Index& first, Int lanes) {
                Values parts;
                for (const Value& query : rows)
                    parts.push_back(b_.mul(load_row(e_, b_.offset(query, e_.value(first)), lanes)[0],
                                           IrWriter::real(h_.form.scale)));
                store_transposed(parts, b_.offset(row(queries_, e_.value(first)), lane), panel_);
            });
        });
    }

    /// Puts a mask that differs between queries into `bias_`. Gives whether the block must be computed.
    Value prepare_mask(const Block& block, const Values& state) {
        Value is_needed = IrWriter::integer(1, DType::boolean);
        if (!h_.form.has_mask && !h_.form.horizon)
            return is_needed;
        if (h_.form.horizon)
            is_needed = b_.less(block.first, b_.add(h_.horizon_of(last_), 1));
        if (h_.form.has_mask)
            is_needed = b_.when(is_needed, {is_needed}, [&] { return Values{is_visible(block, state)}; })[0];
        // What is skipped must not hide a NaN or an infinity.
        return b_.when(b_.negation(is_needed), {is_needed}, [&] {
            Value is_odd = b_.negation(h_.is_finite());
            if (h_.form.has_mask && h_.form.horizon)
                b_.when(is_odd, [&] { is_visible(block, state); });
            return Values{is_odd};
        })[0];
    }

    Value is_visible(const Block& block, const Values& state) {
        // The greatest element of the mask so far; an infinity once there was a NaN.
        const Value greatest = b_.stack(width_);
        b_.store(filled(excluded), greatest);
        const auto scan = [&](const Values& rows, const Value& target) {
            const Values found =
                b_.loop(zero(), block.count, width_, {load(greatest, 0)}, [&](const Value& key, Values top) {
                    const Value is_key = b_.less(IrWriter::ramp({DType::i32, width_}, 1),
                                                 b_.convert("trunc", b_.sub(block.count, key), DType::i32));
                    Values parts;
                    Value sum;
                    Value own = filled(excluded);
                    for (const Value& mask : rows) {
                        parts.push_back(
                            b_.gather(b_.offset(mask, b_.add(block.first, key)), {DType::f32, width_}, is_key));
                        own = apply(b_, Scalar::at_least, DType::f32, {own, parts.back()});
                        sum = sum ? b_.add(sum, parts.back()) : parts.back();
                    }
                    own = b_.select(b_.compare("uno", sum, sum), IrWriter::real(-excluded), own);
                    top[0] = apply(b_, Scalar::at_least, DType::f32,
                                   {top[0], b_.select(is_key, own, IrWriter::real(excluded))});
                    if (target)
                        store_transposed(parts, row(target, key), panel_);
                    return top;
                });
            b_.store(found[0], greatest);
        };
        if (varies_)
            for_query_rows(Attention::mask,
                           [&](const Value& lane, const Values& rows) { scan(rows, b_.offset(bias_, lane)); });
        else
            scan({h_.row_of(Attention::mask, first_)}, {});
        const Value top = reduce_lanes(b_, Scalar::at_least, DType::f32, load(greatest, 0));
        const Value least = apply(b_, Scalar::at_most, DType::f32, {state[0], state[1]});
        const Value may_count = b_.either(b_.compare("ogt", top, IrWriter::real(hidden)),
                                          b_.any(b_.compare("ule", least, IrWriter::real(ordinary))));
        return b_.both(b_.compare("ogt", top, IrWriter::real(excluded)), may_count);
    }

    void multiply_keys(const Block& block) {
        const auto tile = [&](const Value& key, Int rows) {
            const Values scores = multiply_tile(b_, {.left = b_.offset(block.keys, b_.mul(key, block.key_stride)),
                                                     .right = queries_,
                                                     .rows = rows,
                                                     .row_stride = block.key_stride,
                                                     .vectors = Dims(vectors, width_),
                                                     .depths = {Depth::of(h_.key_size, 1, panel_)}});
            for (std::size_t i = 0; i < scores.size(); ++i)
                b_.store(scores[i], b_.offset(row(weights_, key), static_cast<Int>(i) * width_));
        };
        // One or two keys that are left go singly, and more in a tile that overlaps the one before.
        const Value is_short = b_.less(block.count, IrWriter::integer(rows_));
        const Value whole = b_.mul(b_.div(b_.add(block.count, rows_ - 3), rows_), rows_);
        const Value tiled = b_.select(is_short, zero(), whole);
        b_.each(zero(), tiled, rows_, [&](const Value& key) { tile(b_.min(key, b_.add(block.count, -rows_)), rows_); });
        b_.each(tiled, block.count, 1, [&](const Value& key) { tile(key, 1); });
    }

    /// Caps the scores, adds the masks to them, and gives the greatest.
    Values mask_scores(const Block& block, const Values& before) {
        Values horizons;
        for (Int vector = 0; h_.form.horizon && vector < vectors; ++vector) {
            const Value skew =
                b_.convert("trunc", b_.sub(first_, b_.mul(b_.div(first_, h_.group), h_.group)), DType::i32);
            const Value later =
                b_.div(b_.add(b_.add(IrWriter::ramp({DType::i32, width_}, 1), skew), vector * width_), h_.group);
            const Value ahead = b_.max(b_.min(b_.sub(h_.horizon_of(first_), block.first), IrWriter::integer(length_)),
                                       IrWriter::integer(-panel_));
            horizons.push_back(b_.add(later, b_.convert("trunc", ahead, DType::i32)));
        }
        const Value shared =
            h_.form.has_mask && !varies_ ? b_.offset(h_.row_of(Attention::mask, first_), block.first) : Value();
        return b_.loop(zero(), block.count, 1, Values(before.begin(), before.begin() + vectors),
                       [&](const Value& key, Values tops) {
                           for (Int vector = 0; vector < vectors; ++vector) {
                               Value score = h_.capped(load(row(weights_, key), vector));
                               if (h_.form.has_mask)
                                   score = b_.add(score, shared ? b_.read(b_.offset(shared, key), {DType::f32})
                                                                : load(row(bias_, key), vector));
                               if (h_.form.horizon)
                                   score = b_.add(
                                       score, b_.select(b_.less(horizons[vector], b_.convert("trunc", key, DType::i32)),
                                                        IrWriter::real(excluded), IrWriter::real(0)));
                               if (h_.form.has_mask || h_.form.horizon || h_.form.softcap != 0)
                                   b_.store(score, b_.offset(row(weights_, key), vector * width_));
                               tops[vector] = apply(b_, Scalar::at_least, DType::f32, {tops[vector], score});
                           }
                           return tops;
                       });
    }

    void multiply_values(const Block& block, const Values& shrinking) {
        const Int tiles = fusion::ceil_div(h_.value_size, rows_), rows = h_.value_size / tiles,
                  taller = h_.value_size % tiles;
        const auto some = [&](Int begin, Int end, Int height) {
            b_.each(IrWriter::integer(begin), IrWriter::integer(end), height, [&](const Value& first) {
                TileProduct product{.left = b_.offset(block.values, first),
                                    .right = weights_,
                                    .rows = height,
                                    .row_stride = IrWriter::integer(1),
                                    .vectors = Dims(vectors, width_),
                                    .depths = {{block.count, block.value_stride, IrWriter::integer(panel_)}}};
                for (Int i = 0; i < height * vectors; ++i)
                    product.initial.push_back(b_.mul(load(row(sums_, first), i), shrinking[i % vectors]));
                const Values sums = multiply_tile(b_, product);
                for (Int i = 0; i < height * vectors; ++i)
                    b_.store(sums[i], b_.offset(row(sums_, first), i * width_));
            });
        };
        some(0, taller * (rows + 1), rows + 1);
        some(taller * (rows + 1), h_.value_size, rows);
    }

    Values emit_block(const Block& block, const Values& before) {
        multiply_keys(block);
        Values state = mask_scores(block, before), bases, shrinking, totals;
        for (Int vector = 0; vector < vectors; ++vector) {
            bases.push_back(b_.select(b_.compare("oeq", state[vector], IrWriter::real(excluded)), IrWriter::real(0),
                                      state[vector]));
            shrinking.push_back(exp_of_negative(b_, b_.sub(before[vector], bases[vector])));
            totals.push_back(b_.mul(before[vectors + vector], shrinking[vector]));
        }
        totals = b_.loop(zero(), block.count, 1, totals, [&](const Value& key, Values sums) {
            for (Int vector = 0; vector < vectors; ++vector) {
                const Value power = exp_of_negative(b_, b_.sub(load(row(weights_, key), vector), bases[vector]));
                b_.store(power, b_.offset(row(weights_, key), vector * width_));
                sums[vector] = b_.add(sums[vector], power);
            }
            return sums;
        });
        multiply_values(block, shrinking);
        state.insert(state.end(), totals.begin(), totals.end());
        return state;
    }

    /// Through `results_`, which is [query][size].
    void store_results(const Values& state) {
        const Int size = fusion::round_up(h_.value_size, width_);
        const Value totals = b_.stack(panel_);
        for (Int vector = 0; vector < vectors; ++vector)
            b_.store(state[vectors + vector], b_.offset(totals, vector * width_));
        b_.loop(zero(), IrWriter::integer(panel_), width_, [&](const Value& lane) {
            b_.loop(zero(), IrWriter::integer(size), width_, [&](const Value& first) {
                Values rows;
                for (Int i = 0; i < width_; ++i)
                    rows.push_back(load(b_.offset(row(sums_, first), lane), i * vectors));
                store_transposed(rows, b_.offset(results_, b_.add(b_.mul(lane, size), first)), size);
            });
        });
        b_.loop(first_, b_.add(last_, 1), 1, [&](const Value& query) {
            const Value lane = b_.sub(query, first_), sums = b_.offset(results_, b_.mul(lane, size));
            h_.finish(query, b_.load(b_.offset(totals, lane), {DType::f32}),
                      [&](Int first, Int lanes) { return b_.load(b_.offset(sums, first), {DType::f32, lanes}); });
        });
    }

    KeyHead& h_;
    Emitter& e_;
    IrWriter& b_;
    Int width_, panel_, rows_;
    /// Whether the mask differs between the queries of a panel.
    bool varies_;
    /// The keys of a block.
    Int length_;
    Value queries_, sums_, weights_, bias_, results_;
    /// The queries of the panel.
    Value first_, last_;
};

} // namespace

void attend_by_tiles(KeyHead& head) {
    QueryPanels(head).run();
}

} // namespace reweave::codegen
