// A sweep visits the nodes in dependency order and labels each as it arrives, so the labels below a
// root are always current. The nodes that a rewrite makes are visited next, and their users come
// later in the same sweep. Sweeps repeat until no more can change; most models take two or three.
//
// Some matches compete across the graph: regions, and all those of a `largest_first` phase. They are gathered and
// applied in bulk whenever the sweeps have settled.
#include "rewrite/engine.hpp"

#include "ops/infer.hpp"
#include "rewrite/attempt.hpp"
#include "rewrite/editor.hpp"
#include "rewrite/functions.hpp"
#include "rewrite/settings.hpp"
#include "rewrite/simplify.hpp"
#include "rewrite/step.hpp"
#include "support/text.hpp"

#include <algorithm>
#include <set>

namespace reweave::rewriting {
namespace {

using ir::NodeId;
using ir::ValueId;
using matching::Search;

struct ActiveSet {
    matching::Setting setting;
    /// The selected rules, and their definitions.
    std::vector<std::uint32_t> rules, definitions;
    std::vector<std::size_t> fired;
    bool has_several_roots = false;

    [[nodiscard]] const core::Rule& rule(std::uint32_t entry) const {
        return setting.rules->program.rules[rules[entry]];
    }
    [[nodiscard]] core::Extent extent(std::uint32_t entry) const {
        return setting.rules->program.definitions[definitions[entry]].extent;
    }
};

/// A match that waits for its turn in bulk.
struct Bid {
    std::size_t size, set;
    std::uint32_t entry;
    ValueId root;
};

struct Held {
    std::size_t count = 0;
    std::string reason;
};
using HeldRules = std::map<std::string, Held>;

/// What all the graphs of one model share.
struct Job {
    const Options& options;
    Report& report;
    std::vector<ActiveSet> sets = {};
    Functions functions = {};
    HeldRules held = {};
    FoldBudget fold_budget = {};
    /// The last rules to fire, as a ring.
    std::vector<const core::Rule*> recent = {};
    std::size_t rewrites = 0;
    bool is_lowering = false, largest_first = false;
};

bool same_facts(const ir::Facts& a, const ir::Facts& b) {
    const bool same_elements = a.elements && b.elements ? *a.elements == *b.elements : a.elements == b.elements;
    return a.dtype == b.dtype && a.shape == b.shape && same_elements && !a.items && !b.items;
}

class Run {
  public:
    Run(Job& job, ir::Graph& graph, Pass pass, bool outputs_are_read = false)
        : job_(job), graph_(graph), editor_(graph), simplifier_(editor_, job.fold_budget, job.report),
          loaded_(graph.node_limit()), first_limit_(pass != Pass::later ? graph.node_limit() : 0),
          size_(graph.node_count()), outputs_are_read_(outputs_are_read) {
        for (const ActiveSet& set : job.sets)
            searches_.push_back(std::make_unique<Search>(graph, set.setting, set.definitions));
    }

    /// Whether the graph has changed.
    bool settle() {
        graph_.remove_dead();
        for (sweep_ = 0; sweep_ == 0 || (changed_ && has_near_miss_) || rewrite_in_bulk(); ++sweep_) {
            // Only a rule that looks at uses, or at several roots, needs another sweep for each step.
            if (sweep_ > 100 + 4'000'000 / (size_ + 100))
                never_settles();
            changed_ = false;
            has_near_miss_ = job_.options.simplify;
            held_.clear();
            sweep();
        }
        for (auto& [name, held] : held_)
            hold(job_.held, name, held.reason, held.count);
        return has_ever_changed_;
    }

  private:
    static void hold(HeldRules& rules, const std::string& name, const std::string& reason, std::size_t count) {
        Held& held = rules[name];
        // A flag that would help matters more than a guarantee that nothing can change.
        const bool has_way_out = reason.starts_with("needs --");
        if (held.count == 0 || (has_way_out && !held.reason.starts_with("needs --")))
            held = {0, reason};
        if (has_way_out == held.reason.starts_with("needs --"))
            held.count += count;
    }

    /// Whether any rule has fired.
    bool rewrite_in_bulk() {
        const std::size_t before = rewrites_;
        fragility_.reset();
        for (const auto& search : searches_)
            search->is_sweeping = false;
        if (job_.largest_first) {
            while (!apply_largest_first()) {
            } // each round that stops early has made a rewrite
        } else {
            for (std::size_t set = 0; set < searches_.size(); ++set)
                for (std::uint32_t entry = 0; entry < job_.sets[set].rules.size(); ++entry)
                    for (const Bid& bid : region_bids(set, entry))
                        apply(bid);
        }
        has_had_bulk_ = true;
        return rewrites_ != before;
    }

