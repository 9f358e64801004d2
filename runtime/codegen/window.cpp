// Pooling and depthwise convolution.
//
// Channels are the lanes. A tile is a few outputs along the last spatial axis, which share the
// inputs that they load. Padding costs nothing: along that axis the taps outside are left out of
// the code of the tiles at the ends, and along the others the loops over taps are cut short.
// Where the width is open, the outputs at the ends are taken one at a time, with a loop over their taps.
#include "codegen/emitter.hpp"
#include "codegen/scalars.hpp"

#include <algorithm>

namespace reweave::codegen {
namespace {

class WindowGenerator {
  public:
    explicit WindowGenerator(Emitter& emitter)
        : e_(emitter), b_(emitter.builder), anchor_(emitter.program[emitter.stage.anchor]), window_(anchor_.window),
          input_(emitter.program[anchor_.operands[0]].shape), strides_(emitter.stage.operands[0].strides),
          last_(window_.kernel.size() - 1), weighted_(anchor_.operands.size() > 1),
          type_(emitter.program[anchor_.operands[0]].dtype) {}

    void run() {
        const auto outer = std::span(anchor_.shape).first(last_ + 1);
        const Size rows = product(outer);
        const auto bound = [&](int end) {
            return b_.mul(IrWriter::parameter(end), e_.size(product(outer.subspan(2))));
        };
        b_.loop(bound(0), bound(1), 1, [&](const Value& row) {
            outer_ = e_.unflatten(e_.variable(row, rows), outer);
            if (has_fixed_width())
                emit_row();
            else
                emit_open_row();
        });
    }

  private:
    /// Outputs [first, first + count) of a row; `first` is a number for a tile at an end.
    struct Tile {
        Index first;
        Int count;
        Index column = 0;
        Int lanes = 1;
        /// One output, of whose taps any may be in the padding.
        bool is_edge = false;
    };

    [[nodiscard]] bool has_fixed_width() const {
        return input_[last_ + 1].is_known() && anchor_.shape[last_ + 1].is_known() && window_.pads[last_].is_known() &&
               strides_[last_ + 1].is_known();
    }
    [[nodiscard]] Int longest_tile() const { return e_.stage.work > 16 ? 4 : 8; }

    /// In the padded input.
    [[nodiscard]] Int position(Int output, Int tap) const {
        return output * window_.strides[last_] + tap * window_.dilations[last_];
    }
    [[nodiscard]] bool is_inside(Int output, Int tap) const {
        const Int at = position(output, tap) - window_.pads[last_].value();
        return at >= 0 && at < input_[last_ + 1].value();
    }

    void emit_open_row() {
        const Size& width = anchor_.shape[last_ + 1];
        const Int length = longest_tile() / 2;
        b_.advance(IrWriter::integer(0), e_.size(width), {}, [&](const Value& first, const Values&) {
            const Value start = b_.sub(b_.mul(first, window_.strides[last_]), e_.size(window_.pads[last_]));
            const Value end = b_.add(start, position(length - 1, window_.kernel[last_] - 1));
            const Value is_inner =
                b_.both(b_.both(b_.less(IrWriter::integer(-1), start), b_.less(end, e_.size(input_[last_ + 1]))),
                        b_.less(b_.add(first, length - 1), e_.size(width)));
            b_.when(is_inner, [&] { emit_tile({e_.variable(first, max(width - (length - 1), 2)), length}); });
            b_.when(b_.negation(is_inner),
                    [&] { emit_tile({.first = e_.variable(first, width), .count = 1, .is_edge = true}); });
            return Values{b_.add(first, b_.select(is_inner, IrWriter::integer(length), IrWriter::integer(1)))};
        });
    }

    void emit_row() {
        const Int width = anchor_.shape[last_ + 1].value();
        const Int length = fusion::ceil_div(width, fusion::ceil_div(width, longest_tile()));
        const auto is_inner = [&](Int first) {
            return first + length <= width && is_inside(first, 0) &&
                   is_inside(first + length - 1, window_.kernel[last_] - 1);
        };
        for (Int first = 0; first < width;) {
            Int inner = 0;
            while (is_inner(first + inner * length))
                ++inner;
            if (inner > 1)
                b_.loop(IrWriter::integer(0), IrWriter::integer(inner), 1,
                        [&](const Value& tile) { emit_tile({e_.variable(tile, inner) * length + first, length}); });
            else
                emit_tile({first, std::min(length, width - first)});
            first += std::max<Int>(inner, 1) * length;
        }
    }

