#include "fusion/schedule.hpp"

#include "fusion/cost.hpp"

#include <algorithm>
#include <cstdlib>
#include <limits>

namespace reweave::fusion {
namespace {

struct Range {
    Int begin = 0, end = 0;
    [[nodiscard]] Int size() const { return end - begin; }
};

/// How the lines of a stage relate to those of its first operand.
struct Rows {
    /// In one image.
    Int output = 1, input = 1;
    Int stride = 1, pad = 0, reach = 1;
    /// Output rows come in multiples of this.
    Int granule = 1;

    [[nodiscard]] Int units(Int lines) const { return lines / output * ceil_div(output, granule); }
    [[nodiscard]] Int unit_of(Int line) const { return units(line) + line % output / granule; }
    [[nodiscard]] Int line_of(Int unit) const {
        const Int each = ceil_div(output, granule);
        return unit / each * output + unit % each * granule;
    }
    [[nodiscard]] Range aligned(Range lines) const {
        return {line_of(unit_of(lines.begin)), line_of(unit_of(lines.end - 1) + 1)};
    }
    [[nodiscard]] Range needs(Range lines) const {
        const auto row = [&](Int line, Int tap) {
            return line / output * input + std::clamp<Int>(line % output * stride - pad + tap, 0, input - 1);
        };
        return {row(lines.begin, 0), row(lines.end - 1, reach - 1) + 1};
    }
};

bool is_spatial(const Plan& plan, const Stage& stage) {
    return stage.anchor != no_tensor && !plan.program[stage.anchor].window.kernel.empty();
}

Rows rows_of(const Plan& plan, const Stage& stage) {
    if (!is_spatial(plan, stage))
        return {};
    const Primitive& anchor = plan.program[stage.anchor];
    const Window& window = anchor.window;
    return {
        anchor.shape[1], plan.program[anchor.operands[0]].shape[1],        window.strides[0],
        window.pads[0],  (window.kernel[0] - 1) * window.dilations[0] + 1, window.tile.empty() ? 1 : window.tile[0]};
}

Kind kind_of(const Plan& plan, const Stage& stage) {
    return plan.program[stage.anchor == no_tensor ? stage.root : stage.anchor].kind;
}

bool is_strided(const Plan& plan, const Stage& stage) {
    return !stage.operands.empty() && plan.program[stage.anchor].is_strided();
}

/// The first of the stages at the end of the chain that compute only a task's own columns.
std::size_t first_column_stage(const Plan& plan, const std::vector<Stage>& stages) {
    std::size_t first = stages.size() - 1;
    if (!is_strided(plan, stages[first]))
        return stages.size();
    while (first > 0 && kind_of(plan, stages[first]) == Kind::window && is_strided(plan, stages[first - 1])) {
        const Stage& before = stages[first - 1];
        const Primitive& anchor = plan.program[before.anchor];
        const bool grouped = anchor.kind == Kind::conv && plan.program[anchor.operands[1]].shape[0] > 1;
        if (grouped || plan.program[stages[first].anchor].operands[0] != before.root ||
            anchor.shape != plan.program[before.root].shape)
            break;
        --first;
    }
    return first;
}

Int group_count(const Plan& plan, const Stage& stage) {
    return kind_of(plan, stage) == Kind::conv ? plan.program[plan.program[stage.anchor].operands[1]].shape[0] : 1;
}

/// What one stage costs a task, for each of its lines.
struct LineCost {
    Rows rows;
    StageCycles cycles;
    /// Bytes. `sides` are the inputs of which a task reads only its own columns.
    double weights = 0, inputs = 0, sides = 0, output = 0, pixels = 1;
    bool contraction = false, winograd = false;
    Int depth_passes = 1;
};

class Estimator {
  public:
    Estimator(const Plan& plan, const std::vector<Stage>& stages)
        : machine_(plan.options.machine), first_column_(first_column_stage(plan, stages)) {
        for (std::size_t i = 0; i < stages.size(); ++i) {
            const Stage& stage = stages[i];
            const double lines = stage.lines;
            LineCost cost{rows_of(plan, stage), stage_cycles(plan, stage), weight_bytes(plan, stage)};
            cost.cycles = {cost.cycles.shared / lines, cost.cycles.repeated / lines};
            const Primitive& root = plan.program[stage.root];
            cost.output = root.bytes() / lines;
            cost.contraction = cost.weights > 0;
            cost.depth_passes = depth_passes(plan, stage);
            cost.winograd = cost.contraction && !plan.program[stage.anchor].window.tile.empty();
            if (cost.contraction)
                cost.pixels = root.size() / lines / plan.program[stage.anchor].columns();
            for (const TensorId input : stage.inputs)
                if (plan.program[input].kind != Kind::constant && (i == 0 || input != stages[i - 1].root))
                    (cost.contraction && input == stage.operands[0].home ? cost.inputs : cost.sides) +=
                        plan.program[input].bytes() / lines;
            costs_.push_back(cost);
        }
    }

