#include "codegen/tile.hpp"

#include "codegen/narrow.hpp"

#include <algorithm>
#include <cmath>

namespace reweave::codegen {
namespace {

constexpr Int cache_line = 16, steps_ahead = 12;

/// Independent sums that keep the multipliers busy.
constexpr Int enough_sums = 8;

/// The loops carry the accumulators, and after them the pointer that fetches ahead. A small tile has several
/// sets of accumulators, which take the steps in turn.
class TileGenerator {
  public:
    TileGenerator(IrWriter& builder, const TileProduct& product)
        : b_(builder), product_(product), size_(product.rows * std::ssize(product.vectors)), unroll_(unrolling()) {
        while (2 * sets_ * size_ <= enough_sums && unroll_ % (2 * sets_) == 0)
            sets_ *= 2;
    }

    Values run() {
        Values state = product_.initial;
        while (std::ssize(state) < sets_ * size_)
            state.push_back(b_.splat(is_real() ? IrWriter::real(0) : IrWriter::integer(0, DType::i32),
                                     product_.vectors[state.size() % product_.vectors.size()]));
        if (product_.ahead)
            state.push_back(product_.ahead);
        state = sum_over(b_, product_.depths, product_.left_type, unroll_, product_.left, product_.right,
                         std::move(state), [&](const Value& left, const Value& right, Values now) {
                             return steps(product_.depths.back(), left, right, std::move(now));
                         });
        for (Int i = sets_ * size_; i-- > size_;)
            state[i - size_] = b_.add(state[i - size_], state[i]);
        state.resize(size_);
        return state;
    }

  private:
    [[nodiscard]] bool is_real() const { return product_.left_type == DType::f32; }

    [[nodiscard]] Int unrolling() const {
        const Depth& depth = product_.depths.back();
        if (depth.begin)
            return 1;
        if (depth.count.number() && *depth.count.number() <= 3)
            return std::max<Int>(*depth.count.number(), 1);
        return depth.multiple % 4 == 0 && size_ <= 16 ? 4 : depth.multiple % 2 == 0 ? 2 : 1;
    }

    /// The vectors of one step of the right operand.
    Values weights_at(const Value& right, const Value& stride, Int step) {
        // At a cache line for each vector, the processor's own prefetcher falls behind.
        const bool streams = product_.ahead && product_.vectors[0] == cache_line && product_.rows >= 4;
        const auto place = [&](Int steps, Int column) {
            return stride.number() ? b_.offset(right, steps * *stride.number() + column)
                                   : b_.offset(b_.step(right, b_.mul(stride, steps)), column);
        };
        const Int count = std::ssize(product_.vectors), lanes = product_.vectors[0];
        for (Int word = 0; streams && 4 * word < count * lanes * static_cast<Int>(size_of(product_.storage));
             word += lanes)
            b_.prefetch(place(step + steps_ahead, word), 1);
        if (product_.storage != DType::f32)
            return load_floats(b_, place(step, 0), 0, product_.storage, lanes, count);
        Values weights;
        for (Int vector = 0; vector < count; ++vector) {
            const Type type{product_.left_type, product_.vectors[vector]};
            const Value start = place(step, vector * lanes);
            weights.push_back(product_.masks.empty() ? b_.load(start, type)
                                                     : b_.gather(start, type, product_.masks[vector]));
        }
        return weights;
    }

    Values steps(const Depth& depth, const Value& left, const Value& right, Values state) {
        for (Int step = 0; step < unroll_; ++step) {
            const Values weights = weights_at(right, depth.right, step);
            auto next = static_cast<std::size_t>(step % sets_ * size_);
            for (Int row = 0; row < product_.rows; ++row) {
                const Value down = b_.mul(product_.row_stride, row), along = b_.mul(depth.left, step);
                const Value place = down.number() && along.number() ? b_.step(left, b_.add(down, along))
                                                                    : b_.step(b_.step(left, down), along);
                const Value x = b_.load(place, {product_.left_type});
                for (const Value& weight : weights) {
                    state[next] = is_real() ? b_.fma(x, weight, state[next]) : b_.add(b_.mul(x, weight), state[next]);
                    ++next;
                }
            }
        }
        fetch_ahead(b_, product_, static_cast<double>(unroll_), state);
        return state;
    }

