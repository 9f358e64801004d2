// Attention for one token, or a few. The lanes run along a key, and then along the keys of a block,
// which stays in the first cache while it is copied and while each query reads it.
#include "codegen/attention.hpp"
#include "codegen/scalars.hpp"

#include <limits>

namespace reweave::codegen {
namespace {

using fusion::Attention;
using fusion::Scalar;

constexpr Int block_length = 32, widest_sum = 8;
constexpr double excluded = -std::numeric_limits<double>::infinity();

class SingleQueries {
  public:
    SingleQueries(KeyHead& head, Int most)
        : h_(head), e_(head.e), b_(head.b), width_(head.e.width), sums_size_(fusion::round_up(head.value_size, width_)),
          weights_(b_.stack(block_length)), states_(e_.scratch(4 * most * (sums_size_ + width_))) {}

    void run() {
        for_queries([&](const Value&, const Value& state) {
            for (Int first = 0; first <= sums_size_; first += width_)
                b_.store(b_.splat(IrWriter::real(0), width_), b_.offset(state, first));
            b_.store(IrWriter::real(excluded), greatest(state));
        });
        h_.for_blocks(block_length, h_.owns_cache, {}, [&](const KeyHead::Block& block, const Values&) {
            for_queries([&](const Value& query, const Value& state) { emit_block(block, query, state); });
            return Values();
        });
        for_queries([&](const Value& query, const Value& state) {
            h_.finish(query, b_.load(weight(state), {DType::f32}),
                      [&](Int first, Int lanes) { return b_.load(b_.offset(state, first), {DType::f32, lanes}); });
        });
    }

  private:
    // A query's state is its weighted values, then these two.
    Value greatest(const Value& state) { return b_.offset(state, sums_size_); }
    Value weight(const Value& state) { return b_.offset(state, sums_size_ + 1); }

    void for_queries(const std::function<void(const Value& query, const Value& state)>& body) {
        b_.each(h_.begin, h_.end, 1,
                [&](const Value& query) { body(query, b_.offset(states_, b_.mul(query, sums_size_ + width_))); });
    }

    /// Of a vector of the block's keys, from number `first`. Those past its end are excluded.
    Value scores(const KeyHead::Block& block, const Value& query, const Value& first) {
        const Value row = h_.row_of(Attention::query, query), last = b_.add(block.count, -1);
        Values keys, sums(width_);
        for (Int lane = 0; lane < width_; ++lane)
            keys.push_back(b_.offset(block.keys, b_.mul(b_.min(b_.add(first, lane), last), block.key_stride)));
        for (Int part = 0; part < h_.key_size; part += width_) {
            const Int lanes = std::min(width_, h_.key_size - part);
            const Value factor = b_.mul(load_row(e_, b_.offset(row, part), lanes)[0], IrWriter::real(h_.form.scale));
            for (Int lane = 0; lane < width_; ++lane) {
                const Value key = load_row(e_, b_.offset(keys[lane], part), lanes)[0];
                sums[lane] = part == 0 ? b_.mul(factor, key) : b_.fma(factor, key, sums[lane]);
            }
        }
        Value result = h_.capped(lane_sums(b_, sums));
        const auto lanes_below = [&](const Value& limit) {
            const Value count = b_.max(b_.min(b_.sub(limit, first), IrWriter::integer(width_)), IrWriter::integer(0));
            return b_.less(IrWriter::ramp({DType::i32, width_}, 1), b_.convert("trunc", count, DType::i32));
        };
        const Value is_key = lanes_below(block.count);
        if (h_.form.has_mask)
            result = b_.add(result, b_.gather(b_.offset(h_.row_of(Attention::mask, query), b_.add(block.first, first)),
                                              result.type, is_key));
        if (h_.form.horizon) {
            const Value is_seen = lanes_below(b_.sub(b_.add(h_.horizon_of(query), 1), block.first));
            result = b_.add(result, b_.select(is_seen, IrWriter::real(0), IrWriter::real(excluded)));
        }
        return b_.select(is_key, result, IrWriter::real(excluded));
    }

    void emit_block(const KeyHead::Block& block, const Value& query, const Value& state) {
        const Type vector{DType::f32, width_};
        const Value zero = IrWriter::integer(0), before = b_.load(greatest(state), {DType::f32});
        const Values tops =
            b_.loop(zero, block.count, width_, {b_.splat(before, width_)}, [&](const Value& first, const Values& top) {
                const Value score = scores(block, query, first);
                b_.store(score, b_.offset(weights_, first));
                return Values{apply(b_, Scalar::at_least, DType::f32, {top[0], score})};
            });
        const Value top = reduce_lanes(b_, Scalar::at_least, DType::f32, tops[0]);
        const Value base = b_.select(b_.compare("oeq", top, IrWriter::real(excluded)), IrWriter::real(0), top);
        const Value shrinking = exp_of_negative(b_, b_.sub(before, base));
        const Values totals = b_.loop(zero, block.count, width_, {b_.splat(IrWriter::real(0), width_)},
                                      [&](const Value& first, const Values& total) {
                                          const Value power = exp_of_negative(
                                              b_, b_.sub(b_.load(b_.offset(weights_, first), vector), base));
                                          b_.store(power, b_.offset(weights_, first));
                                          return Values{b_.add(total[0], power)};
                                      });
        b_.store(top, greatest(state));
        b_.store(b_.fma(b_.load(weight(state), {DType::f32}), shrinking,
                        reduce_lanes(b_, Scalar::add, DType::f32, totals[0])),
                 weight(state));
        for (Int first = 0; first < h_.value_size; first += widest_sum * width_) {
            TileProduct product{.left = weights_,
                                .right = b_.offset(block.values, first),
                                .row_stride = zero,
                                .vectors = vectors_of(std::min(widest_sum * width_, h_.value_size - first), width_),
                                .depths = {{block.count, IrWriter::integer(1), block.value_stride}}};
            const auto place = [&](std::size_t i) { return b_.offset(state, first + static_cast<Int>(i) * width_); };
            for (std::size_t i = 0; i < product.vectors.size(); ++i)
                product.initial.push_back(b_.mul(b_.load(place(i), {DType::f32, product.vectors[i]}), shrinking));
            const Values sums = multiply_tile(b_, product);
            for (std::size_t i = 0; i < sums.size(); ++i)
                b_.store(sums[i], place(i));
        }
    }

    KeyHead& h_;
    Emitter& e_;
    IrWriter& b_;
    Int width_, sums_size_;
    Value weights_, states_;
};

} // namespace

void attend_singly(KeyHead& head, Int most_queries) {
    SingleQueries(head, most_queries).run();
}

} // namespace reweave::codegen
