// Valid inputs and bodies for the operators that branch or repeat.
#include "compiler/verify/draft.hpp"
#include "ops/infer.hpp"
#include "ops/traits.hpp"
#include "support/text.hpp"

#include <algorithm>

namespace reweave::verify {
namespace {

using ir::ValueId;

/// Bounds the time that an instance takes.
constexpr std::int64_t most_trips = 64;

/// A body of elementwise nodes on values of one type and shape: its own inputs, and those that its node captures.
class BodyDraft {
  public:
    BodyDraft(Draft& draft, std::string attribute)
        : d_(draft), place_(draft.choices, hash_text(attribute)),
          body_{std::move(attribute), ir::Graph(draft.choices.key())} {
        for (const ValueId outer : d_.captures) {
            const ir::Value& value = d_.builder.instance.graph[outer];
            known.push_back(graph().add_capture(value.name, value.facts));
        }
    }

    ir::Graph& graph() { return body_.graph; }

    ValueId input(DType dtype, const Dims& shape) {
        return graph().add_input(cat("in", graph().inputs().size()), ir::Facts::tensor(dtype, ir::Shape::of(shape)));
    }

    /// One to three nodes in a row. The operators that the rule names are the likelier.
    ValueId compute() {
        std::vector<ir::Op> named = d_.builder.subject.hints.ops;
        std::erase_if(named, [](ir::Op op) { return !ops::traits(op).elementwise; });
        for (std::int64_t count = d_.choices.between(1, 3); count > 0; --count) {
            const ir::Op usual(d_.choices.pick({"Add", "Neg", "Sub", "Abs", "Mul", "Relu"}));
            const ir::Op op = named.empty() || d_.choices.one_in(4) ? usual : d_.choices.pick(named);
            std::vector<ValueId> operands{known.back()};
            if (!ops::traits(op).unary && !op.is("Identity"))
                operands.push_back(d_.choices.pick(known));
            known.push_back(ops::emit(graph(), op, std::move(operands)));
        }
        return known.back();
    }

    void output(ValueId value) { graph().add_output(value, cat(body_.attribute, graph().outputs().size())); }
    void finish() && { d_.bodies.push_back(std::move(body_)); }

    /// What its nodes may read.
    std::vector<ValueId> known;

  private:
    Draft& d_;
    Choices::Place place_;
    ir::Body body_;
};

/// Gives the type that the bodies compute with.
DType add_capture(Draft& d, const Dims& shape, DType wish) {
    const DType dtype = d.builder.type(~schema::type_bit(DType::boolean), wish);
    d.captures.push_back(d.builder.input(dtype, shape));
    return dtype;
}

void branch(Draft& d) {
    d.input(0, Want{Dims(), DType::boolean});
    add_capture(d, d.start_shape(), d.want.dtype);
    for (const char* attribute : {"then_branch", "else_branch"}) {
        BodyDraft body(d, attribute);
        for (std::size_t slot = 0; slot < d.outputs; ++slot)
            body.output(body.compute());
        std::move(body).finish();
    }
}

/// Now and then its body reads the number of the trip, or ends the loop early.
void loop(Draft& d) {
    d.input(0, Want{.dtype = DType::i64, .data = Tensor::scalar(DType::i64, d.choices.pick({2, 3, 1, 4, 0}))});
    d.input(1, Want{Dims(), DType::boolean});
    const Tensor trips = d.has(0) ? d.facts(0).constant : Tensor();
    require(d.has(0) ? trips.size() == 1 && trips.int_at(0) <= most_trips : d.has(1));
    Dims shape = d.start_shape();
    DType dtype = d.want.dtype;
    for (std::size_t i = 2; i < d.input_count(); ++i) {
        shape = d.input(i, Want{shape, dtype});
        dtype = d.facts(i).dtype;
    }
    dtype = add_capture(d, shape, dtype);

    BodyDraft body(d, "body");
    const ValueId trip = body.input(DType::i64, {}), goes_on = body.input(DType::boolean, {});
    for (std::size_t i = 2; i < d.input_count(); ++i)
        body.known.push_back(body.input(dtype, shape));
    if (const ValueId last = body.known.back(); d.choices.one_in(4)) {
        const ValueId number = ops::emit(body.graph(), ir::Op("CastLike"), {trip, last});
        body.known.push_back(ops::emit(body.graph(), ir::Op("Add"), {last, number}));
    }
    const bool stops = !d.has(0) || (d.has(1) && d.choices.one_in(4));
    body.output(ops::emit(body.graph(), ir::Op(stops ? "Not" : "Identity"), {goes_on}));
    d.outputs = std::max(d.outputs + 2, d.input_count()) - 2;
    for (std::size_t slot = 0; slot < d.outputs; ++slot)
        body.output(body.compute());
    std::move(body).finish();
}

/// The last input is scanned, along its first axis.
void scan(Draft& d) {
    const std::size_t last = d.input_count() - 1;
    Dims shape = d.input(last, d.builder.shape(1, 3));
    require(!shape.empty() && d.offer_int("num_scan_inputs", 1, 1) == 1);
    shape.erase(shape.begin());
    const DType dtype = add_capture(d, shape, d.facts(last).dtype);
    for (std::size_t i = 0; i < last; ++i)
        d.input(i, Want{shape, dtype});
    BodyDraft body(d, "body");
    for (std::size_t i = 0; i <= last; ++i)
        body.known.push_back(body.input(dtype, shape));
    d.outputs = std::max(d.outputs, last);
    for (std::size_t slot = 0; slot < d.outputs; ++slot)
        body.output(body.compute());
    std::move(body).finish();
}

void recurrent(Draft& d) {
    const Dims x = d.input(0, d.builder.shape(3, 3));
    require(x.size() == 3 && x[0] <= most_trips);
    const std::int64_t size = d.offer_int("hidden_size", d.choices.between(1, 3), 2);
    const auto direction = d.offer("direction", std::string(d.choices.pick({"forward", "reverse", "bidirectional"})));
    const std::int64_t ways = direction == ir::Attribute(std::string("bidirectional")) ? 2 : 1;
    const std::int64_t rows = size * (d.op.is("LSTM") ? 4 : d.op.is("GRU") ? 3 : 1);
    for (const char* name : {"layout", "activations", "clip"})
        d.withhold(name);
    d.input(1, Dims{ways, rows, x[2]});
    d.input(2, Dims{ways, rows, size});
    d.input(3, Dims{ways, 2 * rows});
    Ints lengths(x[1]);
    for (std::int64_t& length : lengths)
        length = x[0] - d.choices.below(x[0]);
    d.indices(4, {x[1]}, lengths);
    d.input(5, Dims{ways, x[1], size});
    d.input(6, Dims{ways, x[1], size});
    d.input(7, Dims{ways, 3 * size});
}

constexpr NamedRecipe recipes[] = {{"If", branch},     {"Loop", loop},     {"Scan", scan},
                                   {"RNN", recurrent}, {"GRU", recurrent}, {"LSTM", recurrent}};

} // namespace

std::span<const NamedRecipe> control_recipes() {
    return recipes;
}

} // namespace reweave::verify
