// The steps of an RNN, a GRU or an LSTM.
//
// A line is one sequence in one direction, and a column one unit. Round 0 sets the first state,
// and each later one is a step: for each panel of units, the state times the weights of every gate,
// then the cell. All state lies in the result, so the threads may either have sequences of their
// own, or share out the units and meet after each round. Rounds walk the panels to and fro, so
// that they start with the weights that are still in the cache.
#include "codegen/emitter.hpp"
#include "codegen/scalars.hpp"
#include "codegen/tile.hpp"
#include "codegen/weights.hpp"

namespace reweave::codegen {
namespace {

using fusion::Recurrence;
using fusion::Scalar;
using Cell = Recurrence::Cell;

class RecurrenceGenerator {
  public:
    explicit RecurrenceGenerator(Emitter& emitter)
        : e_(emitter), b_(emitter.builder), anchor_(emitter.program[emitter.stage.anchor]), form_(anchor_.recurrence),
          steps_(anchor_.shape[0] - Int{Recurrence::planes}), batch_(anchor_.shape[2]),
          directions_(anchor_.shape[1].value()), units_(anchor_.shape[3].value()),
          gates_(emitter.program[anchor_.operands[Recurrence::weights]].shape[1].value()),
          rows_(emitter.stage.tile.rows), panel_(emitter.stage.tile.vectors * emitter.width),
          heights_(tile_heights(rows_, true)), held_(b_.stack(gates_ * rows_ * panel_)) {
        if (batch_.is_known())
            std::erase_if(heights_, [&](Int height) { return height > batch_.value(); });
    }

    void run() {
        const Value batch = e_.size(batch_), begin = IrWriter::parameter(0), end = IrWriter::parameter(1);
        const Value first_round = e_.number(first_round_number), zero = IrWriter::integer(0);
        b_.loop(b_.div(begin, batch), b_.ceil_div(end, batch), 1, [&](const Value& direction) {
            direction_ = e_.variable(direction, directions_);
            first_row_ = b_.max(b_.sub(begin, b_.mul(direction, batch)), zero);
            end_row_ = b_.min(b_.sub(end, b_.mul(direction, batch)), batch);
            b_.when(b_.compare("eq", first_round, zero), [&] { emit_start(); });
            b_.each(b_.max(first_round, IrWriter::integer(1)), e_.number(end_round_number), 1,
                    [&](const Value& round) { emit_round(b_.add(round, -1), direction); });
        });
    }

  private:
    /// One vector of units of one sequence, with the products of its state.
    struct Units {
        Index row, column;
        Int lanes;
        Value products;
    };

    [[nodiscard]] Index plane(Recurrence::Plane which) const { return steps_ + Int{which}; }
    /// The two planes of the hidden state take turns, so that the last step writes `hidden`.
    Index hidden_after(const Value& steps_done) {
        const Value left = b_.sub(e_.size(steps_), steps_done);
        return plane(Recurrence::hidden) + e_.variable(b_.both(left, IrWriter::integer(1)), 2);
    }
    Coordinates at(const Index& plane, const Units& units) { return {plane, direction_, units.row, units.column}; }
    Value held(const Index& plane, const Units& units) {
        return b_.load(e_.place(at(plane, units)), {DType::f32, units.lanes});
    }
    Value pull(Recurrence::Operand operand, const Coordinates& where) {
        return e_.pull(anchor_.operands[operand], where);
    }

    void emit_start() {
        b_.loop(first_row_, end_row_, 1, [&](const Value& number) {
            const Index row = e_.variable(number, batch_);
            if (form_.has_lengths)
                e_.check(b_.compare("ugt", pull(Recurrence::lengths, {row}), e_.size(steps_)), e_.stage.anchor,
                         "a sequence length is out of range");
            e_.for_vectors(IrWriter::parameter(2), IrWriter::parameter(3), units_, [&](const Index& first, Int lanes) {
                const Units units{row, first + e_.lane(lanes), lanes};
                const Coordinates where{direction_, row, units.column};
                e_.store(pull(Recurrence::first_hidden, where), at(hidden_after(IrWriter::integer(0)), units));
                if (form_.cell == Cell::long_short_term)
                    e_.store(pull(Recurrence::first_memory, where), at(plane(Recurrence::memory), units));
            });
        });
    }

