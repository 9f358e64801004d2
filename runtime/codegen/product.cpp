#include "codegen/product.hpp"

#include "codegen/weights.hpp"
#include "fusion/cost.hpp"

namespace reweave::codegen {

using fusion::Kind;

ProductGenerator::ProductGenerator(Emitter& emitter)
    : e_(emitter), b_(emitter.builder), anchor_(emitter.program[emitter.stage.anchor]),
      runs_(fusion::pixel_runs(emitter.plan, emitter.stage)),
      group_columns_(emitter.program[anchor_.operands[1]].columns()),
      pixels_per_line_(
          anchor_.kind == Kind::conv ? product(std::span(anchor_.shape).subspan(2, anchor_.shape.size() - 3)) : 1),
      rows_(emitter.stage.tile.rows), panel_(emitter.stage.tile.vectors * emitter.width),
      groups_(anchor_.kind == Kind::conv ? emitter.program[anchor_.operands[1]].shape[0].value() : 1),
      packed_(emitter.plan.has_weights(emitter.stage)), panel_stride_(panel_),
      passes_(fusion::depth_passes(emitter.plan, emitter.stage)) {
    const Sizes &weights = e_.program[anchor_.operands[1]].shape, &left = e_.stage.operands[0].strides;
    Sizes right = e_.stage.operands[1].strides;
    if (packed_) {
        const Packing packing = packing_of(e_.plan, e_.stage);
        right = fusion::sizes_of(packing.strides(weights.size()));
        panel_stride_ = packing.panel_size();
        packed_row_ = packing.row;
        coded_ = packing.coding ? std::make_shared<const Packing>(packing) : nullptr;
        for (std::size_t axis = 0; anchor_.kind == Kind::matmul && axis + 2 < weights.size(); ++axis)
            runs_.weight_steps[axis] = right[axis];
    }
    bool is_cut = passes_ == 1;
    const auto add_depth = [&](Size count, const Size& left_step, const Size& right_step) {
        if (!is_cut && count != 1) {
            is_cut = true;
            pass_axis_ = depths_.size();
            count = floor_div(count, passes_);
            pass_left_ = count * left_step;
            pass_right_ = count * right_step;
        }
        depths_.push_back({e_.size(count), e_.size(left_step), e_.size(right_step), ir::common_factor(count)});
    };
    const fusion::Window& window = anchor_.window;
    const std::size_t depth_axis = weights.size() - 2;
    for (std::size_t axis = 0; axis < window.kernel.size(); ++axis)
        add_depth(window.kernel[axis], window.dilations[axis] * left[axis + 1],
                  fusion::product(std::span(window.kernel).subspan(axis + 1)) * right[1]);
    const Int span = anchor_.coding ? anchor_.coding->span : 1;
    add_depth(floor_div(weights[depth_axis], span), left.back() * span, right[depth_axis]);
    group_left_ = weights[depth_axis] * left.back();
    group_right_ = right[0];
    constexpr Int tall = 4;
    widens_ = coded_ && coded_->coding->form == fusion::Coding::Form::scaled && rows_ >= tall &&
              (e_.stage.open || e_.stage.band >= 2 * rows_);
    if (widens_)
        wide_panel_ = e_.scratch(4 * weights[depth_axis].value() * panel_);
}

bool ProductGenerator::weights_stay() const {
    const Size bytes = fusion::weight_bytes(e_.plan, e_.stage);
    return !widens_ && e_.program.typical(bytes) / groups_ <= e_.plan.options.machine.l2 / 8;
}

void ProductGenerator::for_groups(const std::function<void()>& body) {
    const Value columns = e_.size(group_columns_);
    b_.loop(b_.div(IrWriter::parameter(2), columns), b_.div(IrWriter::parameter(3), columns), 1,
            [&](const Value& group) {
                group_ = e_.variable(group, groups_);
                body();
            });
}

void ProductGenerator::for_runs(const RunBody& body) {
    const Value length = e_.size(runs_.length), zero = IrWriter::integer(0);
    const Value begin = b_.mul(IrWriter::parameter(0), e_.size(pixels_per_line_));
    const Value end = b_.mul(IrWriter::parameter(1), e_.size(pixels_per_line_));
    const auto outer = std::span(anchor_.shape).first(runs_.axis);
    if (product(outer) == 1) {
        body(Coordinates(outer.size()), begin, end, {zero});
        return;
    }
    b_.loop(b_.div(begin, length), b_.ceil_div(end, length), 1, {zero}, [&](const Value& run, const Values& before) {
        const Value start = b_.mul(run, length);
        return body(e_.unflatten(e_.variable(run, product(outer)), outer), b_.max(b_.sub(begin, start), zero),
                    b_.min(b_.sub(end, start), length), before);
    });
}

void ProductGenerator::for_rows(const Place& place, const Value& count,
                                const std::function<void(const Value& number, const Index& row)>& body) {
    b_.loop(IrWriter::integer(0), count, 1,
            [&](const Value& number) { body(number, e_.variable(b_.add(place.first, number), runs_.length)); });
}

Coordinates ProductGenerator::coordinates(const Place& place, const Index& row, const Index& column) {
    Coordinates at = place.outer;
    const auto within = std::span(anchor_.shape).subspan(runs_.axis, anchor_.shape.size() - 1 - runs_.axis);
    for (Index& index : e_.unflatten(row, within))
        at.push_back(std::move(index));
    at.push_back(group_ * group_columns_ + column);
    return at;
}

TileProduct ProductGenerator::tile_product(const Place& place, const Index& first, const Index& panel, Dims vectors) {
    const Index left =
        e_.dot(place.outer, runs_.input_steps) + first * runs_.stride + pass_ * pass_left_ + group_ * group_left_;
    const Index right =
        e_.dot(place.outer, runs_.weight_steps) + panel * panel_stride_ + pass_ * pass_right_ + group_ * group_right_;
    const DType type = e_.program[anchor_.operands[0]].dtype;
    TileProduct product{.left = b_.offset(e_.operand(0), e_.value(left), type),
                        .right = b_.offset(packed_ ? b_.argument(weights_slot) : e_.operand(1), e_.value(right)),
                        .rows = rows_,
                        .row_stride = e_.size(runs_.stride),
                        .vectors = std::move(vectors),
                        .depths = depths_,
                        .storage = e_.stage.storage,
                        .left_type = type,
                        .coded = coded_,
                        .is_simulated = e_.plan.options.machine.is_simulated};
    if (coded_) {
        product.remainders = b_.argument(remainders_slot);
        product.panel = e_.value(group_ * coded_->panels + panel);
    }
    return product;
}

void ProductGenerator::widen_panel(const Index& panel) {
    widen_codes(b_, tile_product({Coordinates(runs_.axis)}, 0, panel, Dims(e_.stage.tile.vectors, e_.width)),
                wide_panel_);
}

TileProduct ProductGenerator::with_wide_panel(TileProduct product) const {
    if (!widens_)
        return product;
    const fusion::Coding& coding = *coded_->coding;
    product.right = wide_panel_;
    product.depths = {Depth::of(coding.blocks() * coding.block, 1, panel_)};
    product.ahead_rate /= static_cast<double>(coding.block);
    product.storage = DType::f32;
    product.coded = nullptr;
    return product;
}

void ProductGenerator::anticipate(const Place& place, const Value& rows, const Index& column, Int columns) {
    constexpr Int cache_line = 16;
    if (anchor_.bytes() <= static_cast<double>(e_.plan.options.machine.l2) / 8)
        return;
    for_rows(place, rows, [&](const Value&, const Index& row) {
        for (Int offset = 0; offset < columns; offset += cache_line)
            e_.anticipate(coordinates(place, row, column + offset));
        if (!exact_div(anchor_.columns(), cache_line)) // rows that start inside a line end in a further one
            e_.anticipate(coordinates(place, row, column + (columns - 1)));
    });
}

} // namespace reweave::codegen
