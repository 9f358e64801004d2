#include "fusion/stages.hpp"

#include "fusion/cost.hpp"
#include "fusion/placement.hpp"
#include "support/hash.hpp"
#include "support/text.hpp"

#include <algorithm>
#include <map>
#include <set>

namespace reweave::fusion {
namespace {

/// Bounds the size of a function, and the depth to which its generator recurses.
constexpr std::size_t most_members = 96;
/// Each reshape may divide every coordinate, so a copy is cheaper than more of them in a row.
constexpr int most_reshapes = 6;
/// Up to this many channels, a contraction reads them with any stride.
constexpr Int few_channels = 8;

/// One place where a tensor's value is needed. Demands of one frame are for the same element.
struct Demand {
    TensorId stage;
    std::uint64_t frame;
    double elements;
    /// The operator that reads it, looking through glue.
    TensorId reader;
    /// How many reshapes lie between here and the stage's root.
    int reshapes = 0;
};

/// The most computed values that are live at once when `members` are evaluated depth first.
class Pressure {
  public:
    Pressure(const Program& program, const std::vector<TensorId>& members) : program_(program) {
        for (const TensorId id : members)
            uses_[id] = 0;
        for (const TensorId id : members)
            for (const TensorId operand : program[id].operands)
                if (uses_.contains(operand))
                    ++uses_[operand];
        visit(*std::max_element(members.begin(), members.end()));
    }
    [[nodiscard]] Int most() const { return most_; }

  private:
    void visit(TensorId id) {
        if (!uses_.contains(id) || !done_.insert(id).second)
            return;
        for (const TensorId operand : program_[id].operands)
            visit(operand);
        most_ = std::max(most_, ++live_);
        for (const TensorId operand : program_[id].operands)
            if (uses_.contains(operand) && --uses_[operand] == 0)
                --live_;
    }

    const Program& program_;
    std::map<TensorId, int> uses_;
    std::set<TensorId> done_;
    Int live_ = 0, most_ = 0;
};

/// Of an operand and the result of a map, whose other sizes guards prove equal.
bool same_extent(const Size& a, const Size& b) {
    return (a == 1) == (b == 1);
}

class StageFormer {
  public:
    explicit StageFormer(Plan& plan)
        : plan_(plan), program_(plan.program), machine_(plan.options.machine), fusion_(plan.options.fusion),
          placement_(place(program_, plan.options)), users_(program_.users()), owner_(program_.size(), no_tensor),
          demands_(program_.size()), reasons_(program_.size()), weights_(program_.size()) {}

    void run() {
        plan_.layouts = placement_.layouts;
        plan_.stored.assign(program_.size(), false);
        for (TensorId id = program_.size(); id-- > 0;)
            if (program_[id].is_anchor())
                grow_epilogue(id);
        for (TensorId id = program_.size(); id-- > 0;)
            decide(id);
        for (auto& [root, stage] : stages_) {
            std::reverse(stage.members.begin(), stage.members.end());
            std::reverse(stage.inputs.begin(), stage.inputs.end());
            FusionGroup& group = plan_.groups.emplace_back();
            group.reason = placement_.pinned[root] != nullptr ? placement_.pinned[root] : reasons_[root];
            group.stages.push_back(std::move(stage));
        }
    }

