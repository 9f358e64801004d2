// Matrix products and direct convolutions that leave out the zeros of their first operand.
//
// A batch of rows is first listed: for each part of the channels, the places and values that are not zero. Whatever
// light operators make that operand are computed here. Each list then weighs whole rows of a panel of weights:
//
//     row      0  2  0  0  5  0  1  0
//     list     (1, 2) (4, 5) (6, 1)          sums += 2 * weights[1] + 5 * weights[4] + 1 * weights[6]
//
// That is a load for each multiply-add, as fast as the nearest cache can go. So one part of one panel stays there
// while all the rows pass, and their sums wait in memory for the next part.
#include "codegen/emitter.hpp"
#include "codegen/narrow.hpp"
#include "codegen/weights.hpp"
#include "fusion/cost.hpp"

#include <array>

namespace reweave::codegen {
namespace {

using fusion::ceil_div;
using fusion::round_up;

/// The elements that are listed at once, and the words in a cache line.
constexpr Int lanes = 8, cache_line = 16;
/// That are listed together.
constexpr Int most_rows = 128;

/// For each set of lanes, as bits: their numbers, a byte each.
constexpr std::array<std::uint64_t, 256> lane_lists = [] {
    std::array<std::uint64_t, 256> lists{};
    for (unsigned set = 0; set < lists.size(); ++set)
        for (unsigned lane = lanes; lane-- > 0;)
            lists[set] = (set >> lane & 1U) != 0 ? lists[set] << 8U | lane : lists[set];
    return lists;
}();

Value number(Int value) {
    return IrWriter::integer(value);
}

class SparseGenerator {
  public:
    explicit SparseGenerator(Emitter& emitter)
        : e_(emitter), b_(emitter.builder), anchor_(emitter.program[emitter.stage.anchor]),
          packing_(packing_of(emitter.plan, emitter.stage)), taps_(fusion::product(anchor_.window.kernel)),
          channels_(packing_.depth / taps_), vectors_(sparse_tile(e_.plan, e_.stage).vectors),
          length_(sparse_tile(e_.plan, e_.stage).channels), parts_(ceil_div(channels_, length_)),
          values_at_(1 + (length_ + lanes) / 4),
          list_words_(round_up(values_at_ + length_ + lanes, cache_line) | cache_line),
          batch_(std::min(most_rows, anchor_.rows().is_known() ? anchor_.rows().value() : most_rows)),
          lists_(e_.scratch(4 * taps_ * parts_ * (batch_ + 1) * list_words_)),
          sums_(e_.scratch(4 * batch_ * packing_.panel)) {}

    void run() {
        const std::span<const Size> shape = anchor_.shape;
        const Value pixels =
            e_.size(anchor_.kind == fusion::Kind::conv ? product(shape.subspan(2, shape.size() - 3)) : 1);
        const Value begin = b_.mul(IrWriter::parameter(0), pixels), end = b_.mul(IrWriter::parameter(1), pixels);
        const Value even = b_.ceil_div(b_.sub(end, begin), b_.ceil_div(b_.sub(end, begin), number(batch_)));
        b_.advance(begin, end, {}, [&](const Value& first, const Values&) {
            first_ = first;
            rows_ = b_.min(b_.sub(end, first), even);
            b_.loop(number(0), rows_, 1, [&](const Value& row) { list_row(row); });
            b_.loop(b_.div(IrWriter::parameter(2), packing_.panel),
                    b_.ceil_div(IrWriter::parameter(3), number(packing_.panel)), 1,
                    [&](const Value& panel) { emit_panel(panel); });
            return Values{b_.add(first, rows_)};
        });
    }

  private:
    [[nodiscard]] Int vector_words() const { return e_.width * static_cast<Int>(size_of(packing_.storage)) / 4; }

    /// Without its column.
    Coordinates place_of(const Value& row) {
        const auto outer = std::span(anchor_.shape).first(anchor_.shape.size() - 1);
        return e_.unflatten(e_.variable(b_.add(first_, row), anchor_.rows()), outer);
    }

    /// Its length, then a byte for each place, then the values. One of value 0 follows the last.
    Value list_of(const Value& part, const Value& row) {
        return b_.offset(b_.offset(lists_, b_.mul(part, (batch_ + 1) * list_words_)), b_.mul(row, list_words_));
    }

