// A round visits the classes children first, once with the laws that shrink and once with the others.
// So when the budget ends a round early, it is the growth that is cut short.
#include "laws/saturate.hpp"

#include "laws/apply.hpp"

#include <algorithm>

namespace reweave::laws {
namespace {

/// What building a target costs, in steps of matching.
constexpr std::int64_t target_steps = 10;

/// Shortens a long chain greedily, in time linear in its length: each operand is tried against the few
/// before it that read the same values, and a pair that some law shrinks is replaced by the result.
class Fold {
  public:
    Fold(EGraph& egraph, const Library& library, HeadId head, Budget& budget)
        : egraph_(egraph), library_(library), head_(head), budget_(budget) {}

    /// With `neighbours`, each operand is also tried against the one just before it.
    Classes run(const Classes& operands, bool neighbours) {
        items_.clear();
        readers_.clear();
        for (ClassId item : operands) {
            // Each success takes an item off the list.
            for (ClassId merged = item; merged != none; merged = absorb(item, neighbours))
                item = merged;
            for (const ClassId key : keys(item))
                readers_[key].push_back(static_cast<std::uint32_t>(items_.size()));
            items_.push_back(item);
        }
        std::erase(items_, none);
        return items_;
    }

  private:
    /// The item and what it reads, looking through a sign or the like.
    [[nodiscard]] Classes keys(ClassId item) const {
        Classes found{egraph_.find(item)};
        add_children(item, found);
        const Classes& children = egraph_.node(egraph_[item].seed).children;
        if (children.size() == 1)
            add_children(children[0], found);
        return found;
    }

    void add_children(ClassId of, Classes& found) const {
        constexpr std::size_t max_keys = 12;
        for (const ENodeId id : egraph_[of].nodes)
            for (const ClassId child : egraph_.node(id).children)
                if (found.size() < max_keys && !egraph_.node(id).inert &&
                    std::count(found.begin(), found.end(), egraph_.find(child)) == 0)
                    found.push_back(egraph_.find(child));
    }

    [[nodiscard]] std::uint32_t last_item(std::uint32_t other_than) const {
        constexpr std::size_t max_look = 64;
        const std::size_t first = items_.size() - std::min(items_.size(), max_look);
        for (std::size_t i = items_.size(); i-- > first;)
            if (items_[i] != none && i != other_than)
                return static_cast<std::uint32_t>(i);
        return none;
    }

    ClassId absorb(ClassId item, bool neighbours) {
        for (const ClassId key : keys(item)) {
            std::vector<std::uint32_t>& places = readers_[key];
            while (!places.empty() && items_[places.back()] == none)
                places.pop_back();
            if (places.empty())
                continue;
            // A law that cancels two operands needs a third to be left with.
            const std::uint32_t partner = places.back();
            if (const ClassId merged = shrink(item, partner, none); merged != none)
                return merged;
            if (const std::uint32_t third = last_item(partner); third != none)
                if (const ClassId merged = shrink(item, partner, third); merged != none)
                    return merged;
        }
        return neighbours && last_item(none) != none ? shrink(item, last_item(none), none) : none;
    }

    ClassId shrink(ClassId item, std::uint32_t partner, std::uint32_t third) {
        if (budget_.steps <= 0)
            return none;
        Classes group{item, items_[partner]};
        if (third != none)
            group.push_back(items_[third]);
        const ClassId before = egraph_.add(head_, std::move(group));
        for (const Law& law : library_.laws) {
            if (law.growth >= 0 || before == none)
                break;
            for (const Match& match : find_matches(egraph_, law, before, budget_.steps)) {
                budget_.steps -= target_steps;
                const ClassId after = match.rest.empty() ? instantiate(egraph_, law, match) : none;
                if (after == none || egraph_[after].type != egraph_[before].type)
                    continue;
                items_[partner] = none;
                if (third != none)
                    items_[third] = none;
                return after;
            }
        }
        return none;
    }

    EGraph& egraph_;
    const Library& library_;
    HeadId head_;
    Budget& budget_;
    Classes items_;
    /// For each class, the places in `items_` of those that are it or read it.
    std::unordered_map<ClassId, std::vector<std::uint32_t>> readers_;
};

class Scheduler {
  public:
    Scheduler(EGraph& egraph, const Library& library, Budget& budget)
        : egraph_(egraph), library_(library), budget_(budget) {}