    /// A task of `lines` lines of the last stage, in bands of `band`, on `share` of the columns.
    [[nodiscard]] double cycles(Int lines, Int band, double share, bool has_halo) const {
        std::vector<double> counts(costs_.size());
        const double bands = ceil_div(lines, band);
        double count = lines;
        double weights = 0, bands_held = 0, outside = 0;
        for (std::size_t i = costs_.size(); i-- > 0;) {
            const LineCost& cost = costs_[i];
            counts[i] = count + (has_halo && i + 1 < costs_.size() ? (cost.rows.granule - 1) / 2.0 : 0);
            weights += cost.weights * part(i, share);
            bands_held += i + 1 < costs_.size() ? counts[i] / bands * cost.output * part(i, share) : 0;
            outside += counts[i] * (cost.inputs + cost.sides * part(i, share));
            count = counts[i] * cost.rows.input / cost.rows.output +
                    (has_halo ? std::max<Int>(0, cost.rows.reach - cost.rows.stride) : 0);
        }
        const double buffers = bands_held + outside / bands;
        outside += lines * costs_.back().output * share;
        // Another thread wrote some of what a task reads, so none of it counts as wholly near.
        double total =
            traffic_cycles(machine_, outside, std::max(outside, machine_.threads > 1 ? machine_.l2 * 0.75 : 0));
        const bool weights_stay = weights + buffers <= machine_.l2 * 0.8;
        if (bands_held > machine_.l2) // bands that leave the cache are no better than whole tensors
            total += traffic_cycles(machine_, 2 * bands_held * bands, bands_held);
        for (std::size_t i = 0; i < costs_.size(); ++i) {
            const LineCost& cost = costs_[i];
            double arithmetic = counts[i] * (cost.cycles.shared * part(i, share) + cost.cycles.repeated);
            const double tile_rows = cost.pixels * counts[i] / bands / (cost.winograd ? 12 : 1);
            if (cost.contraction) // a band ends in a partial tile
                arithmetic *= 1 + 1.5 / std::max(tile_rows, 1.0);
            const double own_weights = cost.weights * part(i, share);
            total += streaming_cycles(arithmetic, own_weights * (weights_stay ? 1 : bands)) + 200 * bands;
            // Each panel of a product reads the band again, which is free only from the cache.
            const double read = counts[i] * (i > 0 ? costs_[i - 1].output * counts[i - 1] / counts[i] : cost.inputs);
            const double passes = cost.contraction && !cost.winograd && own_weights > machine_.l2 / 4.0
                                      ? cost.output * part(i, share) / cost.pixels / (8 * machine_.lanes)
                                      : (i > 0 ? 2 : 0);
            const double partial_sums = counts[i] * cost.output * part(i, share);
            const double resident =
                cost.depth_passes == 1 ? buffers : bands_held + (read / cost.depth_passes + partial_sums) / bands;
            total +=
                traffic_cycles(machine_, read * passes, resident * 1.25) - traffic_cycles(machine_, read * passes, 0);
        }
        return total;
    }

  private:
    [[nodiscard]] double part(std::size_t stage, double share) const { return stage >= first_column_ ? share : 1; }