  private:
    /// Why `id` cannot follow the tensors in `frames` in the epilogue of `anchor`; null if it can.
    [[nodiscard]] const char* refuse_epilogue(TensorId anchor, TensorId id,
                                              const std::map<TensorId, TensorId>& frames) const {
        const Primitive& next = program_[id];
        if (!next.is_light())
            return "a many-to-many operator reads it";
        if (next.kind != Kind::map && next.kind != Kind::reshape && next.kind != Kind::transpose)
            return next.kind == Kind::pad && feeds_own_anchor(id) ? "a many-to-many operator reads it"
                                                                  : "its reader is not one-to-one";
        if (owner_[id] != no_tensor)
            return "its reader joined another many-to-many operator";
        const auto is_reshape = [&](const auto& entry) { return program_[entry.first].kind == Kind::reshape; };
        if (frames.size() >= most_members / 2 || std::ranges::count_if(frames, is_reshape) > most_reshapes)
            return "the kernel is as long as one may be";
        if (!next.glue && next.node != program_[anchor].node) {
            if (fusion_ == Fusion::none)
                return "fusion is off";
            if (fusion_ == Fusion::classic && (next.kind != Kind::map || program_[anchor].kind == Kind::reduce))
                return "the classic scheme ends here";
        }
        TensorId frame = no_tensor;
        for (const TensorId operand : next.operands) {
            const auto found = frames.find(operand);
            if (found == frames.end())
                continue;
            if (next.kind == Kind::map && !std::ranges::equal(program_[operand].shape, next.shape, same_extent))
                return "its reader would repeat heavy work";
            if (frame != no_tensor && frame != found->second)
                return "it is read at two positions at once";
            frame = found->second;
        }
        return nullptr;
    }

    /// Whether `id` is the bytes `root` in a wider type, which its readers can work out for themselves.
    [[nodiscard]] bool only_widens(TensorId root, TensorId id) const {
        const auto is_walked = [&](TensorId user) { return program_[user].is_anchor() && program_[user].walks(0); };
        if (program_[root].dtype != DType::u8 || size_of(program_[id].dtype) == 1 || fusion_ != Fusion::full ||
            std::ranges::any_of(users_[id], is_walked))
            return false;
        for (int steps = 0; steps < 3 && id != root && program_[id].kind == Kind::map; ++steps)
            id = program_[id].operands[0];
        return id == root;
    }

    [[nodiscard]] bool feeds_own_anchor(TensorId id) const {
        return users_[id].size() == 1 && program_[users_[id][0]].node == program_[id].node;
    }

    void grow_epilogue(TensorId anchor) {
        // Tensors of one frame have the same coordinates for the same element of the anchor.
        std::map<TensorId, TensorId> frames{{anchor, anchor}};
        std::set<TensorId> waiting(users_[anchor].begin(), users_[anchor].end());
        std::vector<TensorId> taken{anchor};
        TensorId root = anchor;
        const char* reason = "";
        while (!waiting.empty() && placement_.pinned[taken.back()] == nullptr) {
            const TensorId id = waiting.extract(waiting.begin()).value();
            if (const char* refusal = refuse_epilogue(anchor, id, frames)) {
                reason = refusal;
                break;
            }
            taken.push_back(id);
            if (Pressure(program_, taken).most() > machine_.registers) {
                reason = "a longer kernel would spill registers";
                break;
            }
            TensorId frame = id;
            for (const TensorId operand : program_[id].operands)
                if (program_[id].kind == Kind::map && frames.contains(operand))
                    frame = frames[operand];
            frames[id] = frame;
            // A reshape at the end is better left to the readers, as a view.
            if (waiting.empty() &&
                (placement_.pinned[id] != nullptr || (program_[id].kind != Kind::reshape && !only_widens(root, id))))
                root = id;
            waiting.insert(users_[id].begin(), users_[id].end());
            reason = "a later result that it leads to is needed in memory";
        }
        Stage& stage = stages_[root];
        stage.root = root;
        stage.anchor = anchor;
        std::ranges::copy_if(users_[anchor], std::back_inserter(stage.results),
                             [&](TensorId user) { return program_[user].kind == Kind::result; });
        reasons_[root] = reason;
        for (const TensorId id : taken) {
            if (id > root)
                break;
            owner_[id] = root;
            if (id != anchor)
                stage.epilogue.push_back(id);
        }
    }

