#include "fusion/schedule.hpp"

#include "fusion/cost.hpp"

#include <algorithm>
#include <cstdlib>
#include <limits>

namespace reweave::fusion {
namespace {

/// A thread's share is cut into at most so many tasks of at least so many cycles, if that adds no more than this part.
constexpr Int most_tasks_each = 8;
constexpr double least_task_cycles = 50000, balance_price = 0.02;
/// In units of columns. A task's first panel of weights has not been fetched ahead, so it must have many.
constexpr Int least_task_columns = 12;

struct Range {
    Int begin = 0, end = 0;
    [[nodiscard]] Int size() const { return end - begin; }
};

/// How the lines of a stage relate to those of its first operand. A unit is a granule of lines.
class Rows {
  public:
    explicit Rows(const Load& load) : form_(load.form), size_(load.size) {}

    [[nodiscard]] Int units(Int lines) const { return lines / size_.output_rows * units_each(); }
    [[nodiscard]] Int line_of(Int unit) const {
        return unit / units_each() * size_.output_rows + unit % units_each() * form_.granule;
    }
    [[nodiscard]] Range aligned(Range lines) const {
        return form_.granule == 1 ? lines : Range{line_of(unit_of(lines.begin)), line_of(unit_of(lines.end - 1) + 1)};
    }
    [[nodiscard]] Range needs(Range lines) const {
        const auto row = [&](Int line, Int tap) {
            const Int within = line % size_.output_rows * form_.stride - size_.pad + tap;
            return line / size_.output_rows * size_.input_rows + std::clamp<Int>(within, 0, size_.input_rows - 1);
        };
        return {row(lines.begin, 0), row(lines.end - 1, form_.reach - 1) + 1};
    }

  private:
    [[nodiscard]] Int units_each() const { return ceil_div(size_.output_rows, form_.granule); }
    [[nodiscard]] Int unit_of(Int line) const { return units(line) + line % size_.output_rows / form_.granule; }

