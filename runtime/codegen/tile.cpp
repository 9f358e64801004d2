#include "codegen/tile.hpp"

#include <algorithm>
#include <cmath>

namespace reweave::codegen {
namespace {

constexpr Int cache_line = 16, steps_ahead = 12;

/// Independent sums that keep the multipliers busy.
constexpr Int enough_sums = 8;

/// Drops axes of one step, and joins neighbours that are consecutive in both operands.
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
            state.push_back(b_.splat(IrWriter::real(0), product_.vectors[state.size() % product_.vectors.size()]));
        if (product_.ahead)
            state.push_back(product_.ahead);
        state = sum(0, product_.left, product_.right, std::move(state));
        for (Int i = sets_ * size_; i-- > size_;)
            state[i - size_] = b_.add(state[i - size_], state[i]);
        state.resize(size_);
        return state;
    }

  private:
    [[nodiscard]] Int unrolling() const {
        const Depth& depth = product_.depths.back();
        if (depth.begin)
            return 1;
        if (depth.count.number() && *depth.count.number() <= 3)
            return std::max<Int>(*depth.count.number(), 1);
        return depth.multiple % 4 == 0 && size_ <= 16 ? 4 : depth.multiple % 2 == 0 ? 2 : 1;
    }

    Values sum(std::size_t level, const Value& left, const Value& right, Values state) {
        const Depth& depth = product_.depths[level];
        const bool innermost = level + 1 == product_.depths.size();
        const Int unroll = innermost ? unroll_ : 1;
        if (depth.count.number() == unroll)
            return steps(depth, left, right, std::move(state));
        const Value begin = depth.begin ? depth.begin : IrWriter::integer(0);
        state.insert(state.end(),
                     {b_.step(left, b_.mul(begin, depth.left)), b_.step(right, b_.mul(begin, depth.right))});
        const auto body = [&](const Value&, Values now) {
            const Value from_left = now[now.size() - 2], from_right = now.back();
            now.resize(now.size() - 2);
            now = innermost ? steps(depth, from_left, from_right, std::move(now))
                            : sum(level + 1, from_left, from_right, std::move(now));
            now.insert(now.end(), {b_.step(from_left, b_.mul(depth.left, unroll)),
                                   b_.step(from_right, b_.mul(depth.right, unroll))});
            return now;
        };
        state = depth.begin ? b_.loop(begin, depth.end, unroll, state, body)
                            : b_.each(begin, depth.count, unroll, state, body);
        state.resize(state.size() - 2);
        return state;
    }

    /// The vectors of one step of the right operand.
    Values weights_at(const Value& right, const Value& stride, Int step) {
        // At a cache line for each vector, the processor's own prefetcher falls behind.
        const bool streams = product_.ahead && product_.vectors[0] == cache_line && product_.rows >= 4;
        const auto place = [&](Int steps, Int column) {
            return stride.number() ? b_.offset(right, steps * *stride.number() + column)
                                   : b_.offset(b_.step(right, b_.mul(stride, steps)), column);
        };
        Values weights;
        for (Int column = 0; weights.size() < product_.vectors.size();) {
            const Type type{product_.narrow ? DType::i32 : DType::f32, product_.vectors[weights.size()]};
            if (streams)
                b_.prefetch(place(step + steps_ahead, column), 1);
            const Value loaded = product_.masks.empty()
                                     ? b_.load(place(step, column), type)
                                     : b_.gather(place(step, column), type, product_.masks[weights.size()]);
            column += type.lanes;
            if (!product_.narrow) {
                weights.push_back(loaded);
                continue;
            }
            weights.push_back(
                b_.convert("bitcast", b_.binary("shl", loaded, IrWriter::integer(16, DType::i32)), DType::f32));
            if (weights.size() < product_.vectors.size())
                weights.push_back(
                    b_.convert("bitcast", b_.both(loaded, IrWriter::integer(0xFFFF0000, DType::i32)), DType::f32));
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
                const Value x = b_.load(place, {DType::f32});
                for (const Value& weight : weights) {
                    state[next] = b_.fma(x, weight, state[next]);
                    ++next;
                }
            }
        }
        if (product_.ahead) {
            const auto floats = static_cast<Int>(std::ceil(product_.ahead_rate * static_cast<double>(unroll_)));
            for (Int offset = 0; offset < floats; offset += cache_line)
                b_.prefetch(b_.offset(state.back(), offset));
            state.back() = b_.offset(state.back(), floats);
        }
        return state;
    }

    IrWriter& b_;
    const TileProduct& product_;
    Int size_, unroll_, sets_ = 1;
};

} // namespace

Values multiply_tile(IrWriter& builder, TileProduct product) {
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
