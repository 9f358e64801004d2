#include "tools/convert/convert.hpp"

#include "command.hpp"
#include "console.hpp"
#include "io/io.hpp"
#include "json.hpp"
#include "optimize/shipped.hpp"
#include "reports.hpp"
#include "rule_options.hpp"
#include "shapes.hpp"
#include "support/text.hpp"
#include "tools/convert/calibrate.hpp"

#include <cmath>

namespace reweave::cli {
namespace {

struct Arguments {
    std::string model, output, inputs;
    std::vector<std::string> shapes, dims;
    shapes::Request assumed;
    converting::Conversion conversion;
    bool check = false, json = false;
};

void check_usage(const Arguments& arguments) {
    const converting::Conversion& asked = arguments.conversion;
    if (!asked.fp16 && !asked.int8 && asked.pad_channels == 0 && !asked.nhwc_inputs && !asked.fix_strides)
        fail<UsageError>("name a conversion: --fp16, --int8, --pad-channels, --nhwc-inputs or --fix-strides");
    if (asked.int8 && asked.calibration.empty())
        fail<UsageError>("--int8 needs --calibrate DIR, a folder of sample inputs");
    if (!asked.calibration.empty() && !asked.int8 && !asked.fp16)
        fail<UsageError>("--calibrate goes with --int8 or --fp16");
    if (asked.symmetric && !asked.int8)
        fail<UsageError>("--symmetric goes with --int8");
    if (!arguments.inputs.empty() && !arguments.check)
        fail<UsageError>("--inputs goes with --check");
}

/// A lossy conversion fails only if it loses a finite result, or a shape; any other must agree.
Comparison check(const ir::Model& original, const shapes::HiddenNames& hidden, const ir::Model& model,
                 const converting::Converted& converted, const Arguments& arguments) {
    const converting::Conversion& asked = arguments.conversion;
    const bool use_sample = arguments.inputs.empty() && !asked.calibration.empty();
    const io::Feeds feeds = driver::check_feeds(
        original, hidden, use_sample ? converting::sample_folders(asked.calibration)[0] : arguments.inputs);
    io::bind_feeds(original.graph, feeds);
    Comparison comparison =
        comparing::compare_models(original, feeds, model, converting::adapt_feeds(feeds, converted));
    if (!asked.fp16 && !asked.int8 && !comparison.agrees())
        fail("the check failed, so nothing was written: ", verdict(comparison));
    for (const comparing::Difference& output : comparison.outputs)
        if (!std::isfinite(output.max_error))
            fail("the check failed, so nothing was written: the output ", quote(output.name), " differs: ",
                 output.mismatch.empty() ? "it is not finite where the original is; try --calibrate or --keep"
                                         : output.mismatch);
    return comparison;
}

Json to_json(const converting::Converted& converted, const Summary& before, const Summary& after) {
    return {{"nodes_before", before.nodes},
            {"nodes_after", after.nodes},
            {"weight_bytes_before", before.parameter_bytes},
            {"weight_bytes_after", after.parameter_bytes},
            {"fired", converted.report.fired},
            {"channels_last", converted.channels_last},
            {"notes", converted.notes}};
}

void print_errors(const Comparison& comparison) {
    std::vector<std::vector<std::string>> rows{{}, {"output", "largest error", "cosine"}};
    for (const comparing::Difference& output : comparison.outputs)
        rows.push_back({quote(output.name), cat(static_cast<float>(output.max_error)), fixed_text(output.cosine, 6)});
    print_table(rows, "lrr");
}

int convert(const Arguments& arguments) {
    check_usage(arguments);
    ir::Model model = io::load(arguments.model);
    shapes::Request request = arguments.assumed;
    request.sizes = parse_sizes(arguments.shapes, arguments.dims);
    const ir::Model loaded = model;
    const shapes::HiddenNames hidden = shapes::apply(model, request);
    const ir::Model original = model;
    converting::Conversion conversion = arguments.conversion;
    conversion.progress = progress_meter();
    const converting::Converted converted = converting::convert(model, conversion);
    std::optional<Comparison> comparison;
    if (arguments.check)
        comparison = check(original, hidden, model, converted, arguments);
    // Every conversion starts with the standard rules, and it is they that reason about sizes.
    const auto simplify = [](ir::Model& other) { optimizing::apply_standard(other, Numerics::rounding, false); };
    const driver::Assumptions assumptions = driver::assumptions(loaded, request, simplify);
    const Summary before = summarize(original.graph);
    const Summary after = summarize(model.graph);
    shapes::restore_names(model.graph, hidden);
    const std::size_t written = io::save(model, arguments.output);

    if (arguments.json) {
        Json json = to_json(converted, before, after);
        json["file_bytes"] = written;
        json["assumptions"] = assumptions;
        if (comparison)
            json["check"] = driver::to_json(*comparison);
        print_json(json);
        return 0;
    }
    print_changes(before, after);
    if (!converted.report.fired.empty() || converted.channels_last.empty())
        print_report(converted.report);
    print_assumptions(assumptions);
    if (comparison)
        print_errors(*comparison);
    print("");
    for (const std::string& name : converted.channels_last)
        print(cat("The input ", quote(name), " is now channels-last."));
    for (const std::string& line : converted.notes)
        print(line);
    print(cat("Wrote ", plain(arguments.output), " (", size_text(static_cast<double>(written)), ')'));
    return 0;
}

} // namespace

void define_convert(Command& command) {
    Arguments& arguments = command.runs(convert);
    converting::Conversion& asked = arguments.conversion;
    command.describe("Lower a model's precision, pad its channels, or change its input layout",
                     "Examples:\n"
                     "  reweave convert in.onnx -o out.onnx --fp16 --pad-channels 8 --check\n"
                     "  reweave convert in.onnx -o out.onnx --int8 --calibrate samples --keep Gemm");
    command.option({"MODEL", "", "A .onnx, .onnxtxt or .textproto file", true}, arguments.model);
    command.option({"-o,--output", "OUT", "Where to write the result; it may be MODEL", true}, arguments.output);
    command.flag("--fp16", asked.fp16, "Compute in half precision, except where values may overflow");
    command.flag("--int8", asked.int8, "Quantise to QDQ form, with per-channel weights");
    command.option({"--calibrate", "DIR", "One sample (NAME.npy or input_<i>.pb), or a subfolder for each"},
                   asked.calibration);
    command.flag("--symmetric", asked.symmetric, "Quantise activations to i8 around zero, in place of u8");
    command.option({"--keep", "OP_OR_NODE", "Leave this operator or node as it is"}, asked.keep);
    command.option({"--pad-channels", "N", "Pad channels and matrix dimensions to multiples of N"}, asked.pad_channels,
                   1, 256);
    command.flag("--nhwc-inputs", asked.nhwc_inputs, "Take images channels-last");
    command.flag("--fix-strides", asked.fix_strides, "Subsample before a strided 1x1 convolution");
    command.sizes(arguments.shapes, arguments.dims);
    define_assumptions(command, arguments.assumed);
    command.flag("--check", arguments.check, "Run both models, and report the error");
    command.option({"--inputs", "DIR", "Inputs of MODEL for --check; default: the first sample, or seeded"},
                   arguments.inputs);
    command.flag("--json", arguments.json, "Print JSON");
}

} // namespace reweave::cli