    const Machine& machine_;
    std::size_t first_column_;
    std::vector<LineCost> costs_;
};

/// Part `index` of `parts` nearly equal ones.
Range share_of(Range whole, Int index, Int parts) {
    return {whole.begin + whole.size() * index / parts, whole.begin + whole.size() * (index + 1) / parts};
}

/// The lines in each run of a product whose lines are single pixels; 1 if there is none.
Int run_period(const Plan& plan, const std::vector<Stage>& stages) {
    for (const Stage& stage : stages) {
        if (stage.anchor == no_tensor || stage.lines != stages.back().lines)
            continue;
        const Primitive& anchor = plan.program[stage.anchor];
        if (anchor.is_contraction() && anchor.window.tile.empty() && anchor.size() / anchor.columns() == stage.lines)
            if (const Int length = pixel_runs(plan, stage).length; length < stage.lines)
                return length;
    }
    return 1;
}

/// Moves each end onto the end of a run, if that is near: the shortest piece of a run bounds the
/// register tile of the whole stage.
Range snapped(Range lines, Int period) {
    constexpr Int tallest_tile = 14;
    const auto snap = [&](Int line) {
        const Int nearest = (line + period / 2) / period * period;
        return std::abs(line - nearest) < tallest_tile ? nearest : line;
    };
    return {snap(lines.begin), snap(lines.end)};
}

/// Appends the steps for one band of the last stage. `held` is what each buffer has.
void add_band(const std::vector<Rows>& rows, Range band, std::vector<Range>& held, std::vector<Step>& task) {
    std::vector<Step> steps;
    Range needed = band;
    for (std::size_t i = rows.size(); i-- > 0;) {
        Step step{.stage = i};
        Range fresh = rows[i].aligned(needed);
        if (i + 1 < rows.size()) {
            if (needed.end <= held[i].end && needed.begin >= held[i].begin) {
                steps.back().input_base = held[i].begin;
                break;
            }
            step.output_base = fresh.begin;
            if (needed.begin >= held[i].begin && needed.begin < held[i].end) {
                step.output_base = needed.begin;
                step.carry = held[i].end - needed.begin;
                step.carry_from = needed.begin - held[i].begin;
                fresh.begin = held[i].end;
            }
            held[i] = {step.output_base, fresh.end};
            steps.back().input_base = step.output_base;
        }
        step.block = {fresh.begin, fresh.end};
        steps.push_back(step);
        needed = rows[i].needs(fresh);
    }
    task.insert(task.end(), steps.rbegin(), steps.rend());
}

Tile contraction_tile(const Plan& plan, Stage& stage, const std::vector<Range>& calls, Int parts) {
    const Primitive& anchor = plan.program[stage.anchor];
    const Primitive& weights = plan.program[anchor.operands[1]];
    const Machine& machine = plan.options.machine;
    Product problem{.columns = weights.columns(), .parts = group_count(plan, stage) > 1 ? 1 : parts};
    problem.depth = weights.shape[weights.shape.size() - 2];
    if (const Dims& tile = anchor.window.tile; !tile.empty()) {
        const Rows rows = rows_of(plan, stage);
        Dims counts;
        for (const Range& call : calls)
            counts.push_back((rows.unit_of(call.end) - rows.unit_of(call.begin)) * ceil_div(anchor.shape[2], tile[1]));
        const Int points = (tile[0] + anchor.window.kernel[0] - 1) * (tile[1] + anchor.window.kernel[1] - 1);
        const Int most = *std::max_element(counts.begin(), counts.end());
        stage.batch = winograd_batch(machine, most, points, problem.depth, ceil_div(problem.columns, parts));
        problem.runs = {stage.batch};
        problem.padded = true;
        const Tile chosen = choose_tile(machine, problem);
        stage.batch = round_up(stage.batch, chosen.rows);
        return chosen;
    }
    problem.depth *= product(anchor.window.kernel);
    const Int length = pixel_runs(plan, stage).length;
    const Int pixels = anchor.size() / anchor.columns() / stage.lines;
    for (const Range& call : calls) {
        // The first, a middle and the last run of the call stand for all.
        const Int begin = call.begin * pixels;
        const Int end = call.end * pixels;
        const Int first = std::min(end, (begin / length + 1) * length) - begin;
        problem.runs.push_back(first);
        if (end - begin - first >= length)
            problem.runs.push_back(length);
        if (begin + first < end && end % length != 0)
            problem.runs.push_back(end % length);
    }
    return choose_tile(machine, problem);
}

/// Copies each task once for each part of the columns.
void split_columns(const Plan& plan, FusionGroup& group, Int parts) {
    const std::size_t first = first_column_stage(plan, group.stages);
    Int columns = 1, granule = 1;
    if (first < group.stages.size()) {
        const Stage& stage = group.stages[first];
        const Int groups = group_count(plan, stage);
        columns = plan.program[stage.anchor].columns();
        granule = groups > 1 ? columns / groups : stage.tile.vectors * plan.options.machine.lanes;
    }
    const Int granules = ceil_div(columns, granule);
    parts = std::min(parts, granules);
    std::vector<std::vector<Step>> tasks;
    for (const std::vector<Step>& task : group.tasks) {
        for (Int part = 0; part < parts; ++part) {
            const Range own = share_of({0, granules}, part, parts);
            for (Step& step : tasks.emplace_back(task)) {
                Stage& stage = group.stages[step.stage];
                const Int all = plan.program[stage.anchor == no_tensor ? stage.root : stage.anchor].columns();
                step.block.column_begin = step.stage >= first ? own.begin * granule : 0;
                step.block.column_end = step.stage >= first ? std::min(all, own.end * granule) : all;
                stage.columns = std::max(stage.columns, step.block.column_end - step.block.column_begin);
            }
        }
    }
    group.tasks = std::move(tasks);
}

} // namespace

Int natural_lines(const Plan& plan, const Stage& stage) {
    if (stage.anchor == no_tensor || kind_of(plan, stage) == Kind::reduce)
        return 0;
    const Primitive& anchor = plan.program[stage.anchor];
    return is_spatial(plan, stage) ? anchor.shape[0] * anchor.shape[1] : anchor.size() / anchor.columns();
}

Int input_lines(const Plan& plan, const Stage& stage) {
    const Rows rows = rows_of(plan, stage);
    return stage.lines / rows.output * rows.input;
}

Runs pixel_runs(const Plan& plan, const Stage& stage) {
    const Primitive& anchor = plan.program[stage.anchor];
    const std::size_t axes = anchor.shape.size() - 1;
    Runs runs{axes, 1, 0, stage.operands[0].strides, Dims(axes)};
    runs.input_steps.pop_back();
    for (std::size_t axis = 1; anchor.kind == Kind::conv && axis < axes; ++axis)
        runs.input_steps[axis] *= anchor.window.strides[axis - 1];
    for (std::size_t axis = 0; anchor.kind == Kind::matmul && axis + 1 < axes; ++axis)
        runs.weight_steps[axis] = stage.operands[1].strides[axis];
    for (; runs.axis > 0; --runs.axis) {
        const std::size_t axis = runs.axis - 1;
        if (anchor.shape[axis] == 1)
            continue;
        if (runs.weight_steps[axis] != 0 || (runs.length > 1 && runs.input_steps[axis] != runs.length * runs.stride))
            break;
        runs.stride = runs.length == 1 ? runs.input_steps[axis] : runs.stride;
        runs.length *= anchor.shape[axis];
    }
    return runs;
}

Split choose_split(const Plan& plan, const std::vector<Stage>& stages) {
    const Machine& machine = plan.options.machine;
    const Estimator estimator(plan, stages);
    const Stage& last = stages.back();
    const Rows rows = rows_of(plan, last);
    const Int units = rows.units(last.lines);
    const std::size_t first = first_column_stage(plan, stages);
    Int column_units = 1;
    if (first < stages.size()) {
        const Int groups = group_count(plan, last);
        const Int lanes = machine.lanes * (kind_of(plan, stages[first]) == Kind::window ? 1 : 2);
        column_units = groups > 1 ? groups : ceil_div(plan.program[last.anchor].columns(), lanes);
    }
    Split best{.cycles = std::numeric_limits<double>::max()};
    const auto consider = [&](Int line_parts, Int column_parts) {
        const Int own = ceil_div(units, line_parts);
        const double share = static_cast<double>(ceil_div(column_units, column_parts)) / column_units;
        const double launch = line_parts * column_parts > 1 ? launch_cycles : launch_cycles / 8;
        for (Int bands = 1; bands <= own; bands += 1 + bands / 3) {
            const Int band = ceil_div(own, bands) * rows.granule;
            const double cycles = launch + estimator.cycles(own * rows.granule, band, share, line_parts > 1);
            if (cycles < best.cycles)
                best = {line_parts, column_parts, band, cycles};
        }
    };
    consider(1, 1);
    for (Int parts = 1; machine.threads > 1 && parts <= std::min(machine.threads, column_units); ++parts)
        consider(std::min(units, machine.threads / parts), parts);
    return best;
}

void schedule(const Plan& plan, FusionGroup& group) {
    const Split split = choose_split(plan, group.stages);
    std::vector<Rows> rows;
    rows.reserve(group.stages.size());
    for (const Stage& stage : group.stages)
        rows.push_back(rows_of(plan, stage));
    const Rows& last = rows.back();
    const Int period = last.granule == 1 ? run_period(plan, group.stages) : 1;
    std::vector<std::vector<Range>> calls(rows.size());
    for (Int part = 0; part < split.line_parts; ++part) {
        const Range units = share_of({0, last.units(group.stages.back().lines)}, part, split.line_parts);
        const Int bands = ceil_div(units.size() * last.granule, split.band);
        std::vector<Range> held(rows.size());
        std::vector<Step>& task = group.tasks.emplace_back();
        for (Int index = 0; index < bands; ++index) {
            if (const Range band = snapped(share_of(units, index, bands), period); band.size() > 0)
                add_band(rows, {last.line_of(band.begin), last.line_of(band.end)}, held, task);
        }
        for (const Step& step : task) {
            Stage& stage = group.stages[step.stage];
            calls[step.stage].push_back({step.block.line_begin, step.block.line_end});
            stage.band = std::max(stage.band, calls[step.stage].back().size());
            stage.capacity = std::max(stage.capacity, step.block.line_end - step.output_base);
        }
    }
    const std::size_t first = first_column_stage(plan, group.stages);
    for (std::size_t i = 0; i < rows.size(); ++i)
        if (Stage& stage = group.stages[i]; stage.anchor != no_tensor && plan.program[stage.anchor].is_contraction())
            stage.tile = contraction_tile(plan, stage, calls[i], i >= first ? split.column_parts : 1);
    split_columns(plan, group, split.column_parts);
}

} // namespace reweave::fusion
