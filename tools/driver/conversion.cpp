#include "tools/driver/conversion.hpp"

#include "optimize/shipped.hpp"
#include "support/text.hpp"
#include "tools/convert/accuracy.hpp"
#include "tools/convert/channels_last.hpp"
#include "tools/driver/rules.hpp"

#include <algorithm>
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
    const Comparison comparison =
        asked.is_lossy()
            ? compare_on(original, model, samples_to_check(asked, samples), tolerance, asked.options.progress, adapt)
            : compare_on_each(original, model, samples, tolerance, asked.options.progress, adapt);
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

converting::Quantisation quantisation_of(const ConvertRequest& request) {
    using Ranges = converting::Quantisation::Ranges;
    converting::Quantisation how = request.conversion.quantisation;
    if (request.percentile)
        how.ranges = Ranges::percentile;
    else if (!request.ranges.empty())
        how.ranges = static_cast<Ranges>(std::ranges::find(range_methods(), request.ranges) - range_methods().begin());
    how.percentile = request.percentile.value_or(how.percentile);
    return how;
}

} // namespace

const std::vector<std::string>& range_methods() {
    static const std::vector<std::string> names{"minmax", "percentile", "least-error"};
    return names;
}

std::string usage_fault(const ConvertRequest& request) {
    const converting::Conversion& asked = request.conversion;
    if (!request.ranges.empty() && std::ranges::count(range_methods(), request.ranges) == 0)
        return cat("--ranges is one of ", join(range_methods()), ", not ", quote(request.ranges));
    if (request.percentile && !request.ranges.empty() && request.ranges != "percentile")
        return "--percentile does not go with --ranges " + request.ranges;
    if (asked.pad_channels < 0 || asked.pad_channels > 256)
        return "--pad-channels must be from 1 to 256";
    if (asked.opset != 0 && asked.opset < 7)
        return "--opset must be 7 or more";
    const converting::Quantisation how = quantisation_of(request);
    const bool is_static = asked.int8 && !asked.dynamic;
    if (!asked.is_lossy() && asked.pad_channels == 0 && !asked.nhwc_inputs && !asked.fix_strides && asked.opset == 0)
        return "name a conversion: --fp16, --int8, --int4, --embeddings, --opset, --pad-channels, --nhwc-inputs or "
               "--fix-strides";
    if (asked.int8 && asked.int4)
        return "--int8 and --int4 exclude each other";
    if (is_static && !request.calibrate)
        return "--int8 needs --calibrate DIR, a folder of sample inputs, or --dynamic";
    if (request.calibrate && !asked.is_lossy())
        return "--calibrate goes with --fp16, --int8, --int4 or --embeddings";
    if ((asked.dynamic || how.full_range) && !asked.int8)
        return cat(asked.dynamic ? "--dynamic" : "--full-range", " goes with --int8");
    if ((how.symmetric || how.ranges != converting::Quantisation().ranges) && !is_static)
        return cat(how.symmetric ? "--symmetric" : "--ranges", " goes with --int8, without --dynamic");
    if (!(how.percentile > 50 && how.percentile <= 100))
        return "--percentile must be above 50, and at most 100";
    if (asked.block != converting::Conversion().block && !asked.int4)
        return "--block goes with --int4";
    if (asked.block < 16 || asked.block > 256 || !std::has_single_bit(static_cast<unsigned>(asked.block)))
        return "--block must be 16, 32, 64, 128 or 256";
    if ((!asked.why.empty() || !asked.force.empty()) && !asked.is_lossy())
        return "--why and --force go with --fp16, --int8, --int4 or --embeddings";
    if (request.inputs && !request.check && !request.gates.limits_error())
        return "--inputs goes with --check, or with a tolerance";
    return usage_fault(request.gates);
}

ConvertResult convert_model(ir::Model& model, std::span<const matching::Compiled> own, const ConvertRequest& request) {
    if (const std::string fault = usage_fault(request); !fault.empty())
        fail(fault);
    declare_externs(model, own, request.conversion.options);
    require_known_operators(request.gates, model);
    const ir::Model loaded = model;
    const shapes::HiddenNames hidden = shapes::apply(model, request.shapes);
    const ir::Model original = model;
    const bool checks = request.check || request.gates.limits_error();
    const Samples samples = conversion_samples(model.graph, request.calibrate);
    const Samples checked = request.inputs                 ? conversion_samples(model.graph, request.inputs)
                            : request.calibrate || !checks ? samples
                                                           : check_samples(original, hidden, {});

    converting::Conversion conversion = request.conversion;
    conversion.quantisation = quantisation_of(request);
    conversion.min_cosine = request.gates.min_cosine;
    ConvertResult done{converting::convert(model, own, conversion, samples)};
    require_none_forbidden(request.gates, model);
    if (checks)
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
