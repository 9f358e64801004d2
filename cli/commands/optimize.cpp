#include "command.hpp"
#include "console.hpp"
#include "gates.hpp"
#include "io/io.hpp"
#include "json.hpp"
#include "reports.hpp"
#include "rule_options.hpp"
#include "shapes.hpp"
#include "support/file.hpp"
#include "support/text.hpp"
#include "tools/driver/optimization.hpp"
#include "tools/view/trace.hpp"

#include <charconv>
#include <filesystem>
#include <utility>

namespace reweave::cli {
namespace {

struct Arguments {
    std::string model, output, trace;
    std::vector<std::string> rules, parameters, shapes, dims, expect;
    driver::OptimizeRequest request;
    bool json = false;
};

driver::Expectation parse_expectation(const std::string& text) {
    const std::size_t equals = text.find('=');
    if (equals == std::string::npos)
        return {text, {}};
    std::size_t times = 0;
    const auto [end, error] = std::from_chars(text.data() + equals + 1, text.data() + text.size(), times);
    if (error != std::errc() || end != text.data() + text.size())
        fail<UsageError>("--expect takes RULE or RULE=N, not ", quote(text));
    return {text.substr(0, equals), times};
}

void print_unused(const driver::Unused& unused, const Report& report) {
    std::string_view heading = "\nNever fired:\n";
    for (const auto& [name, reason] : unused)
        if (!report.blocked.contains(name)) // those have their own list
            print(cat(std::exchange(heading, ""), "  ", name, ": ", reason));
}

int optimize(const Arguments& arguments) {
    driver::OptimizeRequest request = arguments.request;
    refuse_usage(usage_fault(request));
    request.shapes.sizes = parse_sizes(arguments.shapes, arguments.dims);
    request.options.parameters = parse_parameters(arguments.parameters);
    request.options.progress = progress_meter();
    for (const std::string& text : arguments.expect)
        request.expect.push_back(parse_expectation(text));
    view::Trace trace(std::filesystem::path(arguments.model).filename());
    const bool has_page = has_extension(arguments.trace, ".html");
    if (has_page)
        request.options.observe = [&](const rewriting::Step& step) { trace.add(step); };
    else if (arguments.trace == "true")
        request.options.trace = note;
    else if (!arguments.trace.empty() && arguments.trace != "false")
        fail<UsageError>("--trace takes a .html file, or nothing, not ", quote(arguments.trace));
    const std::vector<matching::Compiled> own = load_rule_sets(arguments.rules);

    ir::Model model = io::load(arguments.model);
    const driver::Optimization done = optimize_model(model, own, request);
    for (const std::string& warning : done.warnings)
        note("warning: " + warning);
    const std::size_t written = driver::save_with_page(model, arguments.output, trace, has_page ? arguments.trace : "");

    if (arguments.json) {
        print_json(to_json(done));
        return 0;
    }
    print_changes(done.before, done.after);
    print_report(done.report);
    print_unused(done.unused, done.report);
    print_assumptions(done.assumptions);
    if (done.comparison) {
        print("");
        print_comparison(*done.comparison);
    }
    print(cat("\nWrote ", plain(arguments.output), " (", size_text(static_cast<double>(written)), ')'));
    if (has_page)
        print(cat("Wrote ", plain(arguments.trace), ": ", trace.summary()));
    return 0;
}

} // namespace

void define_optimize(Command& command) {
    Arguments& arguments = command.runs(optimize);
    driver::OptimizeRequest& request = arguments.request;
    command.describe("Rewrite a model with the standard rules, and with your own",
                     "Examples:\n"
                     "  reweave optimize in.onnx -o out.onnx --check\n"
                     "  reweave optimize in.onnx -o out.onnx --opset 23 --dim batch=1\n"
                     "  reweave optimize in.onnx -o out.onnx -r my.rules --no-std --trace steps.html\n"
                     "  reweave optimize in.onnx -o out.onnx -r my.rules --expect fuse=12 --forbid Erf");
    command.option({"MODEL", "", "A .onnx, .onnxtxt or .textproto file", true}, arguments.model);
    command.option({"-o,--output", "OUT", "Where to write the result; it may be MODEL", true}, arguments.output);
    command.option({"-r,--rules", "RULES", "A .rules or .rwa file, applied before the standard rules"},
                   arguments.rules);
    command.flag("--no-std", request.no_std, "Leave out the standard rules and laws, folding and merging");
    command.list({"--only", "A,B", "Apply only these rules, laws and phases"}, request.options.only);
    command.list({"--skip", "A,B", "Leave out these rules, laws and phases"}, request.options.skip);
    command.numerics(request.options.numerics);
    command.option({"--opset", "N", "Move the model to this opset first"}, request.opset, 1, 1000);
    command.choice({"--target", "RUNTIME", "End by making that runtime's own fused operators: onnxruntime"},
                   request.target, driver::targets());
    command.flag("--inline-functions", request.inline_functions,
                 "Replace each call of a local function by its nodes first");
    command.sizes(arguments.shapes, arguments.dims);
    define_assumptions(command, request.shapes);
    command.option(
        {"--param", "NAME=VALUE", "Set a rule file's param; for a table, VALUE is a JSON, .safetensors or .npz file"},
        arguments.parameters);
    command.flag("--check", request.check, "Run both models, and write nothing if they disagree");
    command.option({"--inputs", "DIR", "Samples for --check, as for compare; default: seeded"}, request.inputs.folder);
    command.list({"--expect", "RULE[=N]", "Fail unless the rule fires, or fires exactly N times"}, arguments.expect);
    define_gates(command, request.gates);
    command.flag_or_file({"--trace", "", "List each rewrite on standard error, or draw each in a page"},
                         arguments.trace, ".html");
    command.flag("--json", arguments.json, "Print JSON");
}

} // namespace reweave::cli
