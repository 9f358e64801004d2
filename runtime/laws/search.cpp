// partition -> for each region: add_region -> saturate -> group_chains -> extract -> commit
//
// After each gain the region starts again with a fresh e-graph. So a long derivation needs no large
// e-graph, as long as it gets cheaper every few steps.
#include "laws/search.hpp"

#include "laws/chains.hpp"
#include "laws/commit.hpp"
#include "laws/saturate.hpp"
#include "ops/fragility.hpp"
#include "ops/traits.hpp"
#include "rewrite/attempt.hpp"
#include "rewrite/settings.hpp"
#include "support/hash.hpp"
#include "support/stopwatch.hpp"
#include "support/text.hpp"

#include <algorithm>
#include <unordered_set>

namespace reweave::laws {
namespace {

constexpr std::size_t region_size = 48, narrowing_size = 16;
constexpr int max_restarts = 24;
constexpr int max_sweeps = 4;

Budget budget_for(std::size_t nodes, bool thorough) {
    const auto size = static_cast<std::int64_t>(nodes);
    if (thorough)
        return {12, 2000 + 8 * nodes, 150'000 + 200 * size, true};
    return {3, 24 + 8 * nodes, 1500 + 300 * size, false};
}

std::string_view to_string(End end) {
    switch (end) {
    case End::round_limit: return "round limit";
    case End::node_limit: return "node limit";
    case End::work_limit: return "work limit";
    default: return "settled";
    }
}

/// In a large network whose time goes to convolutions and matrix products, no rearrangement of the
/// arithmetic between them repays a long search, unless a short one has found something.
bool deserves_thorough_search(const ir::Graph& graph) {
    constexpr std::size_t small_graph = 40;
    if (graph.node_count() <= small_graph)
        return true;
    double light = 0;
    double all = 0;
    for (std::uint32_t index = 0; index < graph.node_limit(); ++index) {
        const ir::NodeId id{index};
        if (graph[id].removed)
            continue;
        const double flops = ops::cost(graph, id).flops;
        all += flops;
        light += ops::traits(graph[id].op).elementwise ? flops : 0;
    }
    return light >= all / 10;
}

/// The rules of one set that would have fired in a newer opset.
struct Recognisers {
    matching::Setting setting;
    std::vector<std::uint32_t> rules = {}, definitions = {};
};

bool needs_newer_opset(std::string_view reason) {
    return reason.find("needs --opset") != std::string_view::npos;
}

Recognisers recognisers_of(matching::Setting setting, const Report& report) {
    Recognisers found{std::move(setting)};
    const std::vector<core::Rule>& rules = found.setting.rules->program.rules;
    for (std::uint32_t index = 0; index < rules.size(); ++index) {
        const auto blocked = report.blocked.find(rules[index].name);
        if (!rules[index].law && blocked != report.blocked.end() && needs_newer_opset(blocked->second)) {
            found.rules.push_back(index);
            found.definitions.push_back(rules[index].definition);
        }
    }
    return found;
}

/// Adds the nodes that spell out an operator, such as Gelu, which the model's opset lacks. Runtimes fuse
/// those by their exact form, and that gains more than any rearrangement.
void add_spelt_out(ir::Graph& graph, const Recognisers& set, Nodes& nodes) {
    matching::Search search(graph, set.setting, set.definitions);
    search.labels.label_all();
    for (const ir::NodeId id : graph.order()) {
        if (graph[id].outputs.empty())
            continue;
        const ir::ValueId root = graph[id].outputs[0];
        for (const std::uint32_t entry : search.labels.entries_at(root)) {
            for (const matching::Candidate& candidate : search.candidates(set.definitions[entry], root)) {
                matching::Site site = search.site(candidate);
                if (needs_newer_opset(rewriting::attempt_rule(search, set.rules[entry], candidate, site).reason))
                    for (const ir::NodeId matched : site.matched())
                        nodes.push_back(matched);
                graph.roll_back(site.start);
            }
        }
    }
}

class Searcher {
  public:
    Searcher(std::span<const matching::Setting> settings, std::span<const Recognisers> recognisers,
             const Options& options, std::size_t nodes)
        : settings_(settings), recognisers_(recognisers), options_(options),
          library_(make_library(settings, options, options.numerics)),
          quick_steps_(500'000 + 400 * static_cast<std::int64_t>(nodes)) {}

    [[nodiscard]] bool has_laws() const { return !library_.empty(); }
    [[nodiscard]] End end() const { return end_; }
    [[nodiscard]] std::size_t gains() const { return gains_; }

    // The reader bounds how deeply bodies nest.
    void search(ir::Graph& graph, bool outputs_are_read) {
        const ops::Fragility fragility(graph, outputs_are_read);
        for (ir::NodeId id{0}; id.index < graph.node_limit(); ++id.index)
            if (!graph[id].removed)
                for (ir::Body& body : graph[id].bodies)
                    search(body.graph, fragility.reads_outputs_of(id, body));
        Nodes fixed;
        for (const Recognisers& set : recognisers_)
            if (!set.rules.empty())
                add_spelt_out(graph, set, fixed);
        // Fragile arithmetic is searched apart, with the exact laws. What that makes is fragile too.
        Nodes fragile;
        Nodes sturdy = fixed;
        for (const ir::NodeId id : graph.order())
            (is_fragile(graph[id], fragility) ? fragile : sturdy).push_back(id);
        if (!fragile.empty()) {
            const std::uint32_t limit = graph.node_limit();
            is_exact_ = true;
            search_all_but(graph, std::move(sturdy));
            is_exact_ = false;
            fixed.insert(fixed.end(), fragile.begin(), fragile.end());
            for (ir::NodeId id{limit}; id.index < graph.node_limit(); ++id.index)
                fixed.push_back(id);
        }
        search_all_but(graph, std::move(fixed));
    }

  private:
    [[nodiscard]] bool is_fragile(const ir::Node& node, const ops::Fragility& fragility) const {
        return rewriting::spares_fragile(options_.numerics) && node.outputs.size() == 1 &&
               fragility.is_fragile(node.outputs[0]);
    }

    void search_all_but(ir::Graph& graph, Nodes fixed) {
        std::sort(fixed.begin(), fixed.end());
        // Moving a Slice past a residual sum pays only some steps later, so those few regions get the long search.
        std::optional<bool> thorough = true;
        for (Nodes& nodes : narrowings(graph, library_, narrowing_size, fixed))
            improve(graph, std::move(nodes), thorough);
        thorough.reset();
        for (int sweep = 0; sweep < max_sweeps; ++sweep) {
            // Every other sweep cuts at other places.
            Partition parts = partition(graph, library_, sweep % 2 == 0 ? region_size : region_size - 11, fixed);
            const std::size_t before = gains_;
            for (std::size_t i = 0; i < parts.regions.size(); ++i) {
                if (options_.progress && i % 64 == 63)
                    options_.progress(cat("searching laws: region ", i, " of ", parts.regions.size()));
                improve(graph, std::move(parts.regions[i]), thorough);
            }
            if (gains_ == before ? sweep > 0 || !parts.is_cut : !parts.is_split)
                break;
        }
    }

    /// The range of f16 ends at 65504, so regrouping can overflow on ordinary data: there `rounding` is not enough.
    const Library& library_for(const Region& region) {
        if (!is_exact_ && (!region.has_f16 || options_.numerics != Numerics::rounding))
            return library_;
        if (!exact_library_)
            exact_library_ = make_library(settings_, options_, Numerics::exact);
        return *exact_library_;
    }

    [[nodiscard]] std::uint64_t key(const Region& region) const { return mix(region.hash, is_exact_ ? 1 : 0); }

    void improve(ir::Graph& graph, Nodes nodes, std::optional<bool>& thorough) {
        Region region = describe_region(graph, std::move(nodes));
        const std::size_t size = region.nodes.size();
        bool gained = false;
        End end = End::settled;
        for (int restart = 0; !region.nodes.empty() && !barren_.contains(key(region)); ++restart) {
            std::optional<Nodes> better;
            if (restart < max_restarts)
                better = attempt(graph, region, false, end);
            else
                end = End::round_limit;
            // A short search that has settled may still have missed a grouping of several chains.
            if (!better && restart < max_restarts && (end != End::settled || region.nodes.size() > 2)) {
                if (!thorough)
                    thorough = deserves_thorough_search(graph);
                if ((*thorough || gained) && thorough_steps_ > 0 && region.nodes.size() <= region_size)
                    better = attempt(graph, region, true, end);
            }
            if (!better) {
                if (!library_.reads_context)
                    barren_.insert(key(region));
                end_ = std::max(end_, end);
                break;
            }
            gained = true;
            region = describe_region(graph, std::move(*better));
        }
        gains_ += gained ? 1 : 0;
        if (gained && options_.trace)
            options_.trace(cat("laws: ", size, size == 1 ? " node" : " nodes", " => ", region.nodes.size(),
                               region.roots.empty() ? "" : cat(", at ", quote(graph[region.roots.back()].name))));
    }

    std::optional<Nodes> attempt(ir::Graph& graph, const Region& region, bool thorough, End& end) {
        std::int64_t& steps = thorough ? thorough_steps_ : quick_steps_;
        if (steps <= 0) {
            end = End::work_limit;
            return std::nullopt;
        }
        const std::optional<Plan> plan =
            find_plan(graph, region, budget_for(region.nodes.size(), thorough), steps, end);
        return plan ? commit(graph, settings_[0], region, *plan, options_) : std::nullopt;
    }

    std::optional<Plan> find_plan(ir::Graph& graph, const Region& region, const Budget& budget, std::int64_t& steps,
                                  End& end) {
        constexpr std::int64_t steps_per_node = 10;
        // A shared product joins the chains of its users, but laws must still see it on its own.
        std::vector<ir::ValueId> starts;
        for (const ir::NodeId id : region.nodes)
            if (graph[graph[id].outputs[0]].uses.size() > 1)
                starts.push_back(graph[id].outputs[0]);
        starts.insert(starts.end(), region.roots.begin(), region.roots.end());

        const Library& library = library_for(region);
        EGraph egraph(graph, library, settings_[0].opset);
        for (const ir::ValueId weight : region.shared_weights)
            egraph.add_leaf(weight, false);
        const std::vector<ENodeId> chains = add_region(egraph, region.nodes);
        Classes tops;
        for (const ir::ValueId start : starts)
            tops.push_back(egraph.add_leaf(start));
        Budget matching = budget;
        Budget choosing = budget;
        end = saturate(egraph, library, tops, matching);
        group_chains(egraph, tops, chains, budget);
        std::optional<Plan> plan =
            extract(egraph, std::span(tops).last(region.roots.size()), baseline_of(graph, region.nodes), choosing);
        steps -= 2 * budget.steps - matching.steps - choosing.steps;
        steps -= steps_per_node * static_cast<std::int64_t>(egraph.node_count());
        return plan;
    }

    std::span<const matching::Setting> settings_;
    std::span<const Recognisers> recognisers_;
    const Options& options_;
    Library library_;
    std::optional<Library> exact_library_;
    /// While fragile nodes are searched.
    bool is_exact_ = false;
    /// What is left for the whole model.
    std::int64_t quick_steps_, thorough_steps_ = 1'200'000;
    /// The regions where nothing was found. A collision can only lose a gain.
    std::unordered_set<std::uint64_t> barren_;
    End end_ = End::settled;
    std::size_t gains_ = 0;
};

} // namespace

void search(ir::Model& model, std::span<const matching::Compiled* const> sets, const Options& options, Report& report) {
    const auto has_laws = [](const matching::Compiled* set) {
        return set->laws || std::ranges::any_of(set->program.rules, &core::Rule::law);
    };
    if (std::ranges::none_of(sets, has_laws))
        return;
    const Stopwatch watch;
    rewriting::Functions functions = model.functions;
    std::vector<matching::Setting> settings;
    std::vector<Recognisers> recognisers;
    for (const matching::Compiled* set : sets) {
        settings.push_back(rewriting::make_setting(set->laws ? *set->laws : *set, model, options, functions));
        recognisers.push_back(recognisers_of(rewriting::make_setting(*set, model, options, functions), report));
    }
    Searcher searcher(settings, recognisers, options, ir::total_nodes(model.graph));
    if (!searcher.has_laws())
        return;
    searcher.search(model.graph, false);
    report.search_end = to_string(searcher.end());
    report.search_gains = searcher.gains();
    report.search_ms = watch.milliseconds();
}

} // namespace reweave::laws
