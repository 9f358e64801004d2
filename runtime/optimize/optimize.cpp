#include "optimize/optimize.hpp"

#include "io/io.hpp"
#include "laws/search.hpp"
#include "optimize/layout.hpp"
#include "rewrite/engine.hpp"
#include "rewrite/settings.hpp"
#include "support/stopwatch.hpp"

#include <algorithm>

namespace reweave::optimizing {
namespace {

/// The choice of layouts does for a region what the standard rule `sink_transposes` does for a node, and is
/// selected with it.
bool chooses_layouts(std::span<const matching::Compiled* const> sets, const Options& options) {
    return options.simplify && std::ranges::any_of(sets, [&](const matching::Compiled* set) {
               return std::ranges::any_of(set->program.rules, [&](const core::Rule& rule) {
                   return rule.name == "sink_transposes" && rewriting::is_selected(rule, options);
               });
           });
}

/// Set by set, in the order written.
void run_phases(ir::Model& model, std::span<const matching::Compiled* const> sets, const Options& options,
                bool before_standard, Report& report) {
    for (const matching::Compiled* set : sets)
        for (const core::Phase& phase : set->program.phases)
            if (phase.before_standard == before_standard &&
                std::ranges::any_of(set->program.rules, [&](const core::Rule& rule) {
                    return rule.phase == phase.name && rewriting::is_selected(rule, options);
                }))
                rewriting::rewrite_greedily(model, {&set, 1}, options, rewriting::Pass::first, report, {&phase, true});
}

} // namespace

std::size_t saved_nodes(const ir::Graph& graph) {
    std::size_t count = graph.node_count();
    std::vector<bool> named(graph.value_limit());
    for (const ir::Graph::Output& output : graph.outputs()) {
        const ir::Value& value = graph[output.value];
        const bool fixed = value.kind == ir::Value::Kind::capture ||
                           (value.kind == ir::Value::Kind::input && value.name != output.name);
        count += fixed || named[output.value.index] ? 1 : 0;
        named[output.value.index] = true;
    }
    for (std::uint32_t i = 0; i < graph.node_limit(); ++i)
        for (const ir::Body& body : graph[ir::NodeId{i}].bodies)
            count += saved_nodes(body.graph);
    return count;
}

void declare_externs(ir::Model& model, std::span<const matching::Compiled* const> sets, const Options& options) {
    std::for_each(sets.rbegin(), sets.rend(),
                  [&](const matching::Compiled* set) { rewriting::declare_externs(model, *set, options); });
}

Report optimize(ir::Model& model, std::span<const matching::Compiled* const> sets, const Options& options) {
    rewriting::check_options(sets, options);
    io::require_intact(model);
    Report report;
    report.nodes_before = saved_nodes(model.graph);
    const Stopwatch watch;
    declare_externs(model, sets, options);
    run_phases(model, sets, options, true, report);
    rewriting::rewrite_greedily(model, sets, options, rewriting::Pass::first, report, {.enters_functions = true});
    // The rules may join regions that a Transpose has kept apart.
    constexpr int most_layout_rounds = 3;
    for (int round = 0; round < most_layout_rounds && chooses_layouts(sets, options) && choose_layouts(model, options);
         ++round)
        rewriting::rewrite_greedily(model, sets, options, rewriting::Pass::later, report);
    if (options.laws)
        laws::search(model, sets, options, report);
    if (report.search_gains > 0)
        rewriting::rewrite_greedily(model, sets, options, rewriting::Pass::later, report);
    run_phases(model, sets, options, false, report);
    report.rewrite_ms = watch.milliseconds();
    report.nodes_after = saved_nodes(model.graph);
    return report;
}

} // namespace reweave::optimizing
