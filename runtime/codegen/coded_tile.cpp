// The inner loop of a product whose weights are integer codes.
//
// A lane holds a word of one column: four steps of the depth, or eight of 4 bits. Bytes are multiplied four at a time
// by a broadcast word of the left operand. Without VNNI that gives sums of two, in 16 bits. Those are added up for as
// many steps as packing has proved safe, and only then widened:
//
//     partial  = maddubs(left0, weights0) + maddubs(left1, weights1) + ..     16 bits
//     total   += madd(partial, 1)                                             32 bits
//
// What packing had to take from the weights for that proof comes last, as single steps from a table.
#include "codegen/narrow.hpp"
#include "codegen/tile.hpp"
#include "support/text.hpp"

#include <algorithm>
#include <array>

namespace reweave::codegen {
namespace {

using fusion::Coding;
using fusion::Dot;

Value word(Int value) {
    return IrWriter::integer(value, DType::i32);
}

class CodedTile {
  public:
    CodedTile(IrWriter& builder, const TileProduct& product)
        : b_(builder), product_(product), packing_(*product.coded), coding_(*packing_.coding), dot_(packing_.dot),
          lanes_(product.vectors[0]), vectors_(std::ssize(product.vectors)), size_(product.rows * vectors_) {}

    Values run() {
        const bool is_integer = coding_.form == Coding::Form::integer;
        zero_ = b_.splat(is_integer ? word(0) : IrWriter::real(0), lanes_);
        if (coding_.form == Coding::Form::blocks && size_ > small_tile)
            stacked_ = b_.stack(size_ * lanes_);
        Values state(stacked_ ? 0 : size_);
        for (Int i = 0; i < size_; ++i)
            keep(state, i, zero_);
        if (product_.ahead)
            state.push_back(product_.ahead);
        state = is_integer ? integers(std::move(state)) : blocks(std::move(state));
        Values totals;
        for (Int i = 0; i < size_; ++i)
            totals.push_back(total(state, i));
        return is_integer ? add_remainders(totals) : totals;
    }

    void widen(const Value& target) {
        const Int panel = packing_.panel, rows = coding_.bits / 4, rounds = coding_.block / 8;
        const Depth all = Depth::of(coding_.blocks(), coding_.block * panel, packing_.row),
                    inner = Depth::of(rounds, 8 * panel, rows * panel);
        const Round block = [&](const Value& floats, const Value& start, const Values&) {
            const Round round = [&](const Value& to, const Value& right, const Values&) {
                for (Int step = 0; step < 8; ++step) {
                    const Values weights = scaled(centred(words(right, step * coding_.bits / 32), step, start), start);
                    for (Int vector = 0; vector < vectors_; ++vector)
                        b_.store(weights[vector], b_.offset(to, step * panel + vector * lanes_));
                }
                return Values();
            };
            const Value codes = b_.offset(start, packing_.row - rounds * rows * panel);
            return sum_over(b_, {&inner, 1}, DType::f32, 1, floats, codes, {}, round);
        };
        sum_over(b_, {&all, 1}, DType::f32, 1, target, product_.right, {}, block);
    }

  private:
    /// So many sums leave room for as many partial ones.
    static constexpr Int small_tile = 4;

    Value total(const Values& state, Int i) {
        return stacked_ ? b_.load(b_.offset(stacked_, i * lanes_), zero_.type) : state[i];
    }

    void keep(Values& state, Int i, const Value& value) {
        if (stacked_)
            b_.store(value, b_.offset(stacked_, i * lanes_));
        else
            state[i] = value;
    }

    /// Word number `index` of a row of the left operand.
    Value left_word(const Value& left, Int row, Int index, DType type = DType::i32) {
        const Value start = b_.step(left, b_.mul(product_.row_stride, row), product_.left_type);
        return b_.splat(b_.load(b_.offset(start, index), {type}), lanes_);
    }

    /// The words of one step, at `index` rows of the panel from `right`.
    Values words(const Value& right, Int index) {
        Values all;
        for (Int vector = 0; vector < vectors_; ++vector)
            all.push_back(b_.load(b_.offset(right, index * packing_.panel + vector * lanes_), {DType::i32, lanes_}));
        return all;
    }