    End run(std::span<const ClassId> roots) {
        for (std::size_t round = 0; round < budget_.rounds; ++round) {
            const std::size_t merges = egraph_.merges();
            for (const bool shrinking : {true, false}) {
                // Growth would only spread out again what a fold has gathered; it can wait for the restart.
                if (!shrinking && has_folded_ && !budget_.thorough)
                    continue;
                for (const ClassId id : egraph_.reachable(roots, false))
                    if (!is_spent())
                        visit(id, shrinking);
                egraph_.rebuild();
            }
            if (is_spent())
                return budget_.steps <= 0 ? End::work_limit : End::node_limit;
            if (egraph_.merges() == merges)
                return has_folded_ && !budget_.thorough ? End::round_limit : End::settled;
        }
        return End::round_limit;
    }

  private:
    [[nodiscard]] bool is_spent() const { return budget_.steps <= 0 || egraph_.node_count() >= budget_.nodes; }

    void visit(ClassId id, bool shrinking) {
        if (shrinking)
            fold_long_chains(id);
        for (const Law& law : library_.laws)
            if ((law.growth < 0) == shrinking)
                for (const Match& match : find_matches(egraph_, law, id, budget_.steps))
                    if (!is_spent())
                        apply(law, match, id);
        if (!shrinking)
            for (const ENodeId member : std::vector(egraph_[id].nodes))
                if (egraph_.is_chain(egraph_.node(member)) && !egraph_.node(member).inert && !is_spent())
                    flatten(egraph_.node(member));
    }

    void apply(const Law& law, const Match& match, ClassId at) {
        budget_.steps -= target_steps;
        ClassId result = instantiate(egraph_, law, match);
        if (result == none)
            return;
        if (!match.rest.empty()) {
            const HeadId head = egraph_.node(match.root).head;
            const ClassId part = egraph_.add(head, match.taken);
            if (part == none || egraph_[part].type != egraph_[result].type)
                return;
            Classes operands = match.rest;
            operands.push_back(result);
            result = egraph_.add_flat(head, std::move(operands));
        }
        // What cancels to one of its own parts is of no more use, and would feed that part back into itself.
        const bool cancels = law.growth < 0 && law.rule->results[0].kind == core::Expression::Kind::variable;
        if (result == none || match.root == none)
            return;
        const bool is_new = egraph_.find(result) != egraph_.find(at);
        if (egraph_.merge(at, result) && cancels && is_new)
            egraph_.node(match.root).inert = true;
    }

    void fold_long_chains(ClassId id) {
        for (const ENodeId member : std::vector(egraph_[id].nodes)) {
            ENode& node = egraph_.node(member);
            if (node.inert || node.children.size() <= short_chain || !egraph_.is_chain(node))
                continue;
            Fold fold(egraph_, library_, node.head, budget_);
            Classes operands = fold.run(node.children, false);
            if (operands.size() == node.children.size())
                operands = fold.run(operands, true);
            if (operands.size() < node.children.size() && egraph_.merge(id, egraph_.add_flat(node.head, operands)))
                node.inert = has_folded_ = true;
        }
    }

    /// Associativity: an operand that has turned out to be a chain of the same operator joins this one.
    void flatten(const ENode& chain) {
        constexpr std::size_t max_length = 64;
        Classes all;
        for (std::size_t i = 0; i < chain.children.size(); ++i) {
            const ClassId child = chain.children[i];
            const std::vector<ENodeId> forms = inner_chains(chain, child);
            const Classes first = forms.empty() ? Classes{child} : egraph_.node(forms[0]).children;
            all.insert(all.end(), first.begin(), first.end());
            for (const ENodeId form : forms) {
                Classes one = egraph_.node(form).children;
                one.insert(one.end(), chain.children.begin(), chain.children.end());
                one.erase(std::find(one.begin(), one.end(), child));
                if (one.size() <= short_chain)
                    egraph_.merge(chain.owner, egraph_.add(chain.head, std::move(one)));
            }
        }
        if (all.size() > chain.children.size() && all.size() <= max_length)
            egraph_.merge(chain.owner, egraph_.add(chain.head, std::move(all)));
    }

    std::vector<ENodeId> inner_chains(const ENode& chain, ClassId child) {
        std::vector<ENodeId> forms;
        if (egraph_[child].kind != EClass::Kind::computed || egraph_.find(child) == egraph_.find(chain.owner))
            return forms;
        for (const ENodeId id : egraph_[child].nodes) {
            --budget_.steps;
            if (egraph_.node(id).head == chain.head && !egraph_.node(id).inert)
                forms.push_back(id);
        }
        return forms;
    }

    EGraph& egraph_;
    const Library& library_;
    Budget& budget_;
    bool has_folded_ = false;
};

} // namespace

End saturate(EGraph& egraph, const Library& library, std::span<const ClassId> roots, Budget& budget) {
    return Scheduler(egraph, library, budget).run(roots);
}

} // namespace reweave::laws
