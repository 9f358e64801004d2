// The loop nests of stages without an anchor, of reductions, and of normalisations.
#include "codegen/emitter.hpp"
#include "codegen/scalars.hpp"

#include <algorithm>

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
void for_share(Emitter& e, std::span<const Int> shape, std::size_t split, bool by_rows,
               const std::function<void(const Coordinates&, Int lanes)>& body) {
    Builder& b = e.builder;
    const Int rows = product(shape.first(split)), run = product(shape.subspan(split));
    const Int lines = e.stage.lines;
    by_rows = by_rows || rows % lines == 0 || rows >= 8 * lines || run < lines * e.width;
    const auto share = [&](int end, Int count) { return b.div(b.mul(Builder::parameter(end), count), lines); };
    const auto row_bound = [&](int end) { return by_rows ? share(end, rows) : Builder::integer(end * rows); };
    const auto column_bound = [&](int end) {
        return by_rows ? Builder::integer(end * run)
                       : b.min(b.mul(share(end, fusion::ceil_div(run, e.width)), e.width), Builder::integer(run));
    };
    b.when(b.compare("slt", row_bound(0), row_bound(1)), [&] {
        b.loop(row_bound(0), row_bound(1), 1, [&](const Value& row) {
            const Coordinates outer = e.unflatten(e.variable(row, rows), shape.first(split));
            e.for_vectors(column_bound(0), column_bound(1), run, [&](const Index& first, Int lanes) {
                body(joined(outer, e.unflatten(first + e.lane(lanes), shape.subspan(split))), lanes);
            });
        });
    });
}

void emit_loop(Emitter& e, std::size_t split, bool banded) {
    for_share(e, e.program[e.stage.root].shape, split, banded,
              [&](const Coordinates& at, Int) { e.store(e.pull(e.stage.root, at), at); });
}

/// Combines `count` elements into a scalar. Independent partial results hide the latency.
Value reduce_run(Emitter& e, Scalar function, DType type, Int count,
                 const std::function<Value(const Index& first, Int lanes)>& element) {
    Builder& b = e.builder;
    const auto combine = [&](const Value& x, const Value& y) { return x ? apply(b, function, type, {x, y}) : y; };
    const Int vectors = count / e.width;
    Int ways = e.stage.members.size() > 8 ? 1 : 4;
    while (vectors % ways != 0)
        --ways;
    Value total;
    if (vectors > 0) {
        const Values partial =
            b.loop(Builder::integer(0), Builder::integer(vectors / ways), 1,
                   Values(ways, b.splat(neutral(function, type), e.width)), [&](const Value& step, Values sums) {
                       const Index first = e.variable(step, vectors / ways) * (ways * e.width);
                       for (Int way = 0; way < ways; ++way)
                           sums[way] = combine(sums[way], element(first + way * e.width, e.width));
                       return sums;
                   });
        for (const Value& part : partial)
            total = combine(total, part);
        total = reduce_lanes(b, function, type, total);
    }
    if (const Int rest = count % e.width; rest > 0)
        total = combine(total, reduce_lanes(b, function, type, b.splat(element(count - rest, rest), rest)));
    return total;
}