    /// The sums of neighbouring products, by the instruction that AVX2 and AVX-512 name so.
    Value add_pairs(std::string_view narrow, std::string_view wide, DType result, const Value& x, const Value& y) {
        const Int count = x.type.lanes / 2;
        if (lanes_ == 8 || !product_.is_simulated)
            return b_.instruction(lanes_ == 8 ? cat("x86.avx2.", narrow) : cat("x86.avx512.", wide), {result, count},
                                  {x, y});
        const auto half = [&](Int first) {
            return b_.instruction(cat("x86.avx2.", narrow), {result, count / 2},
                                  {b_.lanes(x, first, count), b_.lanes(y, first, count)});
        };
        return b_.shuffle(half(0), half(count), fusion::iota(count));
    }

    /// `partial`, if there is one, plus the products of unsigned and of signed bytes.
    Value add_products(const Value& partial, const Value& naturals, const Value& integers) {
        const Values bytes{b_.reinterpret(naturals, DType::u8), b_.reinterpret(integers, DType::u8)};
        if (dot_ == Dot::quads && !product_.is_simulated)
            return b_.instruction(cat("x86.avx512.vpdpbusd.", 32 * lanes_), naturals.type,
                                  {partial ? partial : b_.splat(word(0), lanes_), bytes[0], bytes[1]});
        const Value sums = dot_ == Dot::pairs
                               ? add_pairs("pmadd.ub.sw", "pmaddubs.w.512", DType::i16, bytes[0], bytes[1])
                               : plain_dot(naturals, integers);
        return partial ? b_.add(partial, sums) : sums;
    }

    /// One product of bytes always fits 16 bits.
    Value plain_dot(const Value& naturals, const Value& integers) {
        const Value x = b_.reinterpret(naturals, DType::i16), y = b_.reinterpret(integers, DType::i16);
        const Value eight = IrWriter::integer(8, DType::i16);
        const auto both_halves = [&](const Value& products) {
            const Value pairs = b_.reinterpret(products, DType::i32);
            return b_.add(b_.binary("ashr", pairs, word(16)),
                          b_.binary("ashr", b_.binary("shl", pairs, word(16)), word(16)));
        };
        const Value even = b_.mul(b_.both(x, IrWriter::integer(255, DType::i16)),
                                  b_.binary("ashr", b_.binary("shl", y, eight), eight));
        return b_.add(both_halves(even), both_halves(b_.mul(b_.binary("lshr", x, eight), b_.binary("ashr", y, eight))));
    }

    Value widened(const Value& partial) {
        if (dot_ != Dot::pairs)
            return partial;
        return add_pairs("pmadd.wd", "pmaddw.d.512", DType::i32, partial,
                         b_.splat(IrWriter::integer(1, DType::i16), 2 * lanes_));
    }

    /// One step, straight into totals that are in registers.
    void add_step(Values& totals, const Value& left, const Values& weights) {
        if (packing_.group == fusion::bytes_apart)
            return add_wide_step(totals, left, weights);
        for (Int row = 0; row < product_.rows; ++row) {
            const Value x = left_word(left, row, 0);
            for (Int vector = 0; vector < vectors_; ++vector) {
                Value& sum = totals[row * vectors_ + vector];
                sum = dot_ == Dot::pairs ? b_.add(sum, widened(add_products({}, x, weights[vector])))
                                         : add_products(sum, x, weights[vector]);
            }
        }
    }

    /// The same, with the even and the odd bytes of both operands as 16-bit numbers, whose products cannot saturate.
    void add_wide_step(Values& totals, const Value& left, const Values& weights) {
        const Value eight = IrWriter::integer(8, DType::i16);
        std::array<Values, 2> parts;
        for (const Value& bytes : weights) {
            const Value pairs = b_.reinterpret(bytes, DType::i16);
            parts[0].push_back(b_.binary("ashr", b_.binary("shl", pairs, eight), eight));
            parts[1].push_back(b_.binary("ashr", pairs, eight));
        }
        for (Int row = 0; row < product_.rows; ++row) {
            const Value pairs = b_.reinterpret(left_word(left, row, 0), DType::i16);
            for (std::size_t part = 0; part < 2; ++part) {
                const Value x =
                    part == 0 ? b_.both(pairs, IrWriter::integer(255, DType::i16)) : b_.binary("lshr", pairs, eight);
                for (Int vector = 0; vector < vectors_; ++vector) {
                    Value& sum = totals[row * vectors_ + vector];
                    sum = b_.add(sum, add_pairs("pmadd.wd", "pmaddw.d.512", DType::i32, x, parts[part][vector]));
                }
            }
        }
    }