    [[nodiscard]] std::string refuse_by_scheme(TensorId id) const {
        const Primitive& primitive = program_[id];
        for (const Demand& demand : demands_[id]) {
            const Primitive& reader = program_[demand.reader];
            if (primitive.glue || reader.glue || reader.node == primitive.node)
                continue;
            if (fusion_ == Fusion::none)
                return "fusion is off";
            if (demand.stage != demands_[id][0].stage)
                return "no one operator post-dominates it";
            if (reader.kind == Kind::normalize || (reader.kind == Kind::pad && feeds_own_anchor(demand.reader)))
                return "a many-to-many operator reads it";
        }
        return {};
    }

    /// Why the light primitive `id` is better stored; empty if its readers should compute it.
    [[nodiscard]] std::string refuse_inlining(TensorId id) const {
        const Primitive& primitive = program_[id];
        if (fusion_ != Fusion::full)
            if (std::string refusal = refuse_by_scheme(id); !refusal.empty())
                return refusal;
        double elements = 0;
        std::map<TensorId, std::size_t> copies;
        for (const Demand& demand : demands_[id]) {
            elements += demand.elements;
            if (weights_[demand.stage] + ++copies[demand.stage] > most_members || demand.reshapes > most_reshapes)
                return "the kernel is as long as one may be";
        }
        if (primitive.is_view() || primitive.kind == Kind::iota)
            return {};
        if (fusion_ == Fusion::full && repeating_cycles(id, elements) > storing_cycles(id, elements))
            return cat("its readers would repeat its work ", fixed_text(elements / primitive.count, 1), " times");
        for (const auto& [root, count] : copies) {
            std::vector<TensorId> members = stages_.at(root).members;
            members.push_back(id);
            if (Pressure(program_, members).most() > machine_.registers)
                return "a longer kernel would spill registers";
        }
        return {};
    }

    /// What computing `elements` of a tensor costs beyond computing each once.
    [[nodiscard]] double repeating_cycles(TensorId id, double elements) const {
        const Primitive& primitive = program_[id];
        const double repeats = std::max(0.0, elements / primitive.count - 1);
        double cycles = arithmetic_cycles(machine_, primitive.count, work(primitive));
        for (const TensorId operand : primitive.operands) {
            const double bytes = program_[operand].bytes();
            cycles += traffic_cycles(machine_, bytes, bytes);
        }
        return repeats * cycles;
    }

    [[nodiscard]] double storing_cycles(TensorId id, double elements) const {
        const Primitive& primitive = program_[id];
        const double bytes = primitive.bytes();
        const double passes = std::min<double>(elements / primitive.count, demands_[id].size());
        return launch_cycles + traffic_cycles(machine_, bytes * (1 + passes), bytes);
    }

    void store(TensorId id) {
        plan_.stored[id] = true;
        for (const Demand& demand : demands_[id])
            add_once(stages_[demand.stage].inputs, id);
        const Primitive& primitive = program_[id];
        demands_[id].clear();
        if (primitive.is_source() || primitive.kind == Kind::result || placement_.assembled[id])
            return;
        stages_[id].root = id;
        demands_[id].push_back({id, 0, primitive.count, id});
    }

    static void add_once(std::vector<TensorId>& list, TensorId id) {
        if (list.empty() || list.back() != id)
            list.push_back(id);
    }

    void decide(TensorId id) {
        const Primitive& primitive = program_[id];
        if (placement_.pinned[id] != nullptr || owner_[id] == id) {
            store(id);
        } else if (owner_[id] == no_tensor) {
            reasons_[id] = refuse_inlining(id);
            if (!reasons_[id].empty())
                store(id);
        }
        for (const Demand& demand : demands_[id]) {
            Stage& stage = stages_[demand.stage];
            add_once(stage.members, id);
            ++weights_[demand.stage];
            if (primitive.is_light())
                stage.work += work(primitive) * demand.elements / program_[demand.stage].count;
            if (primitive.walks(1))
                resolve_operands(stage);
            pass_on(id, demand);
        }
    }

