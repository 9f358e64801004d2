// The second half of planning: joining stages into chains, the greatest gain first.
#include "fusion/plan.hpp"

#include "fusion/cost.hpp"
#include "fusion/schedule.hpp"
#include "fusion/stages.hpp"
#include "support/text.hpp"

#include <algorithm>
#include <map>

namespace reweave::fusion {
namespace {

constexpr std::size_t longest_chain = 6;
/// A smaller share of the time is within the error of the cost model.
constexpr double least_gain = 0.01;

/// Whether line i of the view that `stage` reads lies in part i of `lines` equal parts of its base.
bool reads_by_lines(const Plan& plan, const Stage& stage, TensorId base, Int lines) {
    const Primitive& anchor = plan.program[stage.anchor];
    if (anchor.kind == Kind::normalize)
        return anchor.operands[0] == base;
    const Layout& view = stage.operands[0];
    const Dims& shape = plan.program[anchor.operands[0]].shape;
    if (view.home != base || plan.extent(base) % lines != 0)
        return false;
    const Int line = plan.extent(base) / lines;
    const std::size_t line_axes = anchor.kind == Kind::matmul ? shape.size() - 1 : 2;
    Int low = view.offset, high = view.offset, expected = line;
    for (std::size_t axis = shape.size(); axis-- > 0;) {
        if (axis >= line_axes) {
            (view.strides[axis] < 0 ? low : high) += view.strides[axis] * (shape[axis] - 1);
            continue;
        }
        if (shape[axis] > 1 && view.strides[axis] != expected)
            return false;
        expected *= shape[axis];
    }
    return low >= 0 && high < line;
}

/// Whether `stage` can compute any one of `lines` equal parts of its root alone.
bool writes_by_lines(const Plan& plan, const Stage& stage, Int lines) {
    const Primitive& root = plan.program[stage.root];
    if (root.size() / root.columns() % lines != 0)
        return false;
    if (stage.anchor == no_tensor)
        return true;
    const auto reorders = [&](TensorId id) { return plan.program[id].kind == Kind::transpose; };
    return natural_lines(plan, stage) == lines && std::none_of(stage.epilogue.begin(), stage.epilogue.end(), reorders);
}

class Chainer {
  public:
    explicit Chainer(Plan& plan) : plan_(plan), program_(plan.program), readers_(program_.size()) {
        for (const Program::Output& output : program_.outputs)
            readers_[output.tensor] += 2;
        for (TensorId id = 0; id < program_.size(); ++id) {
            if (const TensorId home = plan.layouts[id].home; home != id) {
                readers_[id] += 2;
                readers_[home] += 2;
            }
        }
        for (FusionGroup& group : plan.groups) {
            Stage& stage = group.stages[0];
            const Int lines = natural_lines(plan, stage);
            stage.lines = lines > 0 ? lines : plan.options.machine.threads;
            for (const TensorId input : stage.inputs)
                ++readers_[input];
            groups_[stage.root] = std::move(group);
        }
    }

    void run() {
        for (const auto& [root, group] : groups_)
            offer(root);
        // Each round removes a group.
        while (!gains_.empty()) {
            const auto best = std::max_element(gains_.begin(), gains_.end(),
                                               [](const auto& a, const auto& b) { return a.second < b.second; });
            const TensorId root = best->first;
            const TensorId producer = producer_of(root);
            groups_[root].stages = joined(producer, root);
            groups_.erase(producer);
            gains_.erase(producer);
            offer(root);
            if (const auto reader = reader_of_.find(root); reader != reader_of_.end())
                offer(reader->second);
        }
        plan_.groups.clear();
        for (auto& [root, group] : groups_)
            plan_.groups.push_back(std::move(group));
    }

  private:
    /// The group whose result only the group `root` reads, a band at a time.
    [[nodiscard]] TensorId producer_of(TensorId root) const {
        const Stage& stage = groups_.at(root).stages.front();
        if (natural_lines(plan_, stage) == 0)
            return no_tensor;
        const TensorId base = stage.operands.empty() ? program_[stage.anchor].operands[0] : stage.operands[0].home;
        const auto found = groups_.find(base);
        if (found == groups_.end() || readers_[base] != 1 || program_[base].kind >= Kind::external ||
            is_read_twice(stage, base))
            return no_tensor;
        const Int lines = input_lines(plan_, stage);
        return reads_by_lines(plan_, stage, base, lines) && writes_by_lines(plan_, found->second.stages.back(), lines)
                   ? base
                   : no_tensor;
    }

    [[nodiscard]] bool is_read_twice(const Stage& stage, TensorId base) const {
        if (stage.operands.size() > 1 && stage.operands[1].home == base)
            return true;
        return std::any_of(stage.members.begin(), stage.members.end(), [&](TensorId id) {
            const auto& operands = program_[id].operands;
            return id != stage.anchor && std::find(operands.begin(), operands.end(), base) != operands.end();
        });
    }

    [[nodiscard]] std::vector<Stage> joined(TensorId producer, TensorId root) const {
        std::vector<Stage> stages = groups_.at(producer).stages;
        const std::vector<Stage>& rest = groups_.at(root).stages;
        stages.back().lines = input_lines(plan_, rest.front());
        stages.insert(stages.end(), rest.begin(), rest.end());
        return stages;
    }