    const StageForm& form_;
    const Extents<Int>& size_;
};

/// Part `index` of `parts` nearly equal ones.
Range share_of(Range whole, Int index, Int parts) {
    const auto end = [&](Int part) {
        return whole.begin + whole.size() / parts * part + whole.size() % parts * part / parts;
    };
    return {end(index), end(index + 1)};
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

Int run_period(std::span<const Load> stages) {
    for (const Load& stage : stages)
        if (stage.form.period > 1 && stage.size.lines == stages.back().size.lines && stages.back().form.granule == 1)
            return stage.form.period;
    return 1;
}

/// Appends the steps for one band of the last stage. `held` is what each buffer has.
void add_band(std::span<const Load> stages, Range band, std::span<Range> held, std::vector<Step>& steps) {
    const auto first = std::ssize(steps);
    Range needed = band;
    for (std::size_t i = stages.size(); i-- > 0;) {
        const Rows rows(stages[i]);
        Step step{.stage = i};
        Range fresh = rows.aligned(needed);
        if (i + 1 < stages.size()) {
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
        step.block = {fresh.begin, fresh.end, 0, stages[i].size.columns};
        steps.push_back(step);
        needed = rows.needs(fresh);
    }
    std::reverse(steps.begin() + first, steps.end());
}

/// Appends one launch. The stages are numbered from `offset`.
void add_launch(std::span<const Load> stages, std::size_t offset, const Split& split, Schedule& schedule) {
    const Rows last(stages.back());
    const Int period = run_period(stages), granule = stages.back().form.granule;
    const std::size_t first = first_column_stage(stages);
    const Int width = first < stages.size() ? stages[first].form.column_granule : 1;
    const Int granules = first < stages.size() ? ceil_div(stages[first].size.columns, width) : 1;
    const Int column_parts = std::min(split.column_parts, granules);
    Schedule::Launch launch{schedule.task_starts.size() - 1, static_cast<std::size_t>(split.line_parts * column_parts)};
    (column_parts > 1 ? launch.repeats : launch.rounds) = stages.back().size.rounds;
    schedule.launches.push_back(launch);
    for (Int task = 0; task < split.line_parts * column_parts; ++task) {
        const Range units = share_of({0, last.units(stages.back().size.lines)}, task / column_parts, split.line_parts);
        const Range columns = share_of({0, granules}, task % column_parts, column_parts);
        const Int bands = ceil_div(units.size() * granule, split.band);
        std::array<Range, longest_chain> held{};
        for (Int index = 0; index < bands; ++index)
            if (const Range band = snapped(share_of(units, index, bands), period); band.size() > 0)
                add_band(stages, {last.line_of(band.begin), last.line_of(band.end)}, held, schedule.steps);
        for (Step& step : std::span(schedule.steps).subspan(schedule.task_starts.back())) {
            Block& block = step.block;
            if (step.stage >= first) {
                block.column_begin = columns.begin * width;
                block.column_end = std::min(block.column_end, columns.end * width);
            }
            Schedule::Need& need = schedule.needs[step.stage += offset];
            need.band = std::max(need.band, block.line_end - block.line_begin);
            need.columns = std::max(need.columns, block.column_end - block.column_begin);
            need.capacity = std::max(need.capacity, block.line_end - step.output_base);
        }
        schedule.task_starts.push_back(schedule.steps.size());
    }
}

void reset(Schedule& schedule, std::size_t stages, bool apart) {
    schedule.launches.clear();
    schedule.task_starts.assign(1, 0);
    schedule.steps.clear();
    schedule.needs.assign(stages, {});
    schedule.apart = apart;
}

bool is_empty(const Load& stage) {
    return stage.size.elements == 0 || stage.size.lines == 0;
}

} // namespace

std::size_t first_column_stage(std::span<const Load> stages) {
    std::size_t first = stages.size() - 1;
    if (stages[first].form.column_unit == 0)
        return stages.size();
    while (first > 0 && stages[first].form.follows_columns)
        --first;
    return first;
}

Split choose_split(const Machine& machine, std::span<const Load> stages) {
    const Load& last = stages.back();
    const Int units = Rows(last).units(last.size.lines);
    const std::size_t first = first_column_stage(stages);
    const Int column_units = first < stages.size() ? ceil_div(last.size.columns, stages[first].form.column_unit) : 1;
    const TaskCost cost(machine, stages);
    // Bands serve only to keep in the cache what is read again.
    const bool has_bands = (stages.size() > 1 || last.form.contraction) && !last.form.recurrent;
    Split best{.cycles = std::numeric_limits<double>::max()};
    const auto consider = [&](Int line_parts, Int column_parts) {
        const Int own = ceil_div(units, line_parts);
        const double share = static_cast<double>(ceil_div(column_units, column_parts)) / column_units;
        const double launch = line_parts * column_parts > 1 ? launch_cycles : lone_launch_cycles;
        for (Int bands = 1; bands <= (has_bands ? own : 1); bands += 1 + bands / 3) {
            const Int band = ceil_div(own, bands) * last.form.granule;
            const double cycles = launch + cost.cycles(own * last.form.granule, band, share, line_parts > 1);
            if (cycles < best.cycles)
                best = {line_parts, column_parts, band, cycles};
        }
    };
    consider(1, 1);
    if (best.cycles > launch_cycles)
        for (Int parts = 1; machine.threads > 1 && parts <= std::min(machine.threads, column_units); ++parts)
            if (parts == 1 || machine.threads / parts != machine.threads / (parts + 1) || parts == column_units)
                consider(std::min(units, machine.threads / parts), parts);
    // Threads seldom run equally fast. With more tasks than threads, a fast one takes over from a slow one.
    const Split even = best;
    const bool by_lines = even.line_parts > 1 && even.column_parts == 1 && !last.form.recurrent;
    const bool by_columns = even.line_parts == 1 && even.column_parts > 1 && stages.size() == 1 &&
                            last.form.contraction && last.form.repeated_cycles == 0;
    for (Int more = 2; more <= most_tasks_each && even.cycles > least_task_cycles * more; more *= 2) {
        if (by_lines && even.line_parts * more <= units) {
            const Int own = ceil_div(units, even.line_parts * more) * last.form.granule;
            const Int band = ceil_div(own, ceil_div(own, even.band));
            if (launch_cycles + more * cost.cycles(own, band, 1, true) < even.cycles * (1 + balance_price))
                best = {even.line_parts * more, 1, band, even.cycles};
        } else if (by_columns && even.column_parts * more * least_task_columns <= column_units) {
            best.column_parts = even.column_parts * more;
        }
    }
    return best;
}

void lay_out(std::span<const Load> stages, const Split& split, Schedule& schedule) {
    reset(schedule, stages.size(), false);
    add_launch(stages, 0, split, schedule);
}

void choose_schedule(const Machine& machine, std::span<const Load> stages, Schedule& schedule) {
    reset(schedule, stages.size(), true);
    if (is_empty(stages.back()))
        return;
    std::array<Split, longest_chain> alone{};
    double apart = 0;
    for (std::size_t i = 0; i < stages.size(); ++i) {
        alone[i] = is_empty(stages[i]) ? Split() : choose_split(machine, stages.subspan(i, 1));
        apart += alone[i].cycles;
    }
    if (std::ranges::none_of(stages, is_empty))
        if (const Split together = stages.size() > 1 ? choose_split(machine, stages) : alone[0];
            together.cycles <= apart)
            return lay_out(stages, together, schedule);
    for (std::size_t i = 0; i < stages.size(); ++i)
        if (!is_empty(stages[i]))
            add_launch(stages.subspan(i, 1), i, alone[i], schedule);
}

} // namespace reweave::fusion
