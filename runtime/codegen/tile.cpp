#include "codegen/tile.hpp"

#include <cmath>

namespace reweave::codegen {
namespace {

constexpr Int cache_line = 16, steps_ahead = 12;

/// Drops axes of one step, and joins neighbours that are consecutive in both operands.
std::vector<Depth> merged(const std::vector<Depth>& depths) {
    std::vector<Depth> result;
    for (const Depth& depth : depths) {
        if (depth.count == 1)
            continue;
        if (!result.empty() && !result.back().begin && !depth.begin && result.back().left == depth.count * depth.left &&
            result.back().right == depth.count * depth.right)
            result.back() = {result.back().count * depth.count, depth.left, depth.right};
        else
            result.push_back(depth);
    }
    return result.empty() ? std::vector<Depth>{{1, 0, 0}} : result;
}

/// The loops carry the accumulators, and after them the pointer that fetches ahead.
class TileGenerator {
  public:
    TileGenerator(Builder& builder, const TileProduct& product) : b_(builder), product_(product) {}

    Values sum(std::size_t level, const Value& left, const Value& right, Values state) {
        const Depth& depth = product_.depths[level];
        const bool innermost = level + 1 == product_.depths.size();
        const Int unroll = innermost && !depth.begin ? unrolling(depth.count) : 1;
        if (depth.count == unroll)
            return steps(depth, unroll, left, right, std::move(state));
        const Value begin = depth.begin ? depth.begin : Builder::integer(0);
        const auto first = [&](const Value& start, Int step) {
            return depth.begin ? b_.offset(start, b_.mul(begin, step)) : start;
        };
        state.insert(state.end(), {first(left, depth.left), first(right, depth.right)});
        state = b_.loop(
            begin, depth.end ? depth.end : Builder::integer(depth.count), unroll, state, [&](const Value&, Values now) {
                const Value from_left = now[now.size() - 2], from_right = now.back();
                now.resize(now.size() - 2);
                now = innermost ? steps(depth, unroll, from_left, from_right, std::move(now))
                                : sum(level + 1, from_left, from_right, std::move(now));
                now.insert(now.end(),
                           {b_.offset(from_left, unroll * depth.left), b_.offset(from_right, unroll * depth.right)});
                return now;
            });
        state.resize(state.size() - 2);
        return state;
    }

  private:
    [[nodiscard]] Int unrolling(Int count) const {
        if (count <= 3)
            return count;
        const Int products = product_.rows * static_cast<Int>(product_.vectors.size());
        return count % 4 == 0 && products <= 16 ? 4 : count % 2 == 0 ? 2 : 1;
    }

    Values steps(const Depth& depth, Int count, const Value& left, const Value& right, Values state) {
        // At a cache line for each vector, the processor's own prefetcher falls behind.
        const bool streams = product_.ahead && product_.vectors[0] == cache_line && product_.rows >= 4;
        for (Int step = 0; step < count; ++step) {
            Values weights;
            Int column = 0;
            for (const Int lanes : product_.vectors) {
                if (streams)
                    b_.prefetch(b_.offset(right, (step + steps_ahead) * depth.right + column), 1);
                weights.push_back(b_.load(b_.offset(right, step * depth.right + column), {DType::f32, lanes}));
                column += lanes;
            }
            std::size_t next = 0;
            for (Int row = 0; row < product_.rows; ++row) {
                const Value x = b_.load(b_.offset(left, step * depth.left + row * product_.row_stride), {DType::f32});
                for (const Value& weight : weights) {
                    state[next] = b_.fma(x, weight, state[next]);
                    ++next;
                }
            }
        }
        if (product_.ahead) {
            const auto floats = static_cast<Int>(std::ceil(product_.ahead_rate * static_cast<double>(count)));
            for (Int offset = 0; offset < floats; offset += cache_line)
                b_.prefetch(b_.offset(state.back(), offset));
            state.back() = b_.offset(state.back(), floats);
        }
        return state;
    }

    Builder& b_;
    const TileProduct& product_;
};

} // namespace

Values multiply_tile(Builder& builder, TileProduct product) {
    product.depths = merged(product.depths);
    Values state = product.initial;
    for (Int row = 0; product.initial.empty() && row < product.rows; ++row)
        for (const Int lanes : product.vectors)
            state.push_back(builder.splat(Builder::real(0), lanes));
    const std::size_t accumulators = state.size();
    if (product.ahead)
        state.push_back(product.ahead);
    state = TileGenerator(builder, product).sum(0, product.left, product.right, std::move(state));
    state.resize(accumulators);
    return state;
}

Dims vectors_of(Int columns, Int width) {
    Dims vectors(columns / width, width);
    if (columns % width != 0)
        vectors.push_back(columns % width);
    return vectors;
}

} // namespace reweave::codegen
