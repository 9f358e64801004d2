// The loop nests of stages without an anchor, of reductions, running sums and normalisations, and of scatters.
#include "codegen/emitter.hpp"
#include "codegen/scalars.hpp"

#include <algorithm>
#include <utility>

namespace reweave::codegen {
namespace {

using fusion::Primitive;
using fusion::product;
using fusion::Scalar;

Coordinates joined(Coordinates front, const Coordinates& back) {
    front.insert(front.end(), back.begin(), back.end());
    return front;
}

/// `body` for each vector of the call's share of `shape`; vectors run along the axes from `split`.
/// If `banded`, each line is a whole number of rows.
void for_share(Emitter& e, std::span<const Size> shape, std::size_t split, bool banded,
               const std::function<void(const Coordinates&, Int lanes)>& body, Int width = 0) {
    IrWriter& b = e.builder;
    width = width > 0 ? width : e.width;
    const Size rows = product(shape.first(split)), run = product(shape.subspan(split));
    const Size& lines = e.stage.lines;
    const std::optional<Size> rows_each = exact_div(rows, lines);
    const auto share = [&](int end, const Size& count) {
        return b.div(b.mul(IrWriter::parameter(end), e.size(count)), e.size(lines));
    };
    // A few long rows are each cut in parts.
    const Value by_columns = banded || rows_each ? IrWriter::integer(0, DType::boolean)
                                                 : b.select(b.less(e.size(rows), e.size(lines * 8)),
                                                            b.less(e.size(lines * width - 1), e.size(run)),
                                                            IrWriter::integer(0, DType::boolean));
    const auto row_bound = [&](int end) {
        return b.select(by_columns, e.size(rows * end),
                        rows_each ? b.mul(IrWriter::parameter(end), e.size(*rows_each)) : share(end, rows));
    };
    const auto column_bound = [&](int end) {
        if (by_columns.number() == 0)
            return e.size(run * end);
        return b.select(by_columns, b.min(b.mul(share(end, fusion::ceil_div(run, width)), width), e.size(run)),
                        e.size(run * end));
    };
    b.each(row_bound(0), row_bound(1), 1, [&](const Value& row) {
        const Coordinates outer = e.unflatten(e.variable(row, rows), shape.first(split));
        const auto vector = [&](const Index& first, Int lanes) {
            body(joined(outer, e.unflatten(first + e.lane(lanes), shape.subspan(split))), lanes);
        };
        e.for_vectors(column_bound(0), column_bound(1), run, vector, width);
    });
}

void emit_loop(Emitter& e, std::size_t split, bool banded) {
    const std::span<const Size> shape = e.program[e.stage.root].shape;
    const auto is_bytes = [&](TensorId id) { return e.program[id].dtype == DType::u8; };
    const bool is_wide =
        std::ranges::all_of(e.stage.members, is_bytes) && exact_div(e.program[e.stage.root].columns(), 4 * e.width);
    for_share(
        e, shape, split, banded, [&](const Coordinates& at, Int) { e.store(e.pull(e.stage.root, at), at); },
        is_wide ? 4 * e.width : e.width);
}

/// Combines `count` elements into a scalar. Independent partial results hide the latency.
Value reduce_run(Emitter& e, Scalar function, DType type, const Size& count,
                 const std::function<Value(const Index& first, Int lanes)>& element) {
    IrWriter& b = e.builder;
    const auto combine = [&](const Value& x, const Value& y) { return x ? apply(b, function, type, {x, y}) : y; };
    const Size vectors = floor_div(count, e.width);
    Int ways = e.stage.members.size() > 8 ? 1 : 4;
    while (!exact_div(vectors, ways))
        --ways;
    Value total;
    if (const Size steps = floor_div(vectors, ways); steps != 0) {
        const Values partial =
            b.each(IrWriter::integer(0), e.size(steps), 1, Values(ways, b.splat(neutral(function, type), e.width)),
                   [&](const Value& step, Values sums) {
                       const Index first = e.variable(step, steps) * (ways * e.width);
                       for (Int way = 0; way < ways; ++way)
                           sums[way] = combine(sums[way], element(first + way * e.width, e.width));
                       return sums;
                   });
        for (const Value& part : partial)
            total = combine(total, part);
        total = reduce_lanes(b, function, type, total);
    }
    if (exact_div(count, e.width))
        return total ? total : neutral(function, type);
    if (const Size rest = count - vectors * e.width; count.is_known())
        return combine(total,
                       reduce_lanes(b, function, type, b.splat(element(count - rest, rest.value()), rest.value())));
    return b.each(e.size(vectors * e.width), e.size(count), 1, {total}, [&](const Value& at, const Values& sum) {
        return Values{combine(sum[0], element(e.variable(at, count), 1))};
    })[0];
}

/// The reduction over its axes from number `level`. Each axis has a total of its own, which
/// also keeps long sums accurate.
Value reduce_axes(Emitter& e, Coordinates at, std::size_t level, Int lanes) {
    const Primitive& reduction = e.program[e.stage.anchor];
    const TensorId input = reduction.operands[0];
    if (level == reduction.axes.size())
        return e.pull(input, at);
    const Int axis = reduction.axes[level];
    const Size& count = e.program[input].shape[axis];
    if (axis + 1 == static_cast<Int>(at.size())) {
        return reduce_run(e, reduction.function, reduction.dtype, count, [&](const Index& first, Int run) {
            at[axis] = first + e.lane(run);
            return e.pull(input, at);
        });
    }
    IrWriter& b = e.builder;
    const Value start = b.splat(neutral(reduction.function, reduction.dtype), lanes);
    return b.each(IrWriter::integer(0), e.size(count), 1, {start}, [&](const Value& step, const Values& total) {
        at[axis] = e.variable(step, count);
        return Values{apply(b, reduction.function, reduction.dtype, {total[0], reduce_axes(e, at, level + 1, lanes)})};
    })[0];
}

/// One row of a normalisation. It is computed once, into a buffer that the later passes read.
class Row {
  public:
    Row(Emitter& emitter, Value buffer, Coordinates outer)
        : e_(emitter), b_(emitter.builder), anchor_(emitter.program[emitter.stage.anchor]), count_(anchor_.columns()),
          buffer_(std::move(buffer)), outer_(std::move(outer)) {}

