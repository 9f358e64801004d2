#include "tools/driver/optimization.hpp"

#include "io/io.hpp"
#include "io/opset.hpp"
#include "optimize/ceil_mode.hpp"
#include "optimize/opset.hpp"
#include "optimize/optimize.hpp"
#include "optimize/shipped.hpp"
#include "support/file.hpp"
#include "support/text.hpp"
#include "tools/driver/rules.hpp"

namespace reweave::driver {
namespace {

/// `unused` gets the user's rules that never fired.
Report transform(ir::Model& model, std::span<const matching::Compiled> own, const OptimizeRequest& request,
                 Unused* unused = nullptr) {
    std::vector<const matching::Compiled*> sets;
    sets.reserve(own.size() + 2);
    for (const matching::Compiled& rules : own)
        sets.push_back(&rules);
    Options options = request.options;
    if (!request.no_std) {
        sets.push_back(optimizing::shipped().get());
        options.simplify = true;
    }
    if (!request.target.empty())
        sets.push_back(optimizing::shipped("std." + request.target).get());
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

/// The standard rules recognise attention and its like only in an opset that has them. Afterwards the model goes
/// back to the oldest that can express what is left.
std::vector<std::string> for_target(ir::Model& model, const optimizing::Rewriting& rewrite) {
    constexpr std::int64_t with_attention = 23;
    const std::int64_t from = model.opset(), ir_version = model.ir_version;
    if (from == 0 || from >= with_attention)
        return optimizing::move_to_opset(model, from, rewrite);
    optimizing::move_to_opset(model, with_attention, rewrite);
    for (std::int64_t opset = std::max<std::int64_t>(from, 7); opset < with_attention; ++opset) {
        try {
            io::convert_opset(model, opset);
        } catch (const Error&) { // it has left the model as it was
            continue;
        }
        model.ir_version = std::max(model.ir_version, ir_version);
        break;
    }
    return optimizing::ceil_mode_warnings(model.graph, from, model.opset());
}

std::vector<std::string> in_opset(ir::Model& model, const OptimizeRequest& request,
                                  const optimizing::Rewriting& rewrite) {
    if (request.inline_functions)
        io::inline_functions(model);
    if (request.target.empty())
        return optimizing::move_to_opset(model, request.opset != 0 ? request.opset : model.opset(), rewrite);
    std::vector<std::string> warnings = for_target(model, rewrite);
    if (request.opset != 0)
        std::ranges::move(optimizing::move_to_opset(model, request.opset), std::back_inserter(warnings));
    return warnings;
}

} // namespace

const std::vector<std::string>& targets() {
    static const std::vector<std::string> names{"onnxruntime"};
    return names;
}

std::string usage_fault(const OptimizeRequest& request) {
    if (!request.target.empty() && std::ranges::count(targets(), request.target) == 0)
        return cat("there is no target ", quote(request.target), "; the targets are ", join(targets()));
    if (request.inputs && !request.check && !request.gates.limits_error())
        return "--inputs goes with --check, or with a tolerance";
    return request.opset < 0 ? "--opset must be 1 or more" : usage_fault(request.gates);
}

Optimization optimize_model(ir::Model& model, std::span<const matching::Compiled> own, const OptimizeRequest& request) {
    if (const std::string fault = usage_fault(request); !fault.empty())
        fail(fault);
    declare_externs(model, own, request.options);
    // Copying a large graph is a good part of a short run, so it is done only for `assumptions` to work on.
    const std::optional<ir::Model> loaded =
        may_assume(model.graph, request.shapes) ? std::optional(model) : std::nullopt;
    const shapes::HiddenNames hidden = shapes::apply(model, request.shapes);
    const comparing::Gates& gates = request.gates;
    require_known_operators(gates, model);
    const std::optional<ir::Model> original =
        request.check || gates.limits_error() ? std::optional(model) : std::nullopt;
    const converting::Samples samples =
        original ? check_samples(*original, hidden, request.inputs) : converting::Samples();
    Optimization done;
    done.before = comparing::summarize(model.graph);
    done.warnings =
        in_opset(model, request, [&](ir::Model& moved) { done.report = transform(moved, own, request, &done.unused); });
    if (request.opset != 0 || !request.target.empty())
        done.report.nodes_after = optimizing::saved_nodes(model.graph);
    done.after = comparing::summarize(model.graph);
    done.after.nodes = done.report.nodes_after;

    require_fired(request.expect, done.report, done.unused);
    require_none_forbidden(gates, model);
    if (original) {
        done.comparison = compare_on_each(*original, model, samples, gates.tolerance(), request.options.progress);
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
            in_opset(other, quiet, [&](ir::Model& moved) { transform(moved, own, quiet); });
        };
        done.assumptions = assumptions(*loaded, request.shapes, work, &model.graph);
    }
    shapes::restore_names(model.graph, hidden);
    return done;
}

std::size_t save_with_page(const ir::Model& model, const std::optional<std::string>& path, const view::Trace& trace,
                           const std::string& page_path) {
    std::optional<AtomicFile> page;
    if (!page_path.empty())
        page.emplace(page_path).write(trace.page());
    const std::size_t written = path ? io::save(model, *path) : 0;
    if (page)
        page->commit();
    return written;
}

} // namespace reweave::driver