    IrWriter& b_;
    const TileProduct& product_;
    Int size_, unroll_, sets_ = 1;
};

} // namespace

std::vector<Depth> merged(IrWriter& b, const std::vector<Depth>& depths) {
    std::vector<Depth> result;
    for (const Depth& depth : depths) {
        const auto follows = [&](const Value& outer, const Value& inner) {
            return depth.count.number() && inner.number() && outer.number() == *depth.count.number() * *inner.number();
        };
        if (depth.count.number() == 1)
            continue;
        Depth* outer = result.empty() ? nullptr : &result.back();
        if (outer != nullptr && !outer->begin && !depth.begin && follows(outer->left, depth.left) &&
            follows(outer->right, depth.right))
            *outer = {b.mul(outer->count, depth.count), depth.left, depth.right, outer->multiple * depth.multiple};
        else
            result.push_back(depth);
    }
    return result.empty() ? std::vector{Depth::of(1, 0, 0)} : result;
}

Values sum_over(IrWriter& b, std::span<const Depth> depths, DType left_type, Int unroll, const Value& left,
                const Value& right, Values state, const Round& round) {
    if (depths.empty())
        return round(left, right, std::move(state));
    const Depth& depth = depths[0];
    const Int steps = depths.size() == 1 ? unroll : 1;
    const auto inner = [&](const Value& from_left, const Value& from_right, Values now) {
        return sum_over(b, depths.subspan(1), left_type, unroll, from_left, from_right, std::move(now), round);
    };
    if (depth.count.number() == steps)
        return inner(left, right, std::move(state));

    const Value begin = depth.begin ? depth.begin : IrWriter::integer(0);
    state.insert(state.end(),
                 {b.step(left, b.mul(begin, depth.left), left_type), b.step(right, b.mul(begin, depth.right))});
    const auto body = [&](const Value&, Values now) {
        const Value from_left = now[now.size() - 2], from_right = now.back();
        now.resize(now.size() - 2);
        now = inner(from_left, from_right, std::move(now));
        now.insert(now.end(), {b.step(from_left, b.mul(depth.left, steps), left_type),
                               b.step(from_right, b.mul(depth.right, steps))});
        return now;
    };
    state = depth.begin ? b.loop(begin, depth.end, steps, state, body) : b.each(begin, depth.count, steps, state, body);
    state.resize(state.size() - 2);
    return state;
}

void fetch_ahead(IrWriter& b, const TileProduct& product, double steps, Values& state) {
    if (!product.ahead)
        return;
    const auto words = static_cast<Int>(std::ceil(product.ahead_rate * steps));
    for (Int offset = 0; offset < words; offset += cache_line)
        b.prefetch(b.offset(state.back(), offset));
    state.back() = b.offset(state.back(), words);
}

Values multiply_tile(IrWriter& builder, TileProduct product) {
    if (product.coded)
        return multiply_coded_tile(builder, product);
    product.depths = merged(builder, product.depths);
    return TileGenerator(builder, product).run();
}

Dims tile_heights(Int tallest, bool few_rows) {
    Dims heights{tallest};
    while (heights.back() > 1)
        heights.push_back(heights.back() -
                          (few_rows && heights.back() <= 6 ? 1 : (heights.back() + (few_rows ? 0 : 1)) / 2));
    return heights;
}

Value height_for(IrWriter& builder, const Dims& heights, const Value& rows) {
    Value height = IrWriter::integer(1);
    for (auto next = heights.rbegin() + 1; next != heights.rend(); ++next)
        height = builder.select(builder.less(rows, IrWriter::integer(*next)), height, IrWriter::integer(*next));
    return height;
}

void multiply_rows(IrWriter& builder, TileProduct product, const Dims& heights, const Value& height,
                   const Value& target, const Value& resumes) {
    const Type type{DType::f32, product.vectors[0]};
    for (const Int rows : heights) {
        builder.when(builder.compare("eq", height, IrWriter::integer(rows)), [&] {
            const Int count = rows * std::ssize(product.vectors);
            product.rows = rows;
            if (resumes) {
                product.initial =
                    builder.when(resumes, Values(count, builder.splat(IrWriter::real(0), type.lanes)), [&] {
                        Values sums;
                        for (Int i = 0; i < count; ++i)
                            sums.push_back(builder.load(builder.offset(target, i * type.lanes), type));
                        return sums;
                    });
            }
            const Values sums = multiply_tile(builder, product);
            for (Int i = 0; i < count; ++i)
                builder.store(sums[i], builder.offset(target, i * type.lanes));
        });
    }
}

Dims vectors_of(Int columns, Int width) {
    Dims vectors(columns / width, width);
    if (columns % width != 0)
        vectors.push_back(columns % width);
    return vectors;
}

} // namespace reweave::codegen