    void softmax(bool logarithm) {
        const Value most = reduce(Scalar::at_least, [&](const Index& first, Int lanes) { return fetch(first, lanes); });
        const Value sum = reduce(Scalar::add, [&](const Index& first, Int lanes) {
            const Value shifted = b_.sub(held(first, lanes), most);
            Value power = exp_of_negative(b_, shifted);
            b_.store(logarithm ? shifted : power, place(first));
            return power;
        });
        const Value total = logarithm ? b_.intrinsic("log", {sum}) : reciprocal(sum);
        finish([&](const Value& x) { return logarithm ? b_.sub(x, total) : b_.mul(x, total); });
    }

    void standardize(bool centred) {
        const Value size = b_.convert("sitofp", e_.size(count_), DType::f32);
        Value mean = IrWriter::real(0);
        if (centred) {
            const Value sum = reduce(Scalar::add, [&](const Index& first, Int lanes) { return fetch(first, lanes); });
            mean = b_.binary("fdiv", sum, size);
        }
        const Value squares = reduce(Scalar::add, [&](const Index& first, Int lanes) {
            const Value x = centred ? b_.sub(held(first, lanes), mean) : fetch(first, lanes);
            return b_.mul(x, x);
        });
        const Value variance = b_.add(b_.binary("fdiv", squares, size), IrWriter::real(anchor_.epsilon));
        const Value scale = reciprocal(b_.intrinsic("sqrt", {variance}));
        finish([&](const Value& x) { return b_.mul(centred ? b_.sub(x, mean) : x, scale); });
    }

  private:
    Value reduce(Scalar function, const std::function<Value(const Index&, Int)>& element) {
        return reduce_run(e_, function, DType::f32, count_, element);
    }
    Value reciprocal(const Value& x) { return b_.binary("fdiv", IrWriter::real(1), x); }
    Value place(const Index& first) { return b_.offset(buffer_, e_.value(first)); }
    Value held(const Index& first, Int lanes) { return b_.load(place(first), {DType::f32, lanes}); }
    Value fetch(const Index& first, Int lanes) {
        Value x = b_.splat(e_.pull(anchor_.operands[0], joined(outer_, {first + e_.lane(lanes)})), lanes);
        b_.store(x, place(first));
        return x;
    }
    void finish(const std::function<Value(const Value&)>& formula) {
        e_.for_vectors(IrWriter::integer(0), e_.size(count_), count_, [&](const Index& first, Int lanes) {
            e_.finish(formula(held(first, lanes)), joined(outer_, {first + e_.lane(lanes)}));
        });
    }