    /// No region takes a node that one has become, or `region(Any)` would never settle.
    std::vector<Bid> region_bids(std::size_t set, std::uint32_t entry) {
        std::vector<Bid> bids;
        const ActiveSet& active = job_.sets[set];
        if (active.extent(entry) != core::Extent::region || (active.rule(entry).once && has_had_bulk_))
            return bids;
        for (const std::vector<NodeId>& nodes : searches_[set]->cut_regions(active.definitions[entry], was_region_).all)
            bids.push_back({nodes.size(), set, entry, graph_[nodes.back()].outputs[0]});
        return bids;
    }

    /// One for each size of match at a root.
    void add_bids(std::size_t set, std::uint32_t entry, ValueId root, std::vector<Bid>& bids) {
        Search& search = *searches_[set];
        const std::uint32_t definition = job_.sets[set].definitions[entry];
        std::set<std::size_t> sizes;
        for (const matching::Candidate& candidate : search.candidates(definition, root))
            sizes.insert(search.site(candidate).matched().size());
        if (search.is_exhausted())
            hold(held_, job_.sets[set].rule(entry).name, matching::Work::excuse, 1);
        search.trim();
        for (const std::size_t size : sizes)
            bids.push_back({size, set, entry, root});
    }

    /// False if it stopped at a region that another rule's rewrites may have outdated.
    bool apply_largest_first() {
        std::vector<Bid> bids;
        const std::vector<NodeId> order = graph_.order();
        for (std::size_t set = 0; set < searches_.size(); ++set) {
            searches_[set]->labels.label_all();
            for (std::uint32_t entry = 0; entry < job_.sets[set].rules.size(); ++entry)
                std::ranges::copy(region_bids(set, entry), std::back_inserter(bids));
            for (const NodeId id : order)
                for (const ValueId root : std::vector(graph_[id].outputs))
                    for (const std::uint32_t entry : searches_[set]->labels.entries_at(root))
                        if (job_.sets[set].extent(entry) != core::Extent::region)
                            add_bids(set, entry, root, bids);
        }
        std::ranges::stable_sort(bids, [](const Bid& a, const Bid& b) {
            return std::tie(b.size, a.set, a.entry) < std::tie(a.size, b.set, b.entry);
        });
        std::set<std::pair<std::size_t, std::uint32_t>> fired;
        for (const Bid& bid : bids) {
            const bool is_region = job_.sets[bid.set].extent(bid.entry) == core::Extent::region;
            if (is_region && fired.size() > fired.count({bid.set, bid.entry}))
                return false;
            if (apply(bid))
                fired.emplace(bid.set, bid.entry);
        }
        return true;
    }

    /// The match is sought again, since an earlier one may have taken its nodes.
    bool apply(const Bid& bid) {
        const NodeId id = graph_[bid.root].producer;
        const ActiveSet& set = job_.sets[bid.set];
        const core::Rule& rule = set.rule(bid.entry);
        if (graph_[id].removed || (set.extent(bid.entry) == core::Extent::values && !graph_[bid.root].is_used()))
            return false;
        if (rule.once && (has_had_bulk_ || id.index >= first_limit_ || fired_once_.contains({&rule, id})))
            return false;
        const std::uint32_t first_new = graph_.node_limit();
        if (!try_rule(bid.set, bid.entry, id, bid.root, bid.size))
            return false;
        if (rule.once)
            fired_once_.emplace(&rule, id);
        was_region_.resize(first_new);
        was_region_.resize(graph_.node_limit(), set.extent(bid.entry) == core::Extent::region);
        for (; !pending_.empty(); pending_.pop_back()) // the next sweep visits them
            for (const auto& search : searches_)
                if (!graph_[pending_.back()].removed)
                    search->labels.label(pending_.back());
        return true;
    }