    void emit_round(const Value& round, const Value& direction) {
        const Value step = b_.div(round, form_.parts());
        const Value backwards = b_.both(IrWriter::integer(form_.reverses ? 1 : 0, DType::boolean),
                                        b_.compare("eq", direction, IrWriter::integer(directions_ - 1)));
        time_ = e_.variable(b_.select(backwards, b_.sub(e_.size(steps_ - 1), step), step), steps_);
        before_ = hidden_after(step);
        after_ = hidden_after(b_.add(step, 1));
        if (form_.cell != Cell::gated) {
            for_units(step, before_, 0, gates_, [&](const Units& units) { emit_cell(units); });
            return;
        }
        const Value is_second = b_.less(b_.mul(step, 2), round);
        b_.when(b_.negation(is_second), [&] {
            for_units(step, before_, 0, 2, [&](const Units& units) {
                e_.store(activate(0, gate(units, 0)), at(plane(Recurrence::update_gate), units));
                e_.store(b_.mul(activate(0, gate(units, 1)), held(before_, units)),
                         at(plane(Recurrence::memory), units));
            });
        });
        b_.when(is_second, [&] {
            for_units(step, plane(Recurrence::memory), 2, 3, [&](const Units& units) { emit_cell(units); });
        });
    }

    /// Multiplies the plane `state` by the weights of the gates [first_gate, end_gate), and hands on the products.
    void for_units(const Value& step, const Index& state, Int first_gate, Int end_gate,
                   const std::function<void(const Units&)>& body) {
        const Value first = b_.div(IrWriter::parameter(2), panel_),
                    end = b_.ceil_div(IrWriter::parameter(3), IrWriter::integer(panel_));
        const Value returns = b_.compare("eq", b_.both(step, IrWriter::integer(1)), IrWriter::integer(1));
        b_.loop(first, end, 1, [&](const Value& turn) {
            const Value panel = b_.select(returns, b_.sub(b_.add(b_.add(first, end), -1), turn), turn);
            const Value column = b_.mul(panel, panel_);
            b_.advance(first_row_, end_row_, {}, [&](const Value& top, const Values&) {
                const Value height = height_for(b_, heights_, b_.sub(end_row_, top));
                const Value left = e_.place({state, direction_, e_.variable(top, batch_), 0});
                b_.loop(IrWriter::integer(first_gate), IrWriter::integer(end_gate), 1, [&](const Value& gate) {
                    multiply_rows(b_, product_of(left, gate, panel), heights_, height,
                                  b_.offset(held_, b_.mul(gate, rows_ * panel_)));
                });
                b_.loop(IrWriter::integer(0), height, 1, [&](const Value& number) {
                    const Index row = e_.variable(b_.add(top, number), batch_);
                    const Value products = b_.offset(held_, b_.sub(b_.mul(number, panel_), column));
                    e_.for_vectors(column, b_.min(b_.add(column, panel_), IrWriter::integer(units_)), units_,
                                   [&](const Index& unit, Int lanes) {
                                       body({row, unit + e_.lane(lanes), lanes, b_.offset(products, e_.value(unit))});
                                   });
                });
                return Values{b_.add(top, height)};
            });
        });
    }

    TileProduct product_of(const Value& left, const Value& gate, const Value& panel) {
        TileProduct product{
            .left = left, .row_stride = IrWriter::integer(units_), .vectors = Dims(e_.stage.tile.vectors, e_.width)};
        Sizes strides = e_.stage.operands[Recurrence::weights].strides;
        Int panel_stride = panel_;
        if (e_.plan.has_weights(e_.stage)) {
            const Packing packing = packing_of(e_.plan, e_.stage);
            strides = fusion::sizes_of(packing.strides(4));
            panel_stride = packing.panel_size();
            product.right = b_.argument(weights_slot);
            product.storage = e_.stage.storage;
        } else {
            product.right = e_.operand(Recurrence::weights);
            for (Int first = 0; first < panel_; first += e_.width)
                product.masks.push_back(
                    b_.less(b_.add(IrWriter::ramp({DType::i64, e_.width}, 1), b_.mul(panel, panel_)),
                            IrWriter::integer(units_ - first)));
        }
        const Value matrix = b_.add(e_.value(direction_ * strides[0]), b_.mul(gate, e_.size(strides[1])));
        product.right = b_.offset(product.right, b_.add(matrix, b_.mul(panel, panel_stride)));
        product.depths = {{IrWriter::integer(units_), IrWriter::integer(1), e_.size(strides[2]), units_}};
        return product;
    }

