// The exact problem is NP-hard. Three stages approach it, and each only ever improves on the last:
//   1. every class takes the node whose own graph is cheapest, until none changes;
//   2. from that choice and from the input's, single changes are kept if the whole gets cheaper;
//   3. in a small region, branch and bound finds what needs several changes at once.
#include "laws/extract.hpp"

#include <algorithm>
#include <limits>

namespace reweave::laws {
namespace {

constexpr double infinite = std::numeric_limits<double>::infinity();
constexpr int max_passes = 8;
constexpr std::size_t max_exact_nodes = 24;
/// Walking over a node is about this much quicker than a step of matching.
constexpr std::int64_t visits_per_step = 8;

/// A node that may be chosen. Its children are the classes that cost something.
struct Option {
    ENodeId id;
    double price;
    Classes children;
    /// Of its whole graph, when that was last worked out.
    double total = infinite;
};

/// For each class, the index of an option, or `none`.
using Choice = std::vector<std::uint32_t>;

class Extractor {
  public:
    Extractor(const EGraph& egraph, std::span<const ClassId> roots, const Baseline& baseline, std::int64_t visits)
        : egraph_(egraph), baseline_(baseline), order_(egraph.reachable(roots, true)), options_(egraph.class_limit()),
          marks_(egraph.class_limit()), visits_(visits) {
        for (const ClassId root : roots)
            if (egraph[root].kind == EClass::Kind::computed)
                roots_.push_back(egraph.find(root));
        for (const ClassId id : order_)
            for (const ENodeId member : egraph[id].nodes)
                add_option(id, member);
    }

    /// Whether it has beaten the baseline.
    bool run(bool thorough) {
        Choice own(options_.size(), none);
        choose_bottom_up(own);
        Choice input = own;
        for (const ClassId id : order_)
            for (std::size_t i = options_[id].size(); i-- > 0;)
                if (egraph_.node(options_[id][i].id).original)
                    input[id] = static_cast<std::uint32_t>(i);
        const bool differ = input != own;
        climb(own);
        if (differ)
            climb(input);
        if (thorough && baseline_.nodes <= max_exact_nodes)
            solve_exactly();
        return baseline_.is_beaten_by(best_score_);
    }

    [[nodiscard]] ENodeId chosen(ClassId id) const {
        return egraph_[id].kind == EClass::Kind::computed ? options_[id][best_[id]].id : egraph_[id].seed;
    }
    [[nodiscard]] std::int64_t visits_left() const { return visits_; }

  private:
    /// A new node pays a premium, so a tie keeps the input. It is large for a heavy node: rebuilding a
    /// MatMul to save an Add beside it gains nothing that counts, and breaks up what runtimes fuse.
    void add_option(ClassId id, ENodeId member) {
        const ENode& node = egraph_.node(member);
        const Head& head = egraph_.head(node.head);
        if (node.children.size() > head.arity)
            return;
        const double premium = node.original ? 0 : head.heavy ? 1.0 / 8 : 1.0 / 4096;
        Option option{member, node.price * (1 + premium), {}};
        for (const ClassId child : node.children) {
            if (egraph_.find(child) == id)
                return;
            if (egraph_[child].kind == EClass::Kind::computed)
                option.children.push_back(egraph_.find(child));
        }
        options_[id].push_back(std::move(option));
    }

    struct Total {
        double price = 0;
        std::size_t nodes = 0;
    };

    /// The graph under `tops`; infinite if it has a cycle or a class with no choice. Lists its classes in `used_`.
    Total measure(const Choice& choice, std::span<const ClassId> tops) {
        const std::uint32_t open = stamp_ += 2;
        Total total;
        used_.clear();
        stack_.clear();
        for (const ClassId top : tops)
            stack_.emplace_back(top, false);
        while (!stack_.empty()) {
            const auto [id, leaving] = stack_.back();
            stack_.pop_back();
            if (leaving)
                marks_[id] = open + 1;
            if (marks_[id] == open + 1)
                continue;
            if (marks_[id] == open || choice[id] == none)
                return {infinite, 0};
            marks_[id] = open;
            --visits_;
            const Option& option = options_[id][choice[id]];
            total.price += option.price;
            ++total.nodes;
            used_.push_back(id);
            stack_.emplace_back(id, true);
            for (const ClassId child : option.children)
                stack_.emplace_back(child, false);
        }
        return total;
    }

    double score(const Choice& choice) {
        const Total total = measure(choice, roots_);
        return baseline_.score(total.price, total.nodes);
    }

    void choose_bottom_up(Choice& choice) {
        bool changed = true;
        // Children come first, so the first pass gives nearly every class a choice; it always runs.
        for (int pass = 0; pass < max_passes && changed && (pass == 0 || visits_ > 0); ++pass) {
            changed = false;
            for (const ClassId id : order_) {
                const std::uint32_t before = choice[id];
                choice[id] = cheapest_option(choice, id);
                changed |= choice[id] != before;
            }
        }
    }

    std::uint32_t cheapest_option(Choice& choice, ClassId id) {
        std::vector<Option>& options = options_[id];
        const auto is_chosen = [&](ClassId child) { return choice[child] != none; };
        if (options.size() == 1)
            return std::all_of(options[0].children.begin(), options[0].children.end(), is_chosen) ? 0 : none;
        std::uint32_t best = choice[id];
        double least = infinite;
        for (std::uint32_t i = 0; i < options.size(); ++i) {
            choice[id] = i;
            options[i].total = measure(choice, {&id, 1}).price;
            if (options[i].total < least) {
                least = options[i].total;
                best = i;
            }
        }
        return best;
    }

