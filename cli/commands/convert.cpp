#include "command.hpp"
#include "console.hpp"
#include "gates.hpp"
#include "io/io.hpp"
#include "json.hpp"
#include "reports.hpp"
#include "rule_options.hpp"
#include "shapes.hpp"
#include "support/text.hpp"
#include "tools/driver/conversion.hpp"

namespace reweave::cli {
namespace {

struct Arguments {
    std::string model, output;
    std::vector<std::string> rules, parameters, shapes, dims;
    driver::ConvertRequest request;
    bool json = false;
};

driver::ConvertRequest request_of(const Arguments& arguments) {
    driver::ConvertRequest request = arguments.request;
    refuse_usage(usage_fault(request));
    request.shapes.sizes = parse_sizes(arguments.shapes, arguments.dims);
    request.conversion.options.parameters = parse_parameters(arguments.parameters);
    request.conversion.options.progress = progress_meter();
    return request;
}

void print_errors(const Comparison& comparison) {
    std::vector<std::vector<std::string>> rows{{}, {"output", "largest error", "cosine", ""}};
    for (const comparing::Difference& output : comparison.outputs)
        rows.push_back({quote(output.name), cat(static_cast<float>(output.max_error)), fixed_text(output.cosine, 6),
                        output.resized.empty() ? "" : "its length moved: " + output.resized});
    print_table(rows, "lrrl");
}

void print_remarks(const converting::Converted& converted) {
    if (!converted.kept.empty())
        print("\nKept in floats, worst first:");
    for (const std::string& name : converted.kept)
        print("  " + plain(name));
    print("");
    for (const std::string& name : converted.channels_last)
        print(cat("The input ", quote(name), " is now channels-last."));
    for (const std::string& line : converted.notes)
        print(line);
    for (const auto& [name, sentence] : converted.why)
        print(sentence);
}

int convert(const Arguments& arguments) {
    const driver::ConvertRequest request = request_of(arguments);
    const std::vector<matching::Compiled> own = load_rule_sets(arguments.rules);
    ir::Model model = io::load(arguments.model);
    const driver::ConvertResult done = convert_model(model, own, request);
    const std::size_t written = io::save(model, arguments.output);

    if (arguments.json) {
        Json json = to_json(done);
        json["file_bytes"] = written;
        print_json(json);
        return 0;
    }
    print_changes(done.before, done.after);
    if (!done.converted.report.fired.empty())
        print_report(done.converted.report);
    print_assumptions(done.assumptions);
    if (done.comparison)
        print_errors(*done.comparison);
    print_remarks(done.converted);
    print(cat("Wrote ", plain(arguments.output), " (", size_text(static_cast<double>(written)), ')'));
    return 0;
}

} // namespace

void define_convert(Command& command) {
    Arguments& arguments = command.runs(convert);
    driver::ConvertRequest& request = arguments.request;
    converting::Conversion& asked = request.conversion;
    command.describe("Lower a model's precision, pad its channels, or change its input layout",
                     "With --calibrate, --min-cosine keeps as few layers in floats as reach it.\n\n"
                     "Examples:\n"
                     "  reweave convert in.onnx -o out.onnx --fp16 --pad-channels 8 --check\n"
                     "  reweave convert in.onnx -o out.onnx --int8 --calibrate samples --min-cosine 0.99\n"
                     "  reweave convert in.onnx -o out.onnx --int8 --dynamic --embeddings --keep '/head/*'");
    command.option({"MODEL", "", "A .onnx, .onnxtxt or .textproto file", true}, arguments.model);
    command.option({"-o,--output", "OUT", "Where to write the result; it may be MODEL", true}, arguments.output);
    command.flag("--fp16", asked.fp16, "Compute in half precision, except where range or digits are needed");
    command.flag("--int8", asked.int8, "Quantise to QDQ form, with per-channel weights");
    command.flag("--dynamic", asked.dynamic, "With --int8: take ranges as the model runs, and need no samples");
    command.flag("--int4", asked.int4, "Store the weights of matrix products in four bits");
    command.option({"--block", "N", "The weights that share a step under --int4; 32 by default"}, asked.block, 16, 256);
    command.flag("--embeddings", asked.embeddings, "Quantise the tables that a Gather reads");
    command.option({"--calibrate", "DIR", "One sample (NAME.npy or input_<i>.pb), or a subfolder for each"},
                   request.calibrate.folder);
    command.choice({"--ranges", "METHOD", "How --int8 takes a range from the samples; minmax by default"},
                   request.ranges, driver::range_methods());
    command.option({"--percentile", "P", "Clip what is beyond this percentile; 99.99 for --ranges percentile"},
                   request.percentile, 100);
    command.flag("--symmetric", asked.quantisation.symmetric, "Quantise activations to i8 around zero, in place of u8");
    command.flag("--full-range", asked.quantisation.full_range, "Let i8 weights reach 127; wrong on x86 without VNNI");
    command.option({"--keep", "GLOB", "Leave these operators, nodes or values as they are"}, asked.keep);
    command.option({"--force", "GLOB", "Convert these, even where that looks unsafe"}, asked.force);
    command.option({"--why", "NODE", "Say what held this node in f32"}, asked.why);
    command.option({"--pad-channels", "N", "Pad channels and matrix dimensions to multiples of N"}, asked.pad_channels,
                   1, 256);
    command.flag("--nhwc-inputs", asked.nhwc_inputs, "Take images channels-last");
    command.flag("--fix-strides", asked.fix_strides, "Subsample before a strided 1x1 convolution");
    command.option({"--opset", "N", "Move the model to this opset first"}, asked.opset, 7, 1000);
    command.option({"-r,--rules", "RULES", "A .rules or .rwa file, applied before the standard rules"},
                   arguments.rules);
    command.option({"--param", "NAME=VALUE", "Set a param of those rules"}, arguments.parameters);
    command.list({"--skip", "A,B", "Leave out these rules"}, asked.options.skip);
    command.numerics(asked.options.numerics);
    command.sizes(arguments.shapes, arguments.dims);
    define_assumptions(command, request.shapes);
    command.flag("--check", request.check, "Run both models, and report the error");
    command.option({"--inputs", "DIR", "Samples for --check; default: those of --calibrate, or a seeded one"},
                   request.inputs.folder);
    define_gates(command, request.gates);
    command.flag("--json", arguments.json, "Print JSON");
}

} // namespace reweave::cli