    Values integers(Values state) {
        const std::vector<Depth> depths = merged(b_, product_.depths);
        const Int group = packing_.group, count = *depths.back().count.number();
        Int unroll = group > 1 ? group : count <= 7 ? count : 4;
        while (count % unroll != 0)
            --unroll;
        // Taps that are one word each may lie apart.
        const auto at = [&](const Value& left, Int step) {
            return b_.step(left, b_.mul(depths.back().left, step), product_.left_type);
        };
        const Round round = [&](const Value& left, const Value& right, Values now) {
            Values partials(size_);
            for (Int step = 0; step < unroll; ++step) {
                const Values weights = words(right, step);
                if (group <= 1) {
                    add_step(now, at(left, step), weights);
                    continue;
                }
                for (Int row = 0; row < product_.rows; ++row) {
                    const Value x = left_word(left, row, step);
                    for (Int i = row * vectors_; i < (row + 1) * vectors_; ++i)
                        partials[i] = add_products(partials[i], x, weights[i % vectors_]);
                }
            }
            for (Int i = 0; group > 1 && i < size_; ++i)
                now[i] = b_.add(now[i], widened(partials[i]));
            fetch_ahead(b_, product_, static_cast<double>(unroll), now);
            return now;
        };
        return sum_over(b_, depths, product_.left_type, unroll, product_.left, product_.right, std::move(state), round);
    }

    Values add_remainders(const Values& totals) {
        const auto number = [&](const Value& start, Int index) {
            return b_.convert("zext", b_.load(b_.offset(start, index), {DType::i32}), DType::i64);
        };
        const Value bounds = b_.offset(product_.remainders, product_.panel);
        const Int axes = std::ssize(product_.depths);
        return b_.each(
            number(bounds, 0), number(bounds, 1), axes + packing_.panel, totals, [&](const Value& at, Values sums) {
                const Value entry = b_.offset(product_.remainders, at);
                Value left = product_.left;
                for (Int axis = 0; axis < axes; ++axis)
                    left = b_.step(left, b_.mul(number(entry, axis), product_.depths[axis].left), product_.left_type);
                add_step(sums, left, words(b_.offset(entry, axes), 0));
                return sums;
            });
    }

    /// The scales of a block, or its zeros.
    Values header(const Value& block, Int which) {
        const Int words = packing_.panel * static_cast<Int>(size_of(product_.storage)) / 4;
        return load_floats(b_, block, which * words, product_.storage, lanes_, vectors_);
    }

    Values blocks(Values state) {
        const bool has_bytes = coding_.form == Coding::Form::blocks;
        // The codes in each round of the inner loop, and the rows of the panel that hold them.
        const Int codes = has_bytes ? coding_.run() : 8, rows = codes * coding_.bits / 32,
                  rounds = coding_.block / codes;
        const Depth inner = Depth::of(rounds, coding_.span / rounds, rows * packing_.panel);
        const Int headers = packing_.row - rounds * rows * packing_.panel;
        const Round block = [&](const Value& left, const Value& start, Values now) {
            const Round round = [&](const Value& x, const Value& right, Values sums) {
                if (has_bytes)
                    add_run(sums, x, right, start);
                else
                    add_floats(sums, x, right, start);
                fetch_ahead(b_, product_, 1.0 / static_cast<double>(rounds), sums);
                return sums;
            };
            return sum_over(b_, {&inner, 1}, DType::f32, 1, left, b_.offset(start, headers), std::move(now), round);
        };
        return sum_over(b_, product_.depths, DType::f32, 1, product_.left, product_.right, std::move(state), block);
    }

