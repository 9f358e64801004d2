// Pooling and depthwise convolution.
//
// Channels are the lanes. A tile is a few outputs along the last spatial axis, which share the
// inputs that they load. Padding costs nothing: along that axis the taps outside are left out of
// the code of the tiles at the ends, and along the others the loops over taps are cut short.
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
          last_(window_.kernel.size() - 1), weighted_(anchor_.operands.size() > 1) {}

    void run() {
        const auto outer = std::span(anchor_.shape).first(last_ + 1);
        const Int rows = fusion::product(outer);
        const auto bound = [&](int end) { return b_.mul(Builder::parameter(end), rows / e_.stage.lines); };
        b_.loop(bound(0), bound(1), 1, [&](const Value& row) {
            outer_ = e_.unflatten(e_.variable(row, rows), outer);
            emit_row();
        });
    }

  private:
    /// Outputs [first, first + count) of a row; `first` is a number for a tile at an end.
    struct Tile {
        Index first;
        Int count;
        Index column = 0;
        Int lanes = 1;
    };

    [[nodiscard]] Int position(Int output, Int tap) const {
        return output * window_.strides[last_] - window_.pads[last_] + tap * window_.dilations[last_];
    }

    void emit_row() {
        const Int width = anchor_.shape[last_ + 1];
        const Int longest = e_.stage.work > 16 ? 4 : 8;
        const Int length = fusion::ceil_div(width, fusion::ceil_div(width, longest));
        const auto is_inner = [&](Int first) {
            return first + length <= width && position(first, 0) >= 0 &&
                   position(first + length - 1, window_.kernel[last_] - 1) < input_[last_ + 1];
        };
        for (Int first = 0; first < width;) {
            Int inner = 0;
            while (is_inner(first + inner * length))
                ++inner;
            if (inner > 1)
                b_.loop(Builder::integer(0), Builder::integer(inner), 1,
                        [&](const Value& tile) { emit_tile({e_.variable(tile, inner) * length + first, length}); });
            else
                emit_tile({first, std::min(length, width - first)});
            first += std::max<Int>(inner, 1) * length;
        }
    }

    void emit_tile(Tile tile) {
        const Value start =
            b_.offset(e_.operand(0),
                      e_.value(outer_[0] * strides_[0] + tile.first * (window_.strides[last_] * strides_[last_ + 1])));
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
        e_.for_vectors(Builder::parameter(2), Builder::parameter(3), anchor_.columns(), body);
    }

    [[nodiscard]] Int weight_step(std::size_t axis) const {
        return fusion::product(std::span(window_.kernel).subspan(axis + 1)) * e_.stage.operands[1].strides[0];
    }

    Values emit_taps(const Tile& tile, std::size_t axis, const Value& input, const Value& weights,
                     const Values& totals) {
        if (axis == last_)
            return emit_last_taps(tile, input, weights, totals);
        const Int dilation = window_.dilations[axis];
        const Value origin = e_.value(outer_[axis + 1] * window_.strides[axis] - window_.pads[axis]);
        const auto taps_below = [&](Int limit) { return e_.taps_below(origin, dilation, window_.kernel[axis], limit); };
        const Value first = b_.offset(input, b_.mul(origin, strides_[axis + 1]));
        return b_.loop(
            taps_below(0), taps_below(input_[axis + 1]), 1, totals, [&](const Value& tap, const Values& so_far) {
                return emit_taps(tile, axis + 1, b_.offset(first, b_.mul(tap, dilation * strides_[axis + 1])),
                                 weighted_ ? b_.offset(weights, b_.mul(tap, weight_step(axis))) : weights, so_far);
            });
    }

    /// In the order of the inputs, so that each is in a register only briefly.
    Values emit_last_taps(const Tile& tile, const Value& input, const Value& weights, Values totals) {
        const Type type{DType::f32, tile.lanes};
        const Value column = e_.value(tile.column);
        const auto read = [&](const Value& row, Int offset) {
            return b_.read(b_.offset(b_.offset(row, column), offset), type);
        };
        std::multimap<Int, std::pair<Int, Int>> reads;
        for (Int output = 0; output < tile.count; ++output) {
            for (Int tap = 0; tap < window_.kernel[last_]; ++tap) {
                const Int at = position(tile.first.constant + output, tap);
                if (at >= 0 && at < input_[last_ + 1])
                    reads.insert({position(output, tap), {output, tap}});
            }
        }
        for (const auto& [at, use] : reads) {
            const Value x = read(input, at * strides_[last_ + 1]);
            Value& total = totals[use.first];
            total = weighted_ ? b_.fma(x, read(weights, use.second * weight_step(last_)), total)
                              : apply(b_, anchor_.function, DType::f32, {total, x});
        }
        return totals;
    }

    Emitter& e_;
    Builder& b_;
    const fusion::Primitive& anchor_;
    const fusion::Window& window_;
    const Dims& input_;
    const Dims& strides_;
    std::size_t last_;
    bool weighted_;
    /// The image and the spatial coordinates but the last.
    Coordinates outer_;
};

} // namespace

void generate_window(Emitter& emitter) {
    WindowGenerator(emitter).run();
}

} // namespace reweave::codegen