/// The reduction over its axes from number `level`. Each axis has a total of its own, which
/// also keeps long sums accurate.
Value reduce_axes(Emitter& e, Coordinates at, std::size_t level, Int lanes) {
    const Primitive& reduction = e.program[e.stage.anchor];
    const TensorId input = reduction.operands[0];
    if (level == reduction.axes.size())
        return e.pull(input, at);
    const Int axis = reduction.axes[level];
    const Int count = e.program[input].shape[axis];
    if (axis + 1 == static_cast<Int>(at.size())) {
        return reduce_run(e, reduction.function, reduction.dtype, count, [&](const Index& first, Int run) {
            at[axis] = first + e.lane(run);
            return e.pull(input, at);
        });
    }
    Builder& b = e.builder;
    const Value start = b.splat(neutral(reduction.function, reduction.dtype), lanes);
    return b.loop(Builder::integer(0), Builder::integer(count), 1, {start},
                  [&](const Value& step, const Values& total) {
                      at[axis] = e.variable(step, count);
                      return Values{apply(b, reduction.function, reduction.dtype,
                                          {total[0], reduce_axes(e, at, level + 1, lanes)})};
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
        const Value size = Builder::real(static_cast<double>(count_));
        Value mean = Builder::real(0);
        if (centred) {
            const Value sum = reduce(Scalar::add, [&](const Index& first, Int lanes) { return fetch(first, lanes); });
            mean = b_.binary("fdiv", sum, size);
        }
        const Value squares = reduce(Scalar::add, [&](const Index& first, Int lanes) {
            const Value x = centred ? b_.sub(held(first, lanes), mean) : fetch(first, lanes);
            return b_.mul(x, x);
        });
        const Value variance = b_.add(b_.binary("fdiv", squares, size), Builder::real(anchor_.epsilon));
        const Value scale = reciprocal(b_.intrinsic("sqrt", {variance}));
        finish([&](const Value& x) { return b_.mul(centred ? b_.sub(x, mean) : x, scale); });
    }

  private:
    Value reduce(Scalar function, const std::function<Value(const Index&, Int)>& element) {
        return reduce_run(e_, function, DType::f32, count_, element);
    }
    Value reciprocal(const Value& x) { return b_.binary("fdiv", Builder::real(1), x); }
    Value place(const Index& first) { return b_.offset(buffer_, e_.value(first)); }
    Value held(const Index& first, Int lanes) { return b_.load(place(first), {DType::f32, lanes}); }
    Value fetch(const Index& first, Int lanes) {
        Value x = b_.splat(e_.pull(anchor_.operands[0], joined(outer_, {first + e_.lane(lanes)})), lanes);
        b_.store(x, place(first));
        return x;
    }
    void finish(const std::function<Value(const Value&)>& formula) {
        e_.for_vectors(Builder::integer(0), Builder::integer(count_), count_, [&](const Index& first, Int lanes) {
            e_.finish(formula(held(first, lanes)), joined(outer_, {first + e_.lane(lanes)}));
        });
    }

    Emitter& e_;
    Builder& b_;
    const Primitive& anchor_;
    Int count_;
    Value buffer_;
    Coordinates outer_;
};

} // namespace

void generate_loop(Emitter& emitter, bool banded) {
    const std::span<const Int> shape = emitter.program[emitter.stage.root].shape;
    const auto scattered = [&](std::size_t split) {
        Emitter trial(emitter.plan, emitter.stage);
        emit_loop(trial, split, banded);
        return trial.scattered();
    };
    // Short rows are joined into longer runs, as long as that keeps memory consecutive.
    std::size_t split = shape.empty() ? 0 : shape.size() - 1;
    for (; split > 0; --split) {
        const Int run = product(shape.subspan(split));
        if (run >= 16 * emitter.width || run % emitter.width == 0 ||
            (banded && product(shape.first(split - 1)) % emitter.stage.lines != 0))
            break;
        if (run > 1 && shape[split - 1] > 1 && scattered(split - 1) > scattered(split))
            break;
    }
    emit_loop(emitter, split, banded);
}

void generate_reduction(Emitter& emitter) {
    const Dims& shape = emitter.program[emitter.stage.anchor].shape;
    for_share(emitter, shape, shape.size() - 1, false,
              [&](const Coordinates& at, Int lanes) { emitter.finish(reduce_axes(emitter, at, 0, lanes), at); });
}

void generate_normalization(Emitter& emitter) {
    using fusion::Norm;
    const Primitive& anchor = emitter.program[emitter.stage.anchor];
    const Value buffer = emitter.scratch(4 * anchor.columns());
    const auto outer = std::span(anchor.shape).first(anchor.shape.size() - 1);
    emitter.builder.loop(Builder::parameter(0), Builder::parameter(1), 1, [&](const Value& line) {
        Row row(emitter, buffer, emitter.unflatten(emitter.variable(line, product(outer)), outer));
        if (anchor.norm == Norm::softmax || anchor.norm == Norm::log_softmax)
            row.softmax(anchor.norm == Norm::log_softmax);
        else
            row.standardize(anchor.norm == Norm::standardize);
    });
}

} // namespace reweave::codegen