    /// A run of signed bytes, after its scale and its sum, by unsigned 4-bit codes. Their 16-bit sums cannot overflow.
    void add_run(Values& state, const Value& left, const Value& right, const Value& block) {
        Values partials(size_), packed;
        for (Int step = 0; step < coding_.run() / 4; ++step) {
            if (step % 2 == 0 || stacked_)
                packed = words(right, step / 2);
            Values weights;
            for (const Value& both : packed)
                weights.push_back(b_.both(step % 2 == 0 ? both : b_.binary("lshr", both, word(4)), word(0x0F0F0F0F)));
            for (Int row = 0; row < product_.rows; ++row) {
                const Value x = left_word(left, row, 2 + step);
                for (Int i = row * vectors_; i < (row + 1) * vectors_; ++i)
                    partials[i] = add_products(partials[i], weights[i % vectors_], x);
            }
        }
        const Values scales = header(block, 0);
        for (Int row = 0; row < product_.rows; ++row) {
            const Value scale = left_word(left, row, 0, DType::f32), sum = left_word(left, row, 1, DType::f32);
            const Values zeros = coding_.headers() == 2 ? header(block, 1) : Values();
            for (Int vector = 0, i = row * vectors_; vector < vectors_; ++vector, ++i) {
                const Value products = b_.convert("sitofp", widened(partials[i]), DType::f32);
                const Value block_sum = b_.fma(products, scale, zeros.empty() ? sum : b_.mul(sum, zeros[vector]));
                keep(state, i, b_.fma(block_sum, scales[vector], total(state, i)));
            }
        }
    }

    /// Code number `index` of a word, less a zero that all columns share.
    Value decoded(const Value& packed, Int index) {
        const Int bits = coding_.bits, shift = code_shift(index, bits);
        if (packing_.is_centred()) {
            const Value top = shift + bits == 32 ? packed : b_.binary("shl", packed, word(32 - bits - shift));
            return b_.convert("sitofp", b_.binary("ashr", top, word(32 - bits)), DType::f32);
        }
        const Value low = shift == 0 ? packed : b_.binary("lshr", packed, word(shift));
        const Value code = b_.convert("sitofp", b_.both(low, word((1 << bits) - 1)), DType::f32);
        const double zero = coding_.zeros.double_at(0) + static_cast<double>(coding_.shift());
        return coding_.headers() == 2 ? code : b_.sub(code, IrWriter::real(zero));
    }

    /// The codes of one of eight steps, from the words that hold them, less their zeros.
    Values centred(Values packed, Int step, const Value& block) {
        for (Value& codes : packed)
            codes = decoded(codes, step % (32 / coding_.bits));
        if (coding_.headers() == 2)
            std::ranges::transform(packed, header(block, 1), packed.begin(),
                                   [&](const Value& code, const Value& zero) { return b_.sub(code, zero); });
        return packed;
    }

    Values scaled(Values codes, const Value& block) {
        std::ranges::transform(codes, header(block, 0), codes.begin(),
                               [&](const Value& code, const Value& scale) { return b_.binary("fmul", code, scale); });
        return codes;
    }

    /// Eight steps of floats. A small tile scales their sums, and a large one the weights.
    void add_floats(Values& state, const Value& left, const Value& right, const Value& block) {
        const Int each = 32 / coding_.bits;
        const bool is_small = size_ <= small_tile;
        Values partials(size_), packed;
        for (Int step = 0; step < 8; ++step) {
            if (step % each == 0 || !is_small)
                packed = words(right, step / each);
            Values weights = centred(packed, step, block);
            if (!is_small)
                weights = scaled(std::move(weights), block);
            for (Int row = 0; row < product_.rows; ++row) {
                const Value x = left_word(left, row, step, DType::f32);
                for (Int i = row * vectors_; i < (row + 1) * vectors_; ++i) {
                    Value& sum = is_small ? partials[i] : state[i];
                    sum = sum ? b_.fma(x, weights[i % vectors_], sum) : b_.mul(x, weights[i % vectors_]);
                }
            }
        }
        const Values scales = is_small ? header(block, 0) : Values();
        for (Int i = 0; is_small && i < size_; ++i)
            state[i] = b_.fma(partials[i], scales[i % vectors_], state[i]);
    }

    IrWriter& b_;
    const TileProduct& product_;
    const Packing& packing_;
    const Coding& coding_;
    Dot dot_;
    Int lanes_, vectors_, size_;
    /// The totals' first value, and their memory if they are not in registers.
    Value zero_, stacked_;
};

} // namespace

Values multiply_coded_tile(IrWriter& builder, const TileProduct& product) {
    return CodedTile(builder, product).run();
}

void widen_codes(IrWriter& builder, const TileProduct& product, const Value& target) {
    CodedTile(builder, product).widen(target);
}

} // namespace reweave::codegen
