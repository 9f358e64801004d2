#include "tools/driver/optimization.hpp"

#include "optimize/opset.hpp"
#include "optimize/optimize.hpp"
#include "optimize/shipped.hpp"
#include "support/text.hpp"

namespace reweave::driver {
namespace {

/// `unused` gets the user's rules that never fired.
Report transform(ir::Model& model, std::span<const matching::Compiled> own, const OptimizeRequest& request,
                 Unused* unused = nullptr) {
    std::vector<const matching::Compiled*> sets;
    sets.reserve(own.size() + 1);
    for (const matching::Compiled& rules : own)
        sets.push_back(&rules);
    Options options = request.options;
    if (!request.no_std) {
        sets.push_back(optimizing::shipped().get());
        options.simplify = true;
    }
    require_known_rules(request.expect, sets);
    if (unused == nullptr || own.empty())
        return optimizing::optimize(model, sets, options);
    ir::Model start = model;
    Report report = optimizing::optimize(model, sets, options);
    *unused = find_unused(std::move(start), own, options, report, [&](ir::Model& again, const Options& watched) {
        optimizing::optimize(again, sets, watched);
    });
    return report;
}

std::vector<std::string> in_opset(ir::Model& model, int opset, const optimizing::Rewriting& rewrite) {
    return optimizing::move_to_opset(model, opset != 0 ? opset : model.opset(), rewrite);
}

} // namespace

Optimization optimize_model(ir::Model& model, std::span<const matching::Compiled> own, const OptimizeRequest& request) {
    // Copying a large graph is a good part of a short run, so it is done only for `assumptions` to work on.
    const std::optional<ir::Model> loaded =
        may_assume(model.graph, request.shapes) ? std::optional(model) : std::nullopt;
    const shapes::HiddenNames hidden = shapes::apply(model, request.shapes);
    const comparing::Gates& gates = request.gates;
    require_known_operators(gates, model);
    const std::optional<ir::Model> original =
        request.check || gates.limits_error() ? std::optional(model) : std::nullopt;
    Optimization done;
    done.before = comparing::summarize(model.graph);
    done.warnings = in_opset(model, request.opset,
                             [&](ir::Model& moved) { done.report = transform(moved, own, request, &done.unused); });
    if (request.opset != 0)
        done.report.nodes_after = optimizing::saved_nodes(model.graph);
    done.after = comparing::summarize(model.graph);
    done.after.nodes = done.report.nodes_after;

    require_fired(request.expect, done.report, done.unused);
    require_none_forbidden(gates, model);
    if (original) {
        done.comparison = comparing::compare_models(*original, model, check_feeds(*original, hidden, request.inputs),
                                                    gates.tolerance());
        require_close(gates, *done.comparison);
    }
    // Lossy rules change results on purpose, so their error is shown but does not fail the check.
    if (done.comparison && !done.comparison->agrees() && request.options.numerics != Numerics::lossy)
        fail("the check failed, so nothing was written: ", verdict(*done.comparison));
    if (loaded) {
        OptimizeRequest quiet = request;
        quiet.options.trace = nullptr;
        quiet.options.observe = nullptr;
        const auto work = [&](ir::Model& other) {
            in_opset(other, quiet.opset, [&](ir::Model& moved) { transform(moved, own, quiet); });
        };
        done.assumptions = assumptions(*loaded, request.shapes, work, &model.graph);
    }
    shapes::restore_names(model.graph, hidden);
    return done;
}

} // namespace reweave::driver