    Value product(const Units& units, Int number) {
        const Value sum = b_.load(b_.offset(units.products, number * rows_ * panel_), {DType::f32, units.lanes});
        return form_.has_scales ? b_.mul(sum, pull(Recurrence::scales, {direction_, number, units.column})) : sum;
    }
    Value input(const Units& units, Int number) {
        return pull(Recurrence::inputs, {time_, units.row, direction_, number, units.column});
    }
    Value extra(const Units& units, Int number) { return pull(Recurrence::extra, {direction_, number, units.column}); }
    Value gate(const Units& units, Int number) { return b_.add(input(units, number), product(units, number)); }
    Value bounded(const Value& x, double low, double high) {
        const Value raised = apply(b_, Scalar::at_least, DType::f32, {x, IrWriter::real(low)});
        return apply(b_, Scalar::at_most, DType::f32, {raised, IrWriter::real(high)});
    }

    /// An LSTM's third function reads its memory, which is not clipped.
    Value activate(std::size_t which, Value x) {
        const Recurrence::Activation& activation = form_.activations[which];
        if (form_.clip > 0 && which < 2)
            x = bounded(x, -form_.clip, form_.clip);
        if (activation.function != Scalar::at_least)
            return apply(b_, activation.function, DType::f32, {x});
        return bounded(b_.fma(x, IrWriter::real(activation.alpha), IrWriter::real(activation.beta)), 0, activation.top);
    }

    Value complement(const Value& x) { return b_.sub(IrWriter::real(1), x); }

    Value gated_state(const Units& units) {
        const bool is_whole = form_.cell == Cell::gated_after_product;
        const Value update = is_whole ? activate(0, gate(units, 0)) : held(plane(Recurrence::update_gate), units);
        Value past = product(units, 2);
        if (is_whole)
            past = b_.mul(activate(0, gate(units, 1)), b_.add(past, extra(units, 2)));
        const Value candidate = activate(1, b_.add(input(units, 2), past));
        return b_.add(b_.mul(complement(update), candidate), b_.mul(update, held(before_, units)));
    }

    Value long_short_term_state(const Units& units, const Value& is_live) {
        const Value old = held(plane(Recurrence::memory), units);
        const auto peeping = [&](Int number, const Value& memory) {
            return activate(0, form_.has_peepholes ? b_.fma(extra(units, number), memory, gate(units, number))
                                                   : gate(units, number));
        };
        const Value admit = peeping(0, old), keep = form_.couples_gates ? complement(admit) : peeping(2, old);
        const Value memory = b_.add(b_.mul(keep, old), b_.mul(admit, activate(1, gate(units, 3))));
        e_.store(b_.select(is_live, memory, old), at(plane(Recurrence::memory), units));
        return b_.mul(peeping(1, memory), activate(2, memory));
    }

    /// Past the length of a sequence, its state stays and its output is 0.
    void emit_cell(const Units& units) {
        const Value is_live = form_.has_lengths ? b_.less(e_.value(time_), pull(Recurrence::lengths, {units.row}))
                                                : IrWriter::integer(1, DType::boolean);
        const Value state = form_.cell == Cell::plain             ? activate(0, gate(units, 0))
                            : form_.cell == Cell::long_short_term ? long_short_term_state(units, is_live)
                                                                  : gated_state(units);
        e_.store(form_.has_lengths ? b_.select(is_live, state, held(before_, units)) : state, at(after_, units));
        e_.store(b_.select(is_live, state, IrWriter::real(0)), at(time_, units));
    }

    Emitter& e_;
    IrWriter& b_;
    const fusion::Primitive& anchor_;
    const Recurrence& form_;
    Size steps_, batch_;
    Int directions_, units_, gates_, rows_, panel_;
    Dims heights_;
    /// The products of one tile: [gate][row][unit].
    Value held_;
    Index direction_, time_, before_, after_;
    Value first_row_, end_row_;
};

} // namespace

void generate_recurrence(Emitter& emitter) {
    RecurrenceGenerator(emitter).run();
}

} // namespace reweave::codegen
