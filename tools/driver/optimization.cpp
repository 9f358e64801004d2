#include "tools/driver/optimization.hpp"

#include "io/opset.hpp"
#include "optimize/optimize.hpp"
#include "optimize/shipped.hpp"
#include "support/text.hpp"

namespace reweave::driver {
namespace {

Report transform(ir::Model& model, std::span<const matching::Compiled> own, const OptimizeRequest& request) {
    if (request.opset != 0)
        io::convert_opset(model, request.opset);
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
    // Copying a large graph is a good part of a short run, so it is done only for `assumptions` to work on.
    const std::optional<ir::Model> loaded =
        may_assume(model.graph, request.shapes) ? std::optional(model) : std::nullopt;
    const shapes::HiddenNames hidden = shapes::apply(model, request.shapes);
    const std::optional<ir::Model> original = request.check ? std::optional(model) : std::nullopt;
    Optimization done;
    done.before = comparing::summarize(model.graph);
    done.report = transform(model, own, request);
    done.after = comparing::summarize(model.graph);
    done.after.nodes = done.report.nodes_after;

    if (original)
        done.comparison = comparing::compare_models(*original, model, check_feeds(*original, hidden, request.inputs));
    // Lossy rules change results on purpose, so their error is shown but does not fail the check.
    if (done.comparison && !done.comparison->agrees() && request.options.numerics != Numerics::lossy)
        fail("the check failed, so nothing was written: ", verdict(*done.comparison));
    if (loaded) {
        OptimizeRequest quiet = request;
        quiet.options.trace = nullptr;
        const auto work = [&](ir::Model& other) { transform(other, own, quiet); };
        done.assumptions = assumptions(*loaded, request.shapes, work, &model.graph);
    }
    shapes::restore_names(model.graph, hidden);
    return done;
}

} // namespace reweave::driver