    void pass_on(TensorId id, const Demand& demand) {
        const Primitive& primitive = program_[id];
        for (std::size_t slot = 0; slot < primitive.operands.size(); ++slot) {
            if (primitive.walks(slot))
                continue;
            const TensorId operand = primitive.operands[slot];
            const Primitive& source = program_[operand];
            Demand next = demand;
            next.reshapes += primitive.kind == Kind::reshape ? 1 : 0;
            next.reader = primitive.glue ? demand.reader : id;
            if (primitive.kind != Kind::map || !std::ranges::equal(source.shape, primitive.shape, same_extent))
                next.frame = mix(mix(demand.frame, id), slot);
            if (primitive.is_anchor() || primitive.kind == Kind::concat || primitive.kind == Kind::pad)
                next.elements *= source.count / primitive.count;
            auto& known = demands_[operand];
            const auto same = [&](const Demand& other) {
                return other.stage == next.stage && other.frame == next.frame;
            };
            if (std::none_of(known.begin(), known.end(), same))
                known.push_back(next);
        }
    }

    /// Whether the anchor's loops can walk operand `slot` through `view`.
    [[nodiscard]] bool is_walkable(const Primitive& anchor, std::size_t slot, const Layout& view) const {
        const Size columns = program_[anchor.operands[slot]].columns();
        if (columns == 1 || view.strides.back() == 1)
            return true;
        if (slot == 1)
            return (anchor.is_contraction() || anchor.kind == Kind::recurrent) && is_packable(program_, anchor, view);
        return anchor.is_contraction() && anchor.window.tile.empty() && !anchor.coding &&
               ir::is_at_most(columns, few_channels);
    }

    /// Finds the deepest tensor that each operand of a strided anchor is a usable view of.
    void resolve_operands(Stage& stage) {
        const Primitive& anchor = program_[stage.anchor];
        for (std::size_t slot = 0; slot < anchor.operands.size(); ++slot) {
            if (!anchor.walks(slot)) { // it may be stored all the same, and then handed on in bands
                stage.operands.push_back(
                    *as_strides(program_, plan_.layouts, anchor.operands[slot], anchor.operands[slot]));
                continue;
            }
            const TensorId operand = anchor.operands[slot];
            Layout best = *as_strides(program_, plan_.layouts, operand, operand);
            TensorId base = operand;
            for (int depth = 0; depth < 16 && is_addressing(base, anchor); ++depth) {
                base = program_[base].operands[0];
                const auto view = as_strides(program_, plan_.layouts, operand, base);
                if (view && is_walkable(anchor, slot, *view))
                    best = *view;
            }
            if (placement_.pinned[best.home] == nullptr && owner_[best.home] == no_tensor)
                placement_.pinned[best.home] = "a many-to-many operator reads it";
            demands_[best.home].push_back({stage.root, 0, 0, stage.anchor});
            stage.operands.push_back(std::move(best));
        }
    }

    [[nodiscard]] bool is_addressing(TensorId id, const Primitive& anchor) const {
        const Primitive& view = program_[id];
        return view.is_view() && placement_.pinned[id] == nullptr && owner_[id] == no_tensor &&
               (fusion_ == Fusion::full || view.glue || view.node == anchor.node);
    }

    Plan& plan_;
    const Program& program_;
    const Machine& machine_;
    Fusion fusion_;
    Placement placement_;
    std::vector<std::vector<TensorId>> users_;
    /// For an anchor and its epilogue: the root of their stage.
    std::vector<TensorId> owner_;
    std::vector<std::vector<Demand>> demands_;
    std::vector<std::string> reasons_;
    /// By root: how many evaluations of primitives the stage's code holds.
    std::vector<std::size_t> weights_;
    std::map<TensorId, Stage> stages_;
};

} // namespace

void form_stages(Plan& plan) {
    StageFormer(plan).run();
}

} // namespace reweave::fusion