    void sweep() {
        for (std::size_t i = 0; i < searches_.size(); ++i) {
            searches_[i]->is_sweeping = true;
            if (job_.sets[i].has_several_roots)
                searches_[i]->labels.label_all();
        }
        simplifier_.start_sweep();
        fragility_.reset();
        failed_groups_.clear();
        regathered_ = 0;
        const std::vector<NodeId> order = graph_.order();
        std::size_t next_note = 0;
        for (std::size_t i = 0; i < order.size(); ++i) {
            if (job_.options.progress && i == next_note) {
                next_note += std::max<std::size_t>(64, order.size() / 64);
                job_.options.progress(cat("rewriting: sweep ", sweep_ + 1, ", node ", i, " of ", order.size()));
            }
            if (!graph_[order[i]].removed)
                visit(order[i]);
            while (!pending_.empty()) {
                const NodeId id = pending_.back();
                pending_.pop_back();
                if (!graph_[id].removed)
                    visit(id);
            }
        }
    }

    void visit(NodeId id) {
        const bool stale = editor_.take_stale(id);
        if (stale)
            infer_again(id);
        if (job_.options.simplify) {
            const std::uint32_t limit = graph_.node_limit();
            const std::vector<ValueId> outputs =
                graph_[id].bodies.empty() ? std::vector<ValueId>() : graph_[id].outputs;
            if (simplifier_.simplify(id))
                after_change(limit, generation(id));
            if (fragility_ && graph_.node_limit() != limit) // a branch has taken the place of its If
                fragility_->replace(outputs, simplifier_.branch_results());
            if (graph_[id].removed)
                return;
        } else if (id.index >= loaded_ && simplifier_.finish_folding(id)) {
            return after_change(graph_.node_limit(), 0);
        }
        if (!graph_[id].bodies.empty() && (stale || sweep_ == 0))
            rewrite_bodies(id);
        for (const auto& search : searches_)
            search->labels.label(id);
        bool fired = false;
        for (std::size_t set = 0; set < searches_.size(); ++set)
            for (std::size_t slot = 0; slot < graph_[id].outputs.size(); ++slot)
                try_rules(set, id, graph_[id].outputs[slot], fired);
    }

    void infer_again(NodeId id) {
        const std::vector<ValueId>& outputs = graph_[id].outputs;
        const auto is_static = [&](ValueId value) { return graph_[value].facts.shape.is_static(); };
        if (!job_.options.simplify && graph_[id].bodies.empty() && std::ranges::all_of(outputs, is_static))
            return;
        std::vector<ir::Facts> before;
        before.reserve(outputs.size());
        for (const ValueId output : outputs)
            before.push_back(graph_[output].facts);
        try {
            ops::infer(graph_, id);
        } catch (const TypeError&) { // it would fail when run, but it may be in a branch that never is
            return;
        }
        for (std::size_t i = 0; i < outputs.size(); ++i)
            if (!same_facts(before[i], graph_[outputs[i]].facts))
                editor_.mark_users_stale(outputs[i]);
    }

    void rewrite_bodies(NodeId id) {
        const Pass pass = is_first_visit(id) ? Pass::first : Pass::later;
        for (ir::Body& body : graph_[id].bodies)
            Run(job_, body.graph, pass, fragility().reads_outputs_of(id, body)).settle();
        const std::size_t captures = graph_[id].capture_count;
        editor_.prune_captures(id);
        if (graph_[id].capture_count != captures)
            after_change(graph_.node_limit(), 0);
    }

    /// Made at most once in a sweep, and not while an attempt has nodes in the graph.
    const ops::Fragility& fragility() {
        return fragility_ ? *fragility_ : fragility_.emplace(graph_, outputs_are_read_);
    }

    [[nodiscard]] bool is_first_visit(NodeId id) const { return sweep_ == 0 && id.index < first_limit_; }

    /// After one rule has fired, a root that survives is still open to the `once` rules.
    void try_rules(std::size_t set_index, NodeId id, ValueId root, bool& fired) {
        const std::span<const std::uint32_t> entries = searches_[set_index]->labels.entries_at(root);
        if (entries.empty() || job_.largest_first)
            return;
        const ActiveSet& set = job_.sets[set_index];
        for (const std::uint32_t entry : entries) {
            const core::Extent extent = set.extent(entry);
            if (graph_[id].removed || extent == core::Extent::region ||
                (extent == core::Extent::values && !graph_[root].is_used()))
                continue;
            const core::Rule& rule = set.rule(entry);
            if (rule.once ? is_first_visit(id) : !fired)
                fired |= try_rule(set_index, entry, id, root);
        }
        has_near_miss_ |= !graph_[id].removed || set.has_several_roots;
    }