    Emitter& e_;
    IrWriter& b_;
    const Primitive& anchor_;
    Size count_;
    Value buffer_;
    Coordinates outer_;
};

} // namespace

void generate_loop(Emitter& emitter, bool banded) {
    const std::span<const Size> shape = emitter.program[emitter.stage.root].shape;
    const auto scattered = [&](std::size_t split) {
        Emitter trial(emitter.plan, emitter.stage);
        emit_loop(trial, split, banded);
        return trial.scattered();
    };
    // Short rows are joined into longer runs, as long as that keeps memory consecutive.
    std::size_t split = shape.empty() ? 0 : shape.size() - 1;
    for (; split > 0; --split) {
        const Size run = product(shape.subspan(split));
        if (emitter.program.typical(run) >= 16 * emitter.width || exact_div(run, emitter.width) ||
            (banded && !exact_div(product(shape.first(split - 1)), emitter.stage.lines)))
            break;
        if (run != 1 && shape[split - 1] != 1 && scattered(split - 1) > scattered(split))
            break;
    }
    emit_loop(emitter, split, banded);
}

void generate_reduction(Emitter& emitter) {
    const Primitive& anchor = emitter.program[emitter.stage.anchor];
    const auto emit = [&](Emitter& e, Int width) {
        const auto body = [&](const Coordinates& at, Int lanes) { e.finish(reduce_axes(e, at, 0, lanes), at); };
        for_share(e, anchor.shape, anchor.shape.size() - 1, false, body, width);
        return e.scattered();
    };
    // Down the columns, several registers side by side hide the latency, and use whole cache lines.
    const Int parts =
        emitter.program.typical(anchor.rows()) < 8 * emitter.stage.lines.value() ? emitter.stage.lines.value() : 1;
    Int width = emitter.width * (emitter.stage.members.size() > 6 || size_of(anchor.dtype) > 4 ? 2 : 8);
    const auto fits = [&] {
        Emitter trial(emitter.plan, emitter.stage);
        return exact_div(anchor.columns(), width * parts) && emit(trial, width) == 0;
    };
    while (width > emitter.width && !fits())
        width /= 2;
    emit(emitter, width);
}

void generate_running_sum(Emitter& emitter) {
    IrWriter& b = emitter.builder;
    const Primitive& anchor = emitter.program[emitter.stage.anchor];
    Sizes across = anchor.shape;
    const Size count = std::exchange(across[anchor.axis], 1);
    for_share(emitter, across, across.size() - 1, false, [&](Coordinates at, Int lanes) {
        const Value zero = b.splat(neutral(Scalar::add, anchor.dtype), lanes);
        b.each(IrWriter::integer(0), emitter.size(count), 1, {zero}, [&](const Value& step, const Values& before) {
            const Index place = emitter.variable(step, count);
            at[anchor.axis] = anchor.reversed ? Index(count - 1) - place : place;
            const Value sum = b.add(before[0], emitter.pull(anchor.operands[0], at));
            emitter.finish(anchor.exclusive ? before[0] : sum, at);
            return Values{sum};
        });
    });
}

// On one thread and in order, since two updates may have one place.
void generate_scatter(Emitter& e) {
    IrWriter& b = e.builder;
    const Primitive& anchor = e.program[e.stage.anchor];
    const auto last_axis = [](const Sizes& shape) { return shape.empty() ? 0 : shape.size() - 1; };
    for_share(e, anchor.shape, last_axis(anchor.shape), true,
              [&](const Coordinates& at, Int) { e.store(e.pull(anchor.operands[0], at), at); });
    // Only along an axis that no index depends on are the places of a vector consecutive.
    const Sizes& updates = e.program[anchor.operands[1]].shape;
    bool has_runs = !updates.empty() && anchor.axes.back() + 1 == std::ssize(updates);
    for (std::size_t slot = 2; slot < anchor.operands.size(); ++slot)
        has_runs = has_runs && e.program[anchor.operands[slot]].columns() == 1;
    for_share(e, updates, has_runs ? last_axis(updates) : updates.size(), true, [&](const Coordinates& at, Int lanes) {
        Value value = e.pull(anchor.operands[1], at);
        const Coordinates target = e.indexed(e.stage.anchor, 2, at);
        if (anchor.function != Scalar::select)
            value = apply(b, anchor.function, anchor.dtype, {b.load(e.place(target), {anchor.dtype, lanes}), value});
        e.store(value, target);
    });
}

void generate_normalization(Emitter& emitter) {
    using fusion::Norm;
    const Primitive& anchor = emitter.program[emitter.stage.anchor];
    const Value buffer = emitter.scratch(4 * anchor.columns());
    const auto outer = std::span(anchor.shape).first(anchor.shape.size() - 1);
    emitter.builder.loop(IrWriter::parameter(0), IrWriter::parameter(1), 1, [&](const Value& line) {
        Row row(emitter, buffer, emitter.unflatten(emitter.variable(line, product(outer)), outer));
        if (anchor.norm == Norm::softmax || anchor.norm == Norm::log_softmax)
            row.softmax(anchor.norm == Norm::log_softmax);
        else
            row.standardize(anchor.norm == Norm::standardize);
    });
}

} // namespace reweave::codegen
