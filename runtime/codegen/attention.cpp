#include "codegen/attention.hpp"

#include "codegen/scalars.hpp"

#include <tuple>

namespace reweave::codegen {
namespace {

using fusion::Attention;

/// Exchanges the blocks of `step` lanes that lie off the diagonal of two vectors.
std::pair<Value, Value> exchange_blocks(IrWriter& b, const Value& x, const Value& y, Int step) {
    const Int width = x.type.lanes;
    Dims low, high;
    for (Int lane = 0; lane < width; ++lane) {
        low.push_back(lane / step % 2 == 0 ? lane : width + lane - step);
        high.push_back(low.back() + step);
    }
    return {b.shuffle(x, y, low), b.shuffle(x, y, high)};
}

Size queries_of(const Emitter& e) {
    const fusion::Primitive& anchor = e.program[e.stage.anchor];
    return anchor.shape[1] * floor_div(anchor.shape[2], e.program[anchor.operands[Attention::key]].shape[1]);
}

} // namespace

KeyHead::KeyHead(Emitter& emitter, const Value& head)
    : e(emitter), b(emitter.builder), anchor(emitter.program[emitter.stage.anchor]), form(anchor.attention),
      group(anchor.shape[2].value() / shape(Attention::key)[1].value()), key_size(shape(Attention::key)[3].value()),
      value_size(anchor.shape[3].value()), past_(form.has_cache ? shape(Attention::past_key)[2] : 0),
      length_(past_ + shape(Attention::key)[2]), state_(b.stack(2)),
      zero_sums_(b.stack(fusion::round_up(value_size, e.width))) {
    const auto heads = std::span(shape(Attention::key)).first(2);
    const Coordinates at = e.unflatten(e.variable(head, product(heads)), heads);
    batch_ = at[0];
    key_head_ = at[1];
    const Value start = b.mul(head, e.size(max(queries_of(e), 1)));
    const Value first = b.sub(IrWriter::parameter(0), start);
    begin = b.max(first, IrWriter::integer(0));
    end = b.min(b.sub(IrWriter::parameter(1), start), e.size(queries_of(e)));
    owns_cache = form.has_cache ? b.less(first, IrWriter::integer(1)) : IrWriter::integer(0, DType::boolean);
    b.store(IrWriter::integer(0), state_);
}

Value KeyHead::row_of(Operand operand, const Value& query) {
    const Coordinates at = e.unflatten(e.variable(query, queries_of(e)), Sizes{anchor.shape[1], group});
    return b.offset(e.operand(operand),
                    e.value(e.dot({batch_, key_head_ * group + at[1], at[0]}, e.stage.operands[operand].strides)));
}

Value KeyHead::horizon_of(const Value& query) {
    return b.add(b.div(query, group), e.size(*form.horizon));
}

Value KeyHead::capped(const Value& scores) {
    if (form.softcap == 0)
        return scores;
    const Value ratio = b.mul(scores, IrWriter::real(1 / form.softcap));
    return b.mul(apply(b, fusion::Scalar::tanh, DType::f32, {ratio}), IrWriter::real(form.softcap));
}

Value KeyHead::start_of(Operand operand) {
    return b.offset(e.operand(operand), e.value(e.dot({batch_, key_head_}, e.stage.operands[operand].strides)));
}

void KeyHead::copy(const Block& block) {
    for (const TensorId result : e.stage.results) {
        const bool is_key = e.program[result].axis == 0;
        const Int size = is_key ? key_size : value_size;
        const Value head =
            b.offset(e.base(result), e.value(e.dot({batch_, key_head_}, e.plan.layouts[result].strides)));
        b.loop(IrWriter::integer(0), block.count, 1, [&](const Value& key) {
            const Value from = b.offset(is_key ? block.keys : block.values,
                                        b.mul(key, is_key ? block.key_stride : block.value_stride));
            const Value to = b.offset(head, b.mul(b.add(block.first, key), size));
            for (Int first = 0; first < size; first += e.width)
                b.store(b.load(b.offset(from, first), {DType::f32, std::min(e.width, size - first)}),
                        b.offset(to, first));
        });
    }
}

Values KeyHead::for_blocks(Int length, const Value& joins, const Values& initial,
                           const std::function<Values(const Block&, const Values&)>& body) {
    const Value past = e.size(past_), total = e.size(length_);
    return b.advance(IrWriter::integer(0), total, initial, [&](const Value& first, const Values& carried) {
        const Value is_past = form.has_cache ? b.less(first, past) : IrWriter::integer(0, DType::boolean);
        const Value within = b.select(is_past, first, b.sub(first, past));
        const auto rows = [&](Operand fresh, Operand old) {
            old = form.has_cache ? old : fresh;
            const Value stride =
                b.select(is_past, e.size(e.stage.operands[old].strides[2]), e.size(e.stage.operands[fresh].strides[2]));
            return std::pair(b.offset(b.select(is_past, start_of(old), start_of(fresh)), b.mul(within, stride)),
                             stride);
        };
        Block block{first, b.min(b.sub(b.select(is_past, past, total), first), IrWriter::integer(length))};
        std::tie(block.keys, block.key_stride) = rows(Attention::key, Attention::past_key);
        std::tie(block.values, block.value_stride) = rows(Attention::value, Attention::past_value);
        b.when(joins, [&] { copy(block); });
        Values next = body(block, carried);
        next.insert(next.begin(), b.add(first, block.count));
        return next;
    });
}

Value KeyHead::is_finite() {
    const Value zero = b.splat(IrWriter::real(0), e.width);
    b.when(b.compare("eq", b.load(state_, {DType::i64}), IrWriter::integer(0)), [&] {
        // Zero times a number is zero, and times anything else a NaN.
        const auto times_zero = [&](const Block& block, const Values& before) {
            return b.loop(IrWriter::integer(0), block.count, 1, before, [&](const Value& key, Values sums) {
                const Values value = load_row(e, b.offset(block.values, b.mul(key, block.value_stride)), value_size);
                const Values row = load_row(e, b.offset(block.keys, b.mul(key, block.key_stride)), key_size);
                Value of_key = zero;
                for (const Value& part : row)
                    of_key = b.fma(part, zero, of_key);
                sums.back() = b.add(sums.back(), of_key);
                for (std::size_t i = 0; i < value.size(); ++i)
                    sums[i] = b.fma(value[i], zero, sums[i]);
                return sums;
            });
        };
        const Int vectors = fusion::ceil_div(value_size, e.width);
        const Values sums =
            for_blocks(Int{1} << 40U, IrWriter::integer(0, DType::boolean), Values(vectors + 1, zero), times_zero);
        Value all = sums.back();
        for (Int i = 0; i < vectors; ++i) {
            b.store(sums[i], b.offset(zero_sums_, i * e.width));
            all = b.add(all, sums[i]);
        }
        b.store(b.select(b.any(b.compare("uno", all, all)), IrWriter::integer(2), IrWriter::integer(1)), state_);
    });
    return b.compare("eq", b.load(state_, {DType::i64}), IrWriter::integer(1));
}

void KeyHead::finish(const Value& query, const Value& weight, const std::function<Value(Int, Int)>& vector) {
    const Coordinates at = e.unflatten(e.variable(query, queries_of(e)), Sizes{anchor.shape[1], group});
    const auto store = [&](const std::function<Value(Int, Int)>& result) {
        for (Int first = 0; first < value_size; first += e.width) {
            const Int lanes = std::min(e.width, value_size - first);
            e.store(result(first, lanes), {batch_, at[0], key_head_ * group + at[1], first + e.lane(lanes)});
        }
    };
    // With no key at all the sum is empty, and so 0.
    const Value has_keys = b.less(IrWriter::integer(0), e.size(length_));
    const Value factor = b.select(has_keys, b.binary("fdiv", IrWriter::real(1), weight), IrWriter::real(0));
    store([&](Int first, Int lanes) { return b.mul(vector(first, lanes), factor); });
    if (!form.zeroes_lost_rows)
        return;
    b.when(b.compare("ule", weight, IrWriter::real(0)), [&] {
        is_finite();
        store([&](Int first, Int lanes) { return b.load(b.offset(zero_sums_, first), {DType::f32, lanes}); });
    });
}

Values load_row(Emitter& emitter, const Value& row, Int size) {
    IrWriter& b = emitter.builder;
    Values vectors;
    for (Int first = 0; first < size; first += emitter.width)
        vectors.push_back(
            b.widen(b.load(b.offset(row, first), {DType::f32, std::min(emitter.width, size - first)}), emitter.width));
    return vectors;
}

Values transposed(IrWriter& builder, Values rows) {
    for (Int step = 1; step < std::ssize(rows); step *= 2)
        for (Int row = 0; row < std::ssize(rows); ++row)
            if (row / step % 2 == 0)
                std::tie(rows[row], rows[row + step]) = exchange_blocks(builder, rows[row], rows[row + step], step);
    return rows;
}

Value lane_sums(IrWriter& builder, Values vectors) {
    for (Int step = 1; step < std::ssize(vectors); step *= 2) {
        for (Int row = 0; row < std::ssize(vectors); row += 2 * step) {
            const auto [low, high] = exchange_blocks(builder, vectors[row], vectors[row + step], step);
            vectors[row] = builder.add(low, high);
        }
    }
    return vectors[0];
}

void generate_attention(Emitter& emitter) {
    IrWriter& b = emitter.builder;
    const Size queries = queries_of(emitter);
    const Value lines = emitter.size(max(queries, 1));
    // With more than this, a tile that is partly empty is the faster.
    const Int few = std::max<Int>(emitter.width * 3 / 4, 4);
    b.loop(b.div(IrWriter::parameter(0), lines), b.ceil_div(IrWriter::parameter(1), lines), 1,
           [&](const Value& number) {
               KeyHead head(emitter, number);
               const Value is_few = b.less(emitter.size(queries), IrWriter::integer(few + 1));
               b.when(is_few, [&] { attend_singly(head, few); });
               b.when(b.less(IrWriter::integer(few), emitter.size(queries)), [&] { attend_by_tiles(head); });
           });
}

} // namespace reweave::codegen