    /// With `size`, only the matches of so many nodes.
    bool try_rule(std::size_t set_index, std::uint32_t entry, NodeId id, ValueId root,
                  std::optional<std::size_t> size = {}) {
        ActiveSet& set = job_.sets[set_index];
        Search& search = *searches_[set_index];
        const core::Rule& rule = set.rule(entry);
        const core::Input& first = set.setting.rules->program.definitions[rule.definition].roots[0];
        const bool is_group = first.arity == core::Input::Arity::repeated;
        if (is_group && (failed_groups_.contains({&rule, root}) || regathered_ > 1000 + size_))
            return false;
        std::string obstacle;
        const std::span<const matching::Candidate> candidates = search.candidates(rule.definition, root);
        const bool is_careful =
            !candidates.empty() && !job_.is_lowering && heeds_fragility(rule, job_.options.numerics);
        const ops::Fragility* fragile = is_careful ? &fragility() : nullptr;
        for (const matching::Candidate& candidate : candidates) {
            matching::Site site = search.site(candidate);
            if (size && site.matched().size() != *size)
                continue;
            Attempt attempt;
            try {
                attempt = attempt_rule(search, set.rules[entry], candidate, site);
            } catch (...) { // from a callback, an extern fn or a missing parameter
                graph_.roll_back(site.start);
                throw;
            }
            if (fragile != nullptr)
                hold_if_fragile(attempt, site, *fragile);
            if (attempt.status == Attempt::Status::ready) {
                commit(rule, site, attempt.results);
                ++set.fired[entry];
                after_change(static_cast<std::uint32_t>(site.start.nodes), generation(id) + 1);
                return true;
            }
            graph_.roll_back(site.start);
            if (attempt.status == Attempt::Status::held && obstacle.empty())
                obstacle = std::move(attempt.reason);
            if (search.is_exhausted())
                break;
        }
        if (search.is_exhausted())
            obstacle = matching::Work::excuse;
        if (!obstacle.empty())
            hold(rule.once ? job_.held : held_, rule.name, obstacle, 1);
        if (is_group && candidates.size() == 1)
            note_failed_group(rule, search, candidates[0].roots);
        search.trim();
        return false;
    }

    /// Each member that fits in only one way would gather the same group, and fail with it.
    void note_failed_group(const core::Rule& rule, Search& search, std::span<const ValueId> members) {
        for (const ValueId member : members)
            if (search.fits_once(rule.definition, member) && !failed_groups_.emplace(&rule, member).second && changed_)
                ++regathered_;
    }