    void climb(Choice& choice) {
        double current = score(choice);
        bool changed = current < infinite;
        for (int pass = 0; pass < max_passes && changed; ++pass) {
            changed = false;
            score(choice);
            for (const ClassId id : Classes(used_)) {
                for (std::uint32_t i = 0; i < options_[id].size() && visits_ > 0; ++i) {
                    const std::uint32_t before = choice[id];
                    choice[id] = i;
                    const double other = i == before ? current : score(choice);
                    if (other < current * (1 - 1e-12)) {
                        current = other;
                        changed = true;
                    } else {
                        choice[id] = before;
                    }
                }
            }
        }
        offer(choice, current);
    }

    void offer(const Choice& choice, double its_score) {
        if (its_score < best_score_ * (1 - 1e-12)) {
            best_score_ = its_score;
            best_ = choice;
        }
    }

    void solve_exactly() {
        floors_.assign(options_.size(), infinite);
        ranked_.resize(options_.size());
        for (const ClassId id : order_) {
            for (std::uint32_t i = 0; i < options_[id].size(); ++i) {
                floors_[id] = std::min(floors_[id], options_[id][i].price);
                ranked_[id].emplace_back(options_[id][i].total, i);
            }
            std::sort(ranked_[id].begin(), ranked_[id].end());
        }
        Choice choice(options_.size(), none);
        needed_.clear();
        double bound = 0;
        need(roots_, bound);
        branch(choice, 0, bound);
    }

    /// Adds the classes to `needed_`, and the least that each can cost to `bound`.
    void need(const Classes& classes, double& bound) {
        for (const ClassId id : classes) {
            if (std::count(needed_.begin(), needed_.end(), id) == 0) {
                needed_.push_back(id);
                bound += floors_[id];
            }
        }
    }

    /// The classes of `needed_` before `next` have been chosen.
    void branch(Choice& choice, std::size_t next, double bound) {
        if (needed_.size() > 2 * max_exact_nodes ||
            baseline_.score(bound, needed_.size()) >= std::min(best_score_, baseline_.price) * (1 - 1e-12))
            return;
        if (next == needed_.size())
            return offer(choice, score(choice));
        const ClassId id = needed_[next];
        const std::size_t count = needed_.size();
        for (const auto& [total, index] : ranked_[id]) {
            if (--visits_ <= 0)
                break;
            choice[id] = index;
            double more = bound - floors_[id] + options_[id][index].price;
            need(options_[id][index].children, more);
            branch(choice, next + 1, more);
            needed_.resize(count);
        }
        choice[id] = none;
    }

    const EGraph& egraph_;
    const Baseline& baseline_;
    Classes order_, roots_, used_, needed_;
    std::vector<std::vector<Option>> options_;
    std::vector<std::vector<std::pair<double, std::uint32_t>>> ranked_;
    std::vector<double> floors_;
    std::vector<std::uint32_t> marks_;
    std::vector<std::pair<ClassId, bool>> stack_;
    std::uint32_t stamp_ = 0;
    std::int64_t visits_;
    Choice best_;
    double best_score_ = infinite;
};

Plan::Step make_step(const EGraph& egraph, const ENode& node, const std::vector<std::uint32_t>& steps) {
    if (node.head == none) {
        if (!node.value || node.value.index < egraph.start().values)
            return {node.value};
        return {.constant = egraph.graph()[node.value].facts.constant};
    }
    Plan::Step step{.value = node.original ? node.value : ir::ValueId{}, .node = egraph.head(node.head).prototype};
    for (const ClassId child : node.children)
        step.operands.push_back(steps[egraph.find(child)]);
    return step;
}

Plan make_plan(const EGraph& egraph, const Extractor& extractor, std::span<const ClassId> roots) {
    Plan plan;
    std::vector<std::uint32_t> steps(egraph.class_limit(), none);
    for (const ClassId root : roots) {
        Classes stack{egraph.find(root)};
        while (!stack.empty()) { // the choice has no cycle
            const ClassId id = stack.back();
            const ENode& node = egraph.node(extractor.chosen(id));
            const auto is_missing = [&](ClassId child) { return steps[egraph.find(child)] == none; };
            if (const auto child = std::find_if(node.children.begin(), node.children.end(), is_missing);
                child != node.children.end()) {
                stack.push_back(egraph.find(*child));
                continue;
            }
            stack.pop_back();
            if (steps[id] == none) {
                steps[id] = static_cast<std::uint32_t>(plan.steps.size());
                plan.steps.push_back(make_step(egraph, node, steps));
            }
        }
        plan.results.push_back(steps[egraph.find(root)]);
    }
    return plan;
}

} // namespace

std::optional<Plan> extract(const EGraph& egraph, std::span<const ClassId> roots, const Baseline& baseline,
                            Budget& budget) {
    Extractor extractor(egraph, roots, baseline, budget.steps * visits_per_step);
    const bool better = extractor.run(budget.thorough);
    budget.steps = extractor.visits_left() / visits_per_step;
    return better ? std::optional(make_plan(egraph, extractor, roots)) : std::nullopt;
}

} // namespace reweave::laws
