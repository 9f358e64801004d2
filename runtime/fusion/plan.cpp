// The second half of planning: joining stages into chains, the greatest gain first.
#include "fusion/plan.hpp"

#include "fusion/cost.hpp"
#include "fusion/index.hpp"
#include "fusion/loads.hpp"
#include "fusion/placement.hpp"
#include "fusion/sparsity.hpp"
#include "fusion/stages.hpp"
#include "fusion/storage.hpp"
#include "support/text.hpp"

#include <algorithm>
#include <map>
#include <set>

namespace reweave::fusion {
namespace {

/// A stage that only pads or reorders may join a chain that is already this long.
constexpr std::size_t longest_chosen_chain = 6;
/// A smaller share of the time is within the error of the cost model.
constexpr double least_gain = 0.01;

/// Whether line i of the view that `stage` reads lies in part i of `lines` equal parts of its base.
bool reads_by_lines(const Plan& plan, const Stage& stage, TensorId base, const Size& lines) {
    const Primitive& anchor = plan.program[stage.anchor];
    const std::optional<Size> line = exact_div(plan.extent(base), lines);
    if (!line || anchor.kind == Kind::normalize)
        return line && anchor.operands[0] == base;
    const Layout& view = stage.operands[0];
    const Sizes& shape = plan.program[anchor.operands[0]].shape;
    const std::size_t line_axes = anchor.kind == Kind::matmul ? shape.size() - 1 : 2;
    IndexSpace space;
    Index within = view.offset;
    Size expected = *line;
    for (std::size_t axis = shape.size(); axis-- > 0;) {
        if (axis >= line_axes) {
            within = within + space.variable(shape[axis]) * view.strides[axis];
            continue;
        }
        if (shape[axis] != 1 && view.strides[axis] != expected)
            return false;
        expected = expected * shape[axis];
    }
    return view.home == base && space.is_at_least(within, 0) && space.is_below(within, *line);
}

/// Whether the stage's lines are rows of its result, which others can follow.
bool has_rows(const Plan& plan, const Stage& stage) {
    const Primitive& anchor = plan.program[stage.anchor];
    return anchor.is_contraction() || anchor.kind == Kind::window || anchor.kind == Kind::normalize;
}

/// Whether `stage` can compute any one of `lines` equal parts of its root alone.
bool writes_by_lines(const Plan& plan, const Stage& stage, const Size& lines) {
    if (!exact_div(plan.program[stage.root].rows(), lines))
        return false;
    if (stage.anchor == no_tensor)
        return true;
    const auto reorders = [&](TensorId id) { return plan.program[id].kind == Kind::transpose; };
    return has_rows(plan, stage) && natural_lines(plan, stage) == lines &&
           std::ranges::none_of(stage.epilogue, reorders);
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
            stage.lines = natural_lines(plan, stage).value_or(plan.options.machine.threads);
            for (const TensorId input : stage.inputs)
                ++readers_[input];
            groups_[stage.root] = std::move(group);
        }
    }