    void list_row(const Value& row) {
        const fusion::Window& window = anchor_.window;
        const Value table = b_.table(lane_lists);
        b_.loop(number(0), number(taps_), 1, [&](const Value& tap) {
            Coordinates at = place_of(row);
            const Coordinates within = e_.unflatten(e_.variable(tap, taps_), fusion::sizes_of(window.kernel));
            for (std::size_t axis = 0; axis < within.size(); ++axis)
                at[axis + 1] = at[axis + 1] * window.strides[axis] + within[axis] * window.dilations[axis];
            at.emplace_back();
            b_.loop(number(0), number(parts_), 1, [&](const Value& part) {
                const Value list = list_of(b_.add(b_.mul(tap, parts_), part), row), begin = b_.mul(part, length_);
                const Value end = b_.min(b_.add(begin, length_), number(channels_));
                // Carries the list's length, and the place of the first lane in each byte.
                const auto append = [&](const Index& first, Int count, const Values& now) {
                    const Value& length = now[0];
                    at.back() = first + e_.lane(count);
                    const Value x = b_.widen(b_.splat(e_.pull(anchor_.operands[0], at), count), lanes);
                    if (count == lanes) { // the rows that follow may be far away
                        Coordinates next = at;
                        next.back() = first;
                        next[next.size() - 2] = next[next.size() - 2] + 2;
                        e_.anticipate_pull(anchor_.operands[0], next);
                    }
                    const Value set = b_.convert(
                        "zext", b_.reinterpret(b_.compare("une", x, IrWriter::real(0)), DType::u8), DType::i64);
                    const Value entry = b_.offset(table, set, DType::i64);
                    const Value picks = b_.convert("zext", b_.read(entry, {DType::u8, lanes}), DType::i32);
                    b_.store(b_.instruction("x86.avx2.permps", x.type, {x, picks}),
                             b_.offset(b_.offset(list, values_at_), length));
                    b_.store(b_.add(b_.load(entry, {DType::i64}), now[1]),
                             b_.offset(b_.offset(list, 1), length, DType::u8));
                    return Values{b_.add(length, b_.intrinsic("ctpop", {set})),
                                  b_.add(now[1], lanes * 0x0101010101010101)};
                };
                Values length(2, number(0));
                if (const Int whole = channels_ / lanes; whole > 0)
                    length = b_.each(b_.div(begin, lanes), b_.div(end, lanes), 1, length,
                                     [&](const Value& vector, const Values& now) {
                                         return append(e_.variable(vector, whole) * lanes, lanes, now);
                                     });
                if (const Int rest = channels_ % lanes; rest > 0)
                    length = b_.when(b_.compare("eq", end, number(channels_)), length,
                                     [&] { return append(channels_ - rest, rest, length); });
                b_.store(b_.convert("trunc", length[0], DType::i32), list);
                b_.store(IrWriter::real(0), b_.offset(b_.offset(list, values_at_), length[0]));
                b_.store(IrWriter::integer(0, DType::u8), b_.offset(b_.offset(list, 1), length[0], DType::u8));
            });
        });
    }

    /// The row of `weights` that entry `entry + later` of the list names.
    Value weights_of(const Value& weights, const Value& list, const Value& entry, Int later) {
        const Value place = b_.load(b_.offset(b_.offset(list, entry, DType::u8), 4 + later, DType::u8), {DType::u8});
        return b_.offset(weights, b_.mul(b_.convert("zext", place, DType::i64), packing_.row));
    }

    /// Those of two entries, each for all lanes. Loads are scarce, so both share one unless the shuffles that part them
    /// would take a multiplier's turn, as in AVX-512.
    Values values_at(const Value& place) {
        if (e_.width != lanes)
            return {b_.load(place, {DType::f32}), b_.load(b_.offset(place, 1), {DType::f32})};
        const Value both = b_.reinterpret(b_.splat(b_.load(place, {DType::f64}), lanes / 2), DType::f32);
        return {b_.shuffle(both, both, {0, 0, 2, 2, 4, 4, 6, 6}), b_.shuffle(both, both, {1, 1, 3, 3, 5, 5, 7, 7})};
    }

    /// Two entries at a time. A narrow panel has sums of its own for the second, to hide the latency.
    Values add_list(const Value& weights, const Value& list, Values sums) {
        const Int second = vectors_ < 8 ? vectors_ : 0;
        sums.resize(vectors_ + second, b_.splat(IrWriter::real(0), e_.width));
        const Value length = b_.convert("zext", b_.load(list, {DType::i32}), DType::i64);
        sums = b_.each(number(0), length, 2, sums, [&](const Value& entry, Values now) {
            const Values values = values_at(b_.offset(b_.offset(list, entry), values_at_));
            for (Int later = 0; later < 2; ++later) {
                const Value row = weights_of(weights, list, entry, later);
                for (Int vector = 0; vector < vectors_; vector += 2) {
                    const Values pair = load_floats(b_, row, vector * vector_words(), packing_.storage, e_.width, 2);
                    for (Int i = 0; i < 2; ++i)
                        now[later * second + vector + i] =
                            b_.fma(values[later], pair[i], now[later * second + vector + i]);
                }
            }
            return now;
        });
        for (Int i = 0; i < second; ++i)
            sums[i] = b_.add(sums[i], sums[second + i]);
        sums.resize(vectors_);
        return sums;
    }