    /// Whether the stage only pads or reorders an operand of the operator `node`.
    [[nodiscard]] bool is_part_of(const Stage& stage, ir::NodeId node) const {
        return std::all_of(stage.members.begin(), stage.members.end(),
                           [&](TensorId id) { return program_[id].glue || program_[id].node == node; });
    }

    void offer(TensorId root) {
        gains_.erase(root);
        const TensorId producer = producer_of(root);
        if (producer == no_tensor)
            return;
        reader_of_[producer] = root;
        FusionGroup& before = groups_[producer];
        const FusionGroup& after = groups_[root];
        const Stage& last = before.stages.back();
        const bool own =
            program_[producer].kind == Kind::pad && program_[producer].node == program_[after.stages[0].anchor].node;
        if (own || is_part_of(last, program_[after.stages[0].anchor].node)) {
            gains_[root] = 1e30;
            return;
        }
        if (plan_.options.fusion != Fusion::full || before.stages.size() + after.stages.size() > longest_chain)
            return;
        const double apart = choose_split(plan_, before.stages).cycles + choose_split(plan_, after.stages).cycles;
        const double together = choose_split(plan_, joined(producer, root)).cycles;
        if (together < apart * (1 - least_gain))
            gains_[root] = apart - together;
        else if (together < apart * (1 + least_gain))
            before.reason = "sharing a kernel with its reader would gain nothing";
        else
            before.reason = cat("sharing a kernel with its reader would cost ",
                                fixed_text(100 * (together / apart - 1), 0), "% more");
    }

    Plan& plan_;
    const Program& program_;
    /// How many stages read each tensor; at least 2 if it must be whole in memory.
    std::vector<int> readers_;
    std::map<TensorId, FusionGroup> groups_;
    std::map<TensorId, double> gains_;
    std::map<TensorId, TensorId> reader_of_;
};

std::string method_of(const Plan& plan, const Stage& stage) {
    if (stage.anchor == no_tensor)
        return plan.program[stage.root].kind == Kind::external ? "interpreted" : "loop";
    const Primitive& anchor = plan.program[stage.anchor];
    const std::string tile = cat(stage.tile.rows, "x", stage.tile.vectors * plan.options.machine.lanes);
    if (!anchor.window.tile.empty())
        return cat("winograd F(", join(anchor.window.tile, "x"), ",", join(anchor.window.kernel, "x"), ") ", tile);
    if (anchor.is_contraction())
        return cat("tiled ", tile);
    return anchor.kind == Kind::window ? "window" : anchor.kind == Kind::reduce ? "reduction" : "rows";
}

/// A gather, a slice or a strided operand may read only a part of its source.
Int bytes_read(const Program& program, const Stage& stage, TensorId input) {
    Int bytes = 0;
    for (const TensorId id : stage.members) {
        const Primitive& reader = program[id];
        for (std::size_t slot = 0; slot < reader.operands.size(); ++slot) {
            const TensorId operand = reader.operands[slot];
            const bool samples = slot == 0 && (reader.kind == Kind::gather || reader.kind == Kind::slice);
            if ((reader.is_strided() ? stage.operands[slot].home : operand) == input)
                bytes += program[samples ? id : operand].bytes();
        }
    }
    return std::min(bytes, program[input].bytes());
}

void summarise(const Plan& plan, FusionGroup& group) {
    const Program& program = plan.program;
    group.bytes = program[group.root()].bytes();
    TensorId band = no_tensor;
    for (const Stage& stage : group.stages) {
        for (const TensorId id : stage.members) {
            group.flops += flops(program, id);
            const ir::NodeId node = program[id].node;
            if (!program[id].glue && node &&
                std::find(group.nodes.begin(), group.nodes.end(), node) == group.nodes.end())
                group.nodes.push_back(node);
        }
        for (const TensorId input : stage.inputs)
            group.bytes += input == band ? 0 : bytes_read(program, stage, input);
        band = stage.root;
    }
}

} // namespace

Int Plan::extent(TensorId id) const {
    return program[id].shape.empty() ? 1 : program[id].shape[0] * layouts[id].strides[0];
}

bool Plan::has_weights(const Stage& stage) const {
    return stage.operands.size() > 1 && program[stage.anchor].is_contraction() &&
           program[stage.operands[1].home].kind == Kind::constant;
}

Plan make_plan(Program program, const Options& options) {
    Plan plan{std::move(program), options};
    form_stages(plan);
    Chainer(plan).run();
    for (FusionGroup& group : plan.groups) {
        summarise(plan, group);
        if (plan.program[group.root()].kind != Kind::external)
            schedule(plan, group);
    }
    return plan;
}

std::string describe(const Plan& plan, const FusionGroup& group) {
    return join(group.stages, " > ", [&](const Stage& stage) { return method_of(plan, stage); });
}

std::vector<std::string> operator_names(const ir::Graph& graph, const FusionGroup& group) {
    std::vector<std::string> names;
    names.reserve(group.nodes.size());
    for (const ir::NodeId node : group.nodes)
        names.push_back(to_string(graph[node].op));
    return names.empty() ? std::vector<std::string>{"Transpose"} : names;
}

} // namespace reweave::fusion