    void run() {
        for (const auto& [root, group] : groups_)
            offer(root);
        // Each round removes a group.
        while (!offers_.empty()) {
            const TensorId root = offers_.begin()->second;
            const TensorId producer = producer_of(root);
            groups_[root].stages = joined(producer, root);
            groups_.erase(producer);
            withdraw(producer);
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
        if (stage.anchor == no_tensor || !has_rows(plan_, stage))
            return no_tensor;
        const TensorId base = stage.operands.empty() ? program_[stage.anchor].operands[0] : stage.operands[0].home;
        const auto found = groups_.find(base);
        if (found == groups_.end() || readers_[base] != 1 || program_[base].kind >= Kind::external ||
            is_read_twice(stage, base))
            return no_tensor;
        const Size lines = input_lines(plan_, stage);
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

    void withdraw(TensorId root) {
        if (const auto found = gains_.extract(root))
            offers_.erase({-found.mapped(), root});
    }

    void propose(TensorId root, double gain) {
        gains_[root] = gain;
        offers_.emplace(-gain, root);
    }

    [[nodiscard]] double cycles(const std::vector<Stage>& stages) const {
        return choose_split(plan_.options.machine, typical_loads(plan_, stages)).cycles;
    }

    void offer(TensorId root) {
        withdraw(root);
        const TensorId producer = producer_of(root);
        if (producer == no_tensor)
            return;
        reader_of_[producer] = root;
        FusionGroup& before = groups_[producer];
        const FusionGroup& after = groups_[root];
        const Stage& last = before.stages.back();
        const bool own =
            program_[producer].kind == Kind::pad && program_[producer].node == program_[after.stages[0].anchor].node;
        if (before.stages.size() + after.stages.size() > longest_chain)
            return;
        if (own || is_part_of(last, program_[after.stages[0].anchor].node)) {
            propose(root, 1e30);
            return;
        }
        if (plan_.options.fusion != Fusion::full || before.stages.size() + after.stages.size() > longest_chosen_chain)
            return;
        const double apart = cycles(before.stages) + cycles(after.stages);
        const double together = cycles(joined(producer, root));
        if (together < apart * (1 - least_gain))
            propose(root, apart - together);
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
    /// The same, the greatest first.
    std::set<std::pair<double, TensorId>> offers_;
    std::map<TensorId, TensorId> reader_of_;
};

std::string method_of(const Plan& plan, const Stage& stage) {
    if (stage.anchor == no_tensor)
        return plan.program[stage.root].is_outside() ? "interpreted" : "loop";
    const Primitive& anchor = plan.program[stage.anchor];
    const std::string tile = cat(stage.tile.rows, "x", stage.tile.vectors * plan.options.machine.lanes);
    if (!anchor.window.tile.empty())
        return cat("winograd F(", join(anchor.window.tile, "x"), ",", join(anchor.window.kernel, "x"), ") ", tile);
    switch (anchor.kind) {
    case Kind::window: return "window";
    case Kind::reduce: return "reduction";
    case Kind::normalize: return anchor.norm == Norm::blocks ? "rows to bytes" : "rows";
    case Kind::cumulative: return "running sum";
    case Kind::scatter: return "scatter";
    case Kind::attention: return anchor.attention.has_cache ? "attention with cache" : "attention";
    default:
        return cat(anchor.is_sparse()        ? "sparse "
                   : anchor.is_contraction() ? "tiled "
                                             : "recurrent ",
                   tile, describe_storage(plan, stage));
    }
}

Size bytes_of(const Primitive& tensor) {
    return tensor.size * static_cast<Int>(size_of(tensor.dtype));
}

/// A gather, a slice or a strided operand may read only a part of its source.
Size bytes_read(const Program& program, const Stage& stage, TensorId input) {
    Size bytes = 0;
    for (const TensorId id : stage.members) {
        const Primitive& reader = program[id];
        for (std::size_t slot = 0; slot < reader.operands.size(); ++slot) {
            const TensorId operand = reader.operands[slot];
            const bool samples = slot == 0 && (reader.kind == Kind::gather || reader.kind == Kind::slice);
            if ((reader.walks(slot) ? stage.operands[slot].home : operand) == input)
                bytes = bytes + bytes_of(program[samples ? id : operand]);
        }
    }
    return bytes;
}

void summarise(const Plan& plan, FusionGroup& group) {
    const Program& program = plan.program;
    const auto moves = [&](const Size& bytes) { group.traffic.emplace_back(bytes, bytes); };
    moves(bytes_of(program[group.root()]));
    TensorId band = no_tensor;
    for (const Stage& stage : group.stages) {
        for (const TensorId id : stage.members) {
            const ir::NodeId node = program[id].node;
            if (!program[id].glue && node && std::ranges::find(group.nodes, node) == group.nodes.end())
                group.nodes.push_back(node);
        }
        for (const TensorId result : stage.results)
            moves(bytes_of(program[result]));
        for (const TensorId input : stage.inputs) {
            if (plan.coding_of(stage) != nullptr && input == stage.operands[1].home)
                moves(weight_bytes(plan, stage));
            else if (stage.storage != DType::f32 && input == stage.operands[1].home)
                moves(program[input].size * static_cast<Int>(size_of(stage.storage)));
            else if (input != band)
                group.traffic.emplace_back(bytes_read(program, stage, input), bytes_of(program[input]));
        }
        band = stage.root;
    }
}

/// An operator that several kernels share counts in the last that has an anchor of it, or else in the last.
void count_once(Plan& plan) {
    std::set<ir::NodeId> seen;
    for (const bool anchors_only : {true, false})
        for (auto group = plan.groups.rbegin(); group != plan.groups.rend(); ++group)
            for (const Stage& stage : group->stages)
                for (const TensorId id : stage.members)
                    if (const Primitive& member = plan.program[id]; member.node && !member.glue)
                        if ((!anchors_only || id == stage.anchor) && seen.insert(member.node).second)
                            group->counted.push_back(member.node);
}

} // namespace

Size Plan::extent(TensorId id) const {
    return program[id].shape.empty() ? 1 : program[id].shape[0] * layouts[id].strides[0];
}

bool Plan::has_weights(const Stage& stage) const {
    if (stage.operands.size() < 2 ||
        !(program[stage.anchor].is_contraction() || program[stage.anchor].kind == Kind::recurrent))
        return false;
    return is_packable(program, program[stage.anchor], stage.operands[1]);
}

const Tensor& Plan::weights_of(const Stage& stage) const {
    return coding_of(stage) != nullptr ? program[stage.anchor].codes : program[stage.operands[1].home].constant;
}

const Coding* Plan::coding_of(const Stage& stage) const {
    return stage.anchor == no_tensor ? nullptr : program[stage.anchor].coding.get();
}

Int Plan::step_bytes(const Stage& stage) const {
    const Coding* coding = coding_of(stage);
    const auto each = static_cast<Int>(size_of(stage.storage));
    return coding == nullptr ? each : coding->headers() * each + coding->block * coding->bits / 8;
}

Plan make_plan(Program program, const Options& options) {
    if (options.fusion == Fusion::full)
        mark_sparse(program, options.machine);
    Plan plan{std::move(program), options};
    form_stages(plan);
    choose_storage(plan);
    Chainer(plan).run();
    for (FusionGroup& group : plan.groups) {
        summarise(plan, group);
        if (!plan.program[group.root()].is_outside())
            choose_tiles(plan, group);
    }
    count_once(plan);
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
