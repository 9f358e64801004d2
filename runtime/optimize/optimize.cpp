#include "optimize/optimize.hpp"

#include "laws/search.hpp"
#include "rewrite/engine.hpp"
#include "rewrite/settings.hpp"
#include "support/stopwatch.hpp"

namespace reweave::optimizing {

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

Report optimize(ir::Model& model, std::span<const matching::Compiled* const> sets, const Options& options) {
    rewriting::check_options(sets, options);
    Report report;
    report.nodes_before = saved_nodes(model.graph);
    const Stopwatch watch;
    rewriting::rewrite_greedily(model, sets, options, rewriting::Pass::first, report);
    if (options.laws)
        laws::search(model, sets, options, report);
    if (report.search_gains > 0)
        rewriting::rewrite_greedily(model, sets, options, rewriting::Pass::later, report);
    report.rewrite_ms = watch.milliseconds();
    report.nodes_after = saved_nodes(model.graph);
    return report;
}

} // namespace reweave::optimizing
