#include "fusion/loads.hpp"

#include "fusion/cost.hpp"

#include <algorithm>

namespace reweave::fusion {
namespace {

const Primitive& main_of(const Plan& plan, const Stage& stage) {
    return plan.program[stage.anchor == no_tensor ? stage.root : stage.anchor];
}

bool is_spatial(const Primitive& anchor) {
    return !anchor.window.kernel.empty();
}

Int group_count(const Plan& plan, const Primitive& anchor) {
    return anchor.kind == Kind::conv ? plan.program[anchor.operands[1]].shape[0].value() : 1;
}

Size bytes_of(const Primitive& tensor) {
    return tensor.size * static_cast<Int>(size_of(tensor.dtype));
}

bool follows_columns(const Plan& plan, const Stage& before, const Stage& stage) {
    const Primitive &first = main_of(plan, before), &second = main_of(plan, stage);
    return second.kind == Kind::window && (first.is_contraction() || first.kind == Kind::window) &&
           group_count(plan, first) == 1 && second.operands[0] == before.root &&
           first.shape == plan.program[before.root].shape;
}

bool has_open_size(const Plan& plan, const Stage& stage) {
    const auto is_open = [&](TensorId id) {
        const Primitive& tensor = plan.program[id];
        return !are_known(tensor.shape) || !are_known(plan.layouts[id].strides) || !are_known(tensor.window.pads);
    };
    const auto moves = [](const Layout& view) { return !are_known(view.strides); };
    return std::ranges::any_of(stage.members, is_open) || std::ranges::any_of(stage.inputs, is_open) ||
           std::ranges::any_of(main_of(plan, stage).operands, is_open) || std::ranges::any_of(stage.operands, moves) ||
           !stage.lines.is_known();
}

/// What the weights alone decide of a product's tile.
Product product_of(const Plan& plan, const Stage& stage) {
    const Primitive& anchor = plan.program[stage.anchor];
    const Dims weights = plan.program.typical(plan.program[anchor.operands[1]].shape);
    Product problem{
        .depth = weights[weights.size() - 2], .columns = weights.back(), .pairs = stage.storage == DType::bf16};
    if (const Coding* coding = plan.coding_of(stage); coding != nullptr && coding->form != Coding::Form::scaled) {
        const Dot dot = plan.options.machine.dot;
        problem.depth = coding->blocks() * coding->block / 4;
        problem.each = stage.group > 1 ? 2 : 1;
        problem.pairs = problem.pairs || (dot == Dot::pairs && problem.columns % (2 * plan.options.machine.lanes) == 0);
        problem.spare = (dot == Dot::quads            ? 1
                         : dot == Dot::plain          ? 5
                         : stage.group > 1            ? 2
                         : stage.group == bytes_apart ? 6
                                                      : 3) +
                        (coding->bits == 4 ? 1 : 0);
    } else if (coding != nullptr || anchor.dtype != DType::f32) {
        problem.spare = 2;
    }
    problem.depth *= anchor.window.tile.empty() ? product(anchor.window.kernel) : 1;
    return problem;
}

/// For any number of rows, so that every use of a weight packs it alike.
Tile general_tile(const Plan& plan, const Stage& stage) {
    constexpr Int many_rows = 720720; // a multiple of every height
    Product problem = product_of(plan, stage);
    problem.runs = {many_rows};
    problem.parts = plan.options.machine.threads;
    problem.padded = true;
    return choose_tile(plan.options.machine, problem);
}

/// The runs of rows in the calls of one stage. The first, a middle and the last of a call stand for all.
Dims runs_in(const Plan& plan, const Stage& stage, std::span<const Block> calls) {
    const Int length = pixel_runs(plan, stage).length.value();
    const Int pixels = plan.program[stage.anchor].rows().value() / stage.lines.value();
    Dims runs;
    for (const Block& call : calls) {
        const Int begin = call.line_begin * pixels, end = call.line_end * pixels;
        const Int first = std::min(end, (begin / length + 1) * length) - begin;
        runs.push_back(first);
        if (end - begin - first >= length)
            runs.push_back(length);
        if (begin + first < end && end % length != 0)
            runs.push_back(end % length);
    }
    return runs;
}

void choose_tile(const Plan& plan, Stage& stage, std::span<const Block> calls, Int parts) {
    const Primitive& anchor = plan.program[stage.anchor];
    const Machine& machine = plan.options.machine;
    Product problem = product_of(plan, stage);
    if (anchor.is_sparse()) {
        const SparseTile own = sparse_tile(plan, stage);
        stage.tile = {1, own.vectors * own.spread};
        return;
    }
    problem.parts = group_count(plan, anchor) > 1 ? 1 : parts;
    if (stage.open || (plan.options.shares_weights && plan.has_weights(stage)) || anchor.kind == Kind::recurrent)
        problem.vectors = (stage.tile = general_tile(plan, stage)).vectors;
    const Dims& tile = anchor.window.tile;
    if (tile.empty()) {
        // Each row of a tile takes a register for its address, if the stride is no number.
        constexpr Int most_addresses = 8;
        if (anchor.is_contraction() && !stage.open) {
            problem.runs = runs_in(plan, stage, calls);
            stage.tile = fusion::choose_tile(machine, problem);
        } else if (anchor.is_contraction() && !pixel_runs(plan, stage).stride.is_known()) {
            stage.tile.rows = std::min(stage.tile.rows, most_addresses);
        }
        return;
    }
    const Dims shape = plan.program.typical(anchor.shape);
    const auto tile_row = [&](Int line) {
        return line / shape[1] * ceil_div(shape[1], tile[0]) + line % shape[1] / tile[0];
    };
    Int most = stage.open ? Int{1} << 20U : 1;
    for (const Block& call : calls)
        most = std::max(most, (tile_row(call.line_end) - tile_row(call.line_begin)) * ceil_div(shape[2], tile[1]));
    stage.batch =
        winograd_batch(machine, most, winograd_points(anchor.window), problem.depth, ceil_div(problem.columns, parts));
    problem.runs = {stage.batch};
    problem.padded = true;
    stage.tile = stage.open ? stage.tile : fusion::choose_tile(machine, problem);
    stage.batch = round_up(stage.batch, stage.tile.rows);
}

} // namespace

std::optional<Size> natural_lines(const Plan& plan, const Stage& stage) {
    const Primitive& anchor = main_of(plan, stage);
    if (stage.anchor == no_tensor || anchor.kind == Kind::reduce || anchor.kind == Kind::cumulative)
        return std::nullopt;
    if (anchor.kind == Kind::scatter)
        return 1;
    if (anchor.kind == Kind::recurrent)
        return anchor.shape[1] * anchor.shape[2];
    if (anchor.kind == Kind::attention) { // a cache is joined even if there is no query
        const Size& key_heads = plan.program[anchor.operands[Attention::key]].shape[1];
        return anchor.shape[0] * key_heads * max(anchor.shape[1] * floor_div(anchor.shape[2], key_heads), 1);
    }
    return is_spatial(anchor) ? anchor.shape[0] * anchor.shape[1] : anchor.rows();
}

Size input_lines(const Plan& plan, const Stage& stage) {
    const Primitive& anchor = plan.program[stage.anchor];
    return is_spatial(anchor) ? anchor.shape[0] * plan.program[anchor.operands[0]].shape[1] : stage.lines;
}

Runs pixel_runs(const Plan& plan, const Stage& stage) {
    const Primitive& anchor = plan.program[stage.anchor];
    const std::size_t axes = anchor.shape.size() - 1;
    Runs runs{axes, 1, 0, stage.operands[0].strides, Sizes(axes)};
    runs.input_steps.pop_back();
    for (std::size_t axis = 1; anchor.kind == Kind::conv && axis < axes; ++axis)
        runs.input_steps[axis] = runs.input_steps[axis] * anchor.window.strides[axis - 1];
    for (std::size_t axis = 0; anchor.kind == Kind::matmul && axis + 1 < axes; ++axis)
        runs.weight_steps[axis] = stage.operands[1].strides[axis];
    for (; runs.axis > 0; --runs.axis) {
        const std::size_t axis = runs.axis - 1;
        if (anchor.shape[axis] == 1)
            continue;
        if (runs.weight_steps[axis] != 0 || (runs.length != 1 && runs.input_steps[axis] != runs.length * runs.stride))
            break;
        runs.stride = runs.length == 1 ? runs.input_steps[axis] : runs.stride;
        runs.length = runs.length * anchor.shape[axis];
    }
    return runs;
}

StageForm form_of(const Plan& plan, std::span<const Stage> stages, std::size_t index) {
    const Stage& stage = stages[index];
    const Primitive& anchor = main_of(plan, stage);
    const Window& window = anchor.window;
    const Int lanes = plan.options.machine.lanes;
    StageForm form;
    if (is_spatial(anchor))
        form = {window.strides[0], (window.kernel[0] - 1) * window.dilations[0] + 1,
                window.tile.empty() ? 1 : window.tile[0]};
    form.contraction = anchor.is_contraction();
    form.winograd = !window.tile.empty();
    form.sparse = anchor.is_sparse();
    form.recurrent = anchor.kind == Kind::recurrent;
    if (const Int groups = group_count(plan, anchor); groups > 1) {
        form.column_unit = form.column_granule = anchor.columns().value() / groups;
    } else if (form.contraction || form.recurrent || anchor.kind == Kind::window) {
        form.column_unit = anchor.kind == Kind::window ? lanes : 2 * lanes;
        form.column_granule = stage.tile.vectors * lanes;
    }
    if (form.sparse) {
        const SparseTile own = sparse_tile(plan, stage);
        form.column_unit = form.column_granule = lanes * own.vectors * own.spread;
    }
    form.follows_columns = index > 0 && follows_columns(plan, stages[index - 1], stage);
    form.element_bytes = static_cast<Int>(size_of(plan.program[stage.root].dtype));
    form.depth_passes = depth_passes(plan, stage);
    if (form.contraction && !form.winograd && !form.sparse && !stage.open && stage.lines.is_known() &&
        anchor.rows() == stage.lines)
        if (const Size length = pixel_runs(plan, stage).length; length.is_known() && length != stage.lines)
            form.period = length.value();
    set_prices(plan, stage, form);
    return form;
}

Extents<Size> extents_of(const Plan& plan, std::span<const Stage> stages, std::size_t index) {
    const Program& program = plan.program;
    const Stage& stage = stages[index];
    const Primitive& anchor = main_of(plan, stage);
    Extents<Size> size{.lines = stage.lines, .columns = anchor.columns(), .elements = program[stage.root].size};
    if (is_spatial(anchor)) {
        size.output_rows = anchor.shape[1];
        size.input_rows = program[anchor.operands[0]].shape[1];
        size.pad = anchor.window.pads[0];
    }
    for (const TensorId result : stage.results)
        size.elements = size.elements + program[result].size;
    if (anchor.kind == Kind::recurrent) {
        size.rounds = program[anchor.operands[Recurrence::inputs]].shape[0] * anchor.recurrence.parts() + 1;
        size.output_rows = size.input_rows = anchor.shape[2]; // a direction's lines
    }
    size.operations = operations(plan, stage);
    size.weights = weight_bytes(plan, stage);
    for (const TensorId input : stage.inputs) {
        const bool is_pulled = anchor.is_sparse() && program[input].size != anchor.size;
        Size& bytes =
            anchor.is_contraction() && (input == stage.operands[0].home || is_pulled) ? size.inputs : size.sides;
        const Size more = bytes + bytes_of(program[input]);
        // It is only an estimate, so a sum that is too long to keep may leave some out.
        if (program[input].kind != Kind::constant && (index == 0 || input != stages[index - 1].root) &&
            ir::is_computable(more))
            bytes = more;
    }
    if (index + 1 < stages.size())
        size.line =
            *exact_div(plan.extent(stage.root), stage.lines) * static_cast<Int>(size_of(program[stage.root].dtype));
    return size;
}

std::vector<Load> typical_loads(const Plan& plan, std::span<const Stage> stages) {
    const auto typical = [&](const Size& size) { return size.is_known() ? size.value() : plan.program.typical(size); };
    std::vector<Load> loads;
    for (std::size_t i = 0; i < stages.size(); ++i) {
        Load& load = loads.emplace_back(Load{form_of(plan, stages, i), extents_of(plan, stages, i).map(typical)});
        load.size.lines = round_up(std::max<Int>(load.size.lines, 1), load.size.output_rows);
    }
    return loads;
}

void choose_tiles(const Plan& plan, FusionGroup& group) {
    std::vector<Stage>& stages = group.stages;
    const bool is_open = std::ranges::any_of(stages, [&](const Stage& stage) { return has_open_size(plan, stage); });
    for (Stage& stage : stages)
        stage.open = is_open;
    std::vector<Load> loads = typical_loads(plan, stages);
    const Split split = is_open ? Split() : choose_split(plan.options.machine, loads);
    if (!is_open)
        lay_out(loads, {split.line_parts, 1, split.band}, group.schedule);
    for (std::size_t i = 0; i < stages.size(); ++i) {
        std::vector<Block> calls;
        for (const Step& step : group.schedule.steps)
            if (step.stage == i)
                calls.push_back(step.block);
        if (loads[i].form.contraction || loads[i].form.recurrent)
            choose_tile(plan, stages[i], calls, i >= first_column_stage(loads) ? split.column_parts : 1);
    }
    if (is_open)
        return;
    lay_out(typical_loads(plan, stages), split, group.schedule);
    for (std::size_t i = 0; i < stages.size(); ++i) {
        stages[i].band = group.schedule.needs[i].band;
        stages[i].columns = group.schedule.needs[i].columns;
    }
}

} // namespace reweave::fusion