    void commit(const core::Rule& rule, const matching::Site& site, std::span<const ValueId> results) {
        constexpr std::size_t ring = 512;
        if (job_.recent.size() < ring)
            job_.recent.push_back(&rule);
        job_.recent[job_.rewrites++ % ring] = &rule;
        if (++rewrites_ > 100'000 + 20 * size_)
            never_settles();
        if (job_.options.trace)
            job_.options.trace(cat(rule.name, ": ", describe_rewrite(site, results)));
        if (job_.options.observe)
            job_.options.observe({rule.name, graph_, site.matched(), site.roots, results, site.start});
        editor_.replace(site.roots, results, site.start);
        // Saving leaves out an optional output that has no name, and the runtime then need not compute it.
        for (const ValueId result : results)
            if (const ir::Node* node = graph_.producer(result);
                node != nullptr && node->meaning && site.is_new(graph_[result].producer) && !graph_[result].is_used())
                graph_[result].name.clear();
        if (fragility_)
            fragility_->replace(site.roots, results);
    }

    [[nodiscard]] std::uint32_t generation(NodeId id) const {
        return id.index >= loaded_ && id.index - loaded_ < generations_.size() ? generations_[id.index - loaded_] : 0;
    }

    /// The nodes from `first_new` on are to be visited next.
    void after_change(std::uint32_t first_new, std::uint32_t generation) {
        changed_ = has_ever_changed_ = true;
        for (const auto& search : searches_)
            search->note_change();
        if (first_new == graph_.node_limit())
            return;
        // A chain of rewrites, each rooted at a node that the last one made, can cross the graph. It
        // cannot do so again and again.
        if (generation > 1000 + 2 * size_)
            never_settles();
        generations_.resize(graph_.node_limit() - loaded_);
        for (std::uint32_t index = graph_.node_limit(); index-- > first_new;) {
            generations_[index - loaded_] = generation;
            if (!graph_[NodeId{index}].bodies.empty())
                editor_.mark_stale({index});
            pending_.push_back({index});
        }
    }

    [[noreturn]] void never_settles() const {
        std::set<std::string> names;
        for (std::size_t back = 1; back <= job_.recent.size() / 2; ++back)
            names.insert(job_.recent[(job_.rewrites - back) % job_.recent.size()]->name);
        fail("the rules never settle; these keep firing: ", join(names), ". Add a guard, or mark a rule [once]");
    }

    Job& job_;
    ir::Graph& graph_;
    Editor editor_;
    Simplifier simplifier_;
    std::vector<std::unique_ptr<Search>> searches_;
    std::vector<NodeId> pending_;
    /// Of each node from `loaded_` on.
    std::vector<std::uint32_t> generations_;
    HeldRules held_;
    std::uint32_t loaded_, first_limit_;
    std::size_t size_, sweep_ = 0, rewrites_ = 0;
    std::optional<ops::Fragility> fragility_;
    /// In this sweep. Gathering a group again from each of its members would be quadratic.
    std::set<std::pair<const core::Rule*, ValueId>> failed_groups_;
    /// A group grows while its members' constants are folded. After so many members, groups wait for the next sweep.
    std::size_t regathered_ = 0;
    bool outputs_are_read_;
    /// By node: a region's rule made it.
    std::vector<bool> was_region_;
    /// In bulk, `once` rules apply only the first time, and once at each node.
    std::set<std::pair<const core::Rule*, NodeId>> fired_once_;
    bool has_had_bulk_ = false;
    bool changed_ = false, has_ever_changed_ = false;
    /// Whether a node is left at which the automaton saw a possible match. If none is, another sweep
    /// would find nothing: a rewrite at one root changes the structure only of nodes not yet visited.
    bool has_near_miss_ = false;
};

ActiveSet activate(const matching::Compiled& rules, const ir::Model& model, const Options& options,
                   Functions& functions, std::string_view phase) {
    ActiveSet set{make_setting(rules, model, options, functions)};
    for (std::uint32_t i = 0; i < rules.program.rules.size(); ++i) {
        const core::Rule& rule = rules.program.rules[i];
        if (rule.law || rule.phase != phase || !is_selected(rule, options))
            continue;
        require_runnable(rules, rule.definition, &rule);
        const core::Definition& definition = rules.program.definitions[rule.definition];
        set.rules.push_back(i);
        set.definitions.push_back(rule.definition);
        set.has_several_roots |=
            definition.roots.size() > 1 || definition.roots[0].arity == core::Input::Arity::repeated;
    }
    set.fired.resize(set.rules.size());
    return set;
}

/// A later pass must know the names that this one gave out.
void keep_functions(ir::Model& model, Functions& functions) {
    std::erase_if(functions, [](const auto& function) { return function.use_count() == 1; });
    model.functions = functions;
}

} // namespace

void rewrite_greedily(ir::Model& model, std::span<const matching::Compiled* const> sets, const Options& options,
                      Pass pass, Report& report, Stage stage) {
    Job job{.options = options, .report = report, .functions = model.functions};
    job.is_lowering = pass == Pass::lowering;
    job.largest_first = stage.phase != nullptr && stage.phase->largest_first;
    const std::string phase = stage.phase != nullptr ? stage.phase->name : "";
    job.fold_budget = options.simplify ? fold_budget(model.graph) : FoldBudget{};
    for (const matching::Compiled* rules : sets)
        job.sets.emplace_back(activate(*rules, model, options, job.functions, phase)).setting.may_grow =
            job.is_lowering;
    try {
        Run(job, model.graph, pass).settle();
    } catch (...) {
        keep_functions(model, job.functions);
        throw;
    }
    keep_functions(model, job.functions);
    if (stage.enters_functions) {
        for (ActiveSet& set : job.sets)
            set.setting.in_function = true;
        rewrite_functions(model, [&](ir::Graph& body, bool is_read) { return Run(job, body, pass, is_read).settle(); });
    }

    for (const ActiveSet& set : job.sets)
        for (std::size_t i = 0; i < set.rules.size(); ++i)
            if (set.fired[i] > 0)
                report.fired[set.setting.rules->program.rules[set.rules[i]].name] += set.fired[i];
    for (const auto& [name, held] : job.held)
        report.blocked[name] = cat("matched ", held.count, held.count == 1 ? " time; " : " times; ", held.reason);
}

} // namespace reweave::rewriting
