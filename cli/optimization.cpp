#include "optimization.hpp"

#include "io/opset.hpp"
#include "optimize/optimize.hpp"
#include "optimize/shipped.hpp"
#include "shapes.hpp"
#include "support/text.hpp"

namespace reweave::cli {
namespace {

Report apply_rules(ir::Model& model, std::span<const matching::Compiled> own, const OptimizeRequest& request) {
    std::vector<const matching::Compiled*> sets;
    sets.reserve(own.size() + 1);
    for (const matching::Compiled& rules : own)
        sets.push_back(&rules);
    if (!request.no_std)
        sets.push_back(optimizing::shipped().get());
    Options options = request.options;
    options.simplify = !request.no_std;
    return optimizing::optimize(model, sets, options);
}

} // namespace

Optimization optimize_model(ir::Model& model, std::span<const matching::Compiled> own, const OptimizeRequest& request) {
    apply_shapes(model, request.shapes, request.dims);
    const std::optional<ir::Model> original = request.check ? std::optional(model) : std::nullopt;
    Optimization done;
    done.before = summarize(model.graph);
    if (request.opset != 0)
        io::convert_opset(model, request.opset);
    done.report = apply_rules(model, own, request);
    done.after = summarize(model.graph);
    done.after.nodes = done.report.nodes_after;

    if (original)
        done.comparison = compare_models(*original, model, shared_feeds(*original, model, request.inputs));
    // Lossy rules change results on purpose, so their error is shown but does not fail the check.
    if (done.comparison && !done.comparison->agrees() && request.options.numerics != Numerics::lossy)
        fail("the check failed, so nothing was written: ", verdict(*done.comparison));
    return done;
}

Json to_json(const Optimization& done) {
    const auto& [report, before, after, comparison] = done;
    Json fired = Json::object();
    for (const auto& [name, count] : report.fired)
        fired.set(name, count);
    Json blocked = Json::object();
    for (const auto& [name, reason] : report.blocked)
        blocked.set(name, reason);
    Json json = Json::object();
    json.set("nodes_before", before.nodes).set("nodes_after", after.nodes);
    json.set("fired", std::move(fired)).set("blocked", std::move(blocked)).set("rewrite_ms", report.rewrite_ms);
    json.set("folded", report.folded).set("merged", report.merged);
    json.set("flops_before", before.flops).set("flops_after", after.flops);
    json.set("bytes_before", before.traffic).set("bytes_after", after.traffic);
    json.set(
        "search",
        Json::object().set("end", report.search_end).set("gains", report.search_gains).set("ms", report.search_ms));
    if (comparison)
        json.set("check", to_json(*comparison));
    return json;
}

} // namespace reweave::cli