    /// Many rows will need all of the next part, and share its fetching. A few fetch the rows that they will read.
    void fetch_ahead(const Value& next, const Value& next_list, const Value& row) {
        const Int lines = ceil_div(length_ * packing_.row, cache_line);
        const Value is_few = b_.less(rows_, number(fusion::few_sparse_rows + 1)),
                    share = b_.ceil_div(number(lines), rows_);
        b_.when(b_.negation(is_few), [&] {
            b_.loop(b_.mul(row, share), b_.mul(b_.add(row, 1), share), 1,
                    [&](const Value& line) { b_.prefetch(b_.offset(next, b_.mul(line, cache_line))); });
        });

        b_.when(is_few, [&] {
            const Value length = b_.convert("zext", b_.load(next_list, {DType::i32}), DType::i64);
            b_.each(number(0), length, 1, [&](const Value& entry) {
                const Value start = weights_of(next, next_list, entry, 0);
                const Int words = e_.stage.tile.vectors * vector_words();
                b_.loop(number(0), number(words), cache_line,
                        [&](const Value& word) { b_.prefetch(b_.offset(start, word)); });
            });
        });
    }

    /// Adds one list to a tile of its row, and after the last part takes the tile through the epilogue.
    void emit_tile(const Value& weights, const Value& part, const Value& row, const Value& held,
                   const Index& first_column) {
        const Int columns = anchor_.columns().value(), width = vectors_ * e_.width;
        const Value is_last = b_.compare("eq", part, number(taps_ * parts_ - 1));
        const auto at = [&](const Index& column) {
            Coordinates place = place_of(row);
            place.push_back(column);
            return place;
        };
        const bool is_whole = columns % packing_.panel == 0;
        if (is_whole && anchor_.bytes() > static_cast<double>(e_.plan.options.machine.l2) / 8)
            b_.when(is_last, [&] {
                for (Int column = 0; column < width; column += cache_line)
                    e_.anticipate(at(first_column + column));
            });
        const Values before =
            b_.when(b_.less(number(0), part), Values(vectors_, b_.splat(IrWriter::real(0), e_.width)), [&] {
                Values sums;
                for (Int column = 0; column < width; column += e_.width)
                    sums.push_back(b_.load(b_.offset(held, column), {DType::f32, e_.width}));
                return sums;
            });
        const Values sums = add_list(weights, list_of(part, row), before);
        const bool is_unrolled = is_whole && e_.stage.work <= 8;
        b_.when(is_unrolled ? b_.negation(is_last) : IrWriter::integer(1, DType::boolean), [&] {
            for (Int vector = 0; vector < vectors_; ++vector)
                b_.store(sums[vector], b_.offset(held, vector * e_.width));
        });
        b_.when(is_last, [&] {
            for (Int vector = 0; is_unrolled && vector < vectors_; ++vector)
                e_.finish(sums[vector], at(first_column + vector * e_.width + e_.lane(e_.width)));
            if (is_unrolled)
                return;
            const Value begin = e_.value(first_column);
            e_.for_vectors(begin, b_.min(b_.add(begin, width), number(columns)), columns,
                           [&](const Index& column, Int count) {
                               e_.finish(b_.load(b_.offset(held, b_.sub(e_.value(column), begin)), {DType::f32, count}),
                                         at(column + e_.lane(count)));
                           });
        });
    }

    void emit_panel(const Value& panel) {
        const Int all_parts = taps_ * parts_, width = vectors_ * e_.width, spread = packing_.panel / width;
        const Index first_column = e_.variable(panel, packing_.panels) * packing_.panel;
        const Value start = b_.offset(b_.argument(weights_slot), b_.mul(panel, packing_.panel_size()));
        const auto weights_at = [&](const Value& part) {
            const Value tap = b_.div(part, parts_);
            return b_.offset(
                start, b_.mul(b_.add(b_.mul(tap, channels_ - parts_ * length_), b_.mul(part, length_)), packing_.row));
        };
        b_.loop(number(0), number(all_parts), 1, [&](const Value& part) {
            const Value following = b_.add(part, 1);
            const Value next_part = b_.select(b_.less(following, number(all_parts)), following, number(0));
            b_.loop(number(0), rows_, 1, [&](const Value& row) {
                fetch_ahead(weights_at(following), list_of(next_part, row), row);
                const Value held = b_.offset(sums_, b_.mul(row, packing_.panel));
                if (spread == 1)
                    emit_tile(weights_at(part), part, row, held, first_column);
                else
                    b_.loop(number(0), number(spread), 1, [&](const Value& tile) {
                        emit_tile(b_.offset(weights_at(part), b_.mul(tile, vectors_ * vector_words())), part, row,
                                  b_.offset(held, b_.mul(tile, width)),
                                  first_column + e_.variable(tile, spread) * width);
                    });
            });
        });
    }

    Emitter& e_;
    IrWriter& b_;
    const fusion::Primitive& anchor_;
    Packing packing_;
    Int taps_, channels_, vectors_;
    /// The channels in a part, and the parts in a tap.
    Int length_, parts_;
    /// In words: where a list's values start, and its room, which is an odd number of cache lines.
    Int values_at_, list_words_;
    /// The most rows that are listed together.
    Int batch_;
    Value lists_, sums_;
    /// Of the current batch.
    Value first_, rows_;
};

} // namespace

void generate_sparse_product(Emitter& emitter) {
    SparseGenerator(emitter).run();
}

} // namespace reweave::codegen
