#include "tools/driver/optimization.hpp"

#include "io/opset.hpp"
#include "optimize/optimize.hpp"
#include "optimize/shipped.hpp"
#include "support/text.hpp"

namespace reweave::driver {
namespace {

Report apply_rules(ir::Model& model, std::span<const matching::Compiled> own, const OptimizeRequest& request) {
    std::vector<const matching::Compiled*> sets;
    sets.reserve(own.size());
    for (const matching::Compiled& rules : own)
        sets.push_back(&rules);
    if (!request.no_std)
        return optimizing::optimize_with_standard(model, sets, request.options);
    return optimizing::optimize(model, sets, request.options);
}

} // namespace

Optimization optimize_model(ir::Model& model, std::span<const matching::Compiled> own, const OptimizeRequest& request) {
    shapes::apply(model, request.shapes);
    const std::optional<ir::Model> original = request.check ? std::optional(model) : std::nullopt;
    Optimization done;
    done.before = comparing::summarize(model.graph);
    if (request.opset != 0)
        io::convert_opset(model, request.opset);
    done.report = apply_rules(model, own, request);
    done.after = comparing::summarize(model.graph);
    done.after.nodes = done.report.nodes_after;

    if (original)
        done.comparison =
            comparing::compare_models(*original, model, comparing::shared_feeds(*original, model, request.inputs));
    // Lossy rules change results on purpose, so their error is shown but does not fail the check.
    if (done.comparison && !done.comparison->agrees() && request.options.numerics != Numerics::lossy)
        fail("the check failed, so nothing was written: ", verdict(*done.comparison));
    return done;
}

} // namespace reweave::driver