    void emit_tile(Tile tile) {
        const Value start = b_.offset(
            e_.operand(0),
            e_.value(outer_[0] * strides_[0] + (tile.is_edge ? 0 : origin(last_, tile.first) * strides_[last_ + 1])),
            type_);
        const auto body = [&](const Index& column, Int lanes) {
            tile.column = column;
            tile.lanes = lanes;
            const Values totals = emit_taps(tile, 0, start, weighted_ ? e_.operand(1) : Value(),
                                            Values(tile.count, b_.splat(neutral(anchor_.function, DType::f32), lanes)));
            for (Int i = 0; i < tile.count; ++i) {
                Coordinates at = outer_;
                at.insert(at.end(), {tile.first + i, column + e_.lane(lanes)});
                e_.finish(totals[i], at);
            }
        };
        e_.for_vectors(IrWriter::parameter(2), IrWriter::parameter(3), anchor_.columns(), body);
    }

    [[nodiscard]] Size weight_step(std::size_t axis) const {
        return fusion::product(std::span(window_.kernel).subspan(axis + 1)) * e_.stage.operands[1].strides[0];
    }

    /// Where the first tap of this output is in the input.
    [[nodiscard]] Index origin(std::size_t axis, const Index& output) const {
        return output * window_.strides[axis] - window_.pads[axis];
    }

    /// The elements of the input there, as `f32` and less its zero point.
    Value element(const Value& pointer, Int lanes) {
        Value x = b_.read(pointer, {type_, lanes});
        if (type_ == DType::f32)
            return x;
        x = b_.convert("zext", x, DType::i32);
        if (anchor_.operands.size() > 2)
            x = b_.sub(x, b_.convert("zext", b_.constant(e_.operand(2), {type_}), DType::i32));
        return b_.convert("sitofp", x, DType::f32);
    }

    Value combined(const Value& total, const Value& x, const std::function<Value()>& weight) {
        return weighted_ ? b_.fma(x, weight(), total) : apply(b_, anchor_.function, DType::f32, {total, x});
    }

    Values emit_taps(const Tile& tile, std::size_t axis, const Value& input, const Value& weights,
                     const Values& totals) {
        if (axis > last_) {
            const Value column = e_.value(tile.column);
            return {combined(totals[0], element(b_.offset(input, column, type_), tile.lanes),
                             [&] { return b_.read(b_.offset(weights, column), {DType::f32, tile.lanes}); })};
        }
        if (axis == last_ && !tile.is_edge)
            return emit_last_taps(tile, input, weights, totals);
        const Int dilation = window_.dilations[axis];
        const Value start = e_.value(origin(axis, axis == last_ ? tile.first : outer_[axis + 1]));
        const auto taps_below = [&](const Size& limit) {
            return e_.taps_below(start, dilation, window_.kernel[axis], limit);
        };
        const Value first = b_.offset(input, b_.mul(start, e_.size(strides_[axis + 1])), type_);
        const auto body = [&](const Value& tap, const Values& so_far) {
            return emit_taps(tile, axis + 1,
                             b_.offset(first, b_.mul(tap, e_.size(dilation * strides_[axis + 1])), type_),
                             weighted_ ? b_.offset(weights, b_.mul(tap, e_.size(weight_step(axis)))) : weights, so_far);
        };
        // Lowering has seen that each window of a fixed image has a tap.
        return e_.stage.open ? b_.each(taps_below(0), taps_below(input_[axis + 1]), 1, totals, body)
                             : b_.loop(taps_below(0), taps_below(input_[axis + 1]), 1, totals, body);
    }

    /// In the order of the inputs, so that each is in a register only briefly.
    Values emit_last_taps(const Tile& tile, const Value& input, const Value& weights, Values totals) {
        const Type type{DType::f32, tile.lanes};
        const Value column = e_.value(tile.column);
        const auto place = [&](const Value& row, const Size& offset, DType element) {
            return b_.step(b_.offset(row, column, element), e_.size(offset), element);
        };
        std::multimap<Int, std::pair<Int, Int>> reads;
        for (Int output = 0; output < tile.count; ++output) {
            for (Int tap = 0; tap < window_.kernel[last_]; ++tap) {
                if (!has_fixed_width() || is_inside(tile.first.constant.value() + output, tap))
                    reads.insert({position(output, tap), {output, tap}});
            }
        }
        for (const auto& [at, use] : reads) {
            const Size weight = weighted_ ? use.second * weight_step(last_) : 0;
            totals[use.first] =
                combined(totals[use.first], element(place(input, at * strides_[last_ + 1], type_), tile.lanes),
                         [&] { return b_.read(place(weights, weight, DType::f32), type); });
        }
        return totals;
    }

    Emitter& e_;
    IrWriter& b_;
    const fusion::Primitive& anchor_;
    const fusion::Window& window_;
    const Sizes& input_;
    const Sizes& strides_;
    std::size_t last_;
    bool weighted_;
    /// Of the input: `f32` or `u8`.
    DType type_;
    /// The image and the spatial coordinates but the last.
    Coordinates outer_;
};

} // namespace

void generate_window(Emitter& emitter) {
    WindowGenerator(emitter).run();
}

} // namespace reweave::codegen
