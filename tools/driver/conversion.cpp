#include "tools/driver/conversion.hpp"

#include "optimize/shipped.hpp"
#include "support/text.hpp"
#include "tools/convert/accuracy.hpp"
#include "tools/convert/channels_last.hpp"

#include <bit>
#include <cmath>

namespace reweave::driver {
namespace {

using comparing::Comparison;
using converting::Samples;

/// Without a tolerance, a lossy conversion fails only if it loses a finite result; any other must agree.
Comparison check(const ir::Model& original, const ir::Model& model, const Samples& samples,
                 const converting::Converted& converted, const ConvertRequest& request) {
    const converting::Conversion& asked = request.conversion;
    const auto adapt = [&](io::Feeds feeds) {
        return converting::with_channels_last(std::move(feeds), converted.channels_last);
    };
    const comparing::Tolerance tolerance = request.gates.tolerance();
    Comparison comparison;
    if (asked.is_lossy()) {
        comparison =
            compare_on(original, model, samples_to_check(asked, samples), tolerance, asked.options.progress, adapt);
    } else {
        samples.each("checking", asked.options.progress, [&](const io::Feeds& feeds) {
            if (comparison.agrees())
                comparison = comparing::compare_models(original, feeds, model, adapt(feeds), tolerance);
        });
    }
    require_close(request.gates, comparison);
    if (!asked.is_lossy() && asked.options.numerics != Numerics::lossy && !comparison.agrees())
        fail("the check failed, so nothing was written: ", verdict(comparison));
    for (const comparing::Difference& output : comparison.outputs)
        if (!std::isfinite(output.max_error))
            fail("the check failed, so nothing was written: the output ", quote(output.name), " differs: ",
                 output.mismatch.empty() ? "it is not finite where the original is; try --calibrate or --keep"
                                         : output.mismatch);
    return comparison;
}

} // namespace

std::string usage_fault(const ConvertRequest& request) {
    const converting::Conversion& asked = request.conversion;
    const converting::Quantisation& how = asked.quantisation;
    const bool is_static = asked.int8 && !asked.dynamic;
    if (!asked.is_lossy() && asked.pad_channels == 0 && !asked.nhwc_inputs && !asked.fix_strides && asked.opset == 0)
        return "name a conversion: --fp16, --int8, --int4, --embeddings, --opset, --pad-channels, --nhwc-inputs or "
               "--fix-strides";
    if (asked.int8 && asked.int4)
        return "--int8 and --int4 exclude each other";
    if (is_static && request.calibrate.empty())
        return "--int8 needs --calibrate DIR, a folder of sample inputs, or --dynamic";
    if (!request.calibrate.empty() && !asked.is_lossy())
        return "--calibrate goes with --fp16, --int8, --int4 or --embeddings";
    if ((asked.dynamic || how.full_range) && !asked.int8)
        return cat(asked.dynamic ? "--dynamic" : "--full-range", " goes with --int8");
    if ((how.symmetric || how.ranges != converting::Quantisation().ranges) && !is_static)
        return cat(how.symmetric ? "--symmetric" : "--ranges", " goes with --int8, without --dynamic");
    if (how.percentile <= 50 || how.percentile > 100)
        return "--percentile must be above 50, and at most 100";
    if (asked.block != converting::Conversion().block && !asked.int4)
        return "--block goes with --int4";
    if (asked.block < 16 || asked.block > 256 || !std::has_single_bit(static_cast<unsigned>(asked.block)))
        return "--block must be 16, 32, 64, 128 or 256";
    if ((!asked.why.empty() || !asked.force.empty()) && !asked.is_lossy())
        return "--why and --force go with --fp16, --int8, --int4 or --embeddings";
    if (!request.inputs.empty() && !request.check && !request.gates.limits_error())
        return "--inputs goes with --check, or with a tolerance";
    return {};
}

ConvertResult convert_model(ir::Model& model, std::span<const matching::Compiled> own, const ConvertRequest& request) {
    if (const std::string fault = usage_fault(request); !fault.empty())
        fail(fault);
    require_known_operators(request.gates, model);
    const ir::Model loaded = model;
    const shapes::HiddenNames hidden = shapes::apply(model, request.shapes);
    const ir::Model original = model;
    const Samples samples =
        request.calibrate.empty() ? Samples() : converting::read_samples(model.graph, request.calibrate);
    Samples checked = request.inputs.empty() ? samples : converting::read_samples(model.graph, request.inputs);
    if (checked.size() == 0)
        checked = {{""}, [&](std::size_t) { return check_feeds(original, hidden, {}); }};

    converting::Conversion conversion = request.conversion;
    conversion.min_cosine = request.gates.min_cosine;
    ConvertResult done{converting::convert(model, own, conversion, samples)};
    require_none_forbidden(request.gates, model);
    if (request.check || request.gates.limits_error())
        done.comparison = check(original, model, checked, done.converted, request);
    // Every conversion starts with the standard rules, and it is they that reason about sizes.
    const auto simplify = [](ir::Model& other) { optimizing::apply_standard(other, Numerics::rounding, false); };
    done.assumptions = assumptions(loaded, request.shapes, simplify);
    done.before = comparing::summarize(original.graph);
    done.after = comparing::summarize(model.graph);
    shapes::restore_names(model.graph, hidden);
    return done;
}

} // namespace reweave::driver
