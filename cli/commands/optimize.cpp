#include "command.hpp"
#include "console.hpp"
#include "io/io.hpp"
#include "json.hpp"
#include "reports.hpp"
#include "rule_options.hpp"
#include "shapes.hpp"
#include "support/text.hpp"
#include "tools/driver/optimization.hpp"

namespace reweave::cli {
namespace {

struct Arguments {
    std::string model, output;
    std::vector<std::string> rules, parameters, shapes, dims;
    driver::OptimizeRequest request;
    bool trace = false, json = false;
};

int optimize(const Arguments& arguments) {
    driver::OptimizeRequest request = arguments.request;
    if (!request.inputs.empty() && !request.check)
        fail<UsageError>("--inputs goes with --check");
    request.shapes.sizes = parse_sizes(arguments.shapes, arguments.dims);
    request.options.parameters = parse_parameters(arguments.parameters);
    request.options.progress = progress_meter();
    if (arguments.trace)
        request.options.trace = note;
    std::vector<matching::Compiled> own;
    own.reserve(arguments.rules.size());
    for (const std::string& path : arguments.rules)
        own.push_back(load_rules(path));

    ir::Model model = io::load(arguments.model);
    const driver::Optimization done = optimize_model(model, own, request);
    const std::size_t written = io::save(model, arguments.output);

    if (arguments.json) {
        print_json(to_json(done));
        return 0;
    }
    print_changes(done.before, done.after);
    print_report(done.report);
    print_assumptions(done.assumptions);
    if (done.comparison) {
        print("");
        print_comparison(*done.comparison);
    }
    print(cat("\nWrote ", plain(arguments.output), " (", size_text(static_cast<double>(written)), ')'));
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
                     "  reweave optimize in.onnx -o out.onnx -r my.rules --no-std --trace");
    command.option({"MODEL", "", "A .onnx, .onnxtxt or .textproto file", true}, arguments.model);
    command.option({"-o,--output", "OUT", "Where to write the result; it may be MODEL", true}, arguments.output);
    command.option({"-r,--rules", "RULES", "A .rules or .rwa file, applied before the standard rules"},
                   arguments.rules);
    command.flag("--no-std", request.no_std, "Leave out the standard rules and laws, folding and merging");
    command.list({"--only", "A,B", "Apply only these rules and laws"}, request.options.only);
    command.list({"--skip", "A,B", "Leave out these rules and laws"}, request.options.skip);
    command.numerics(request.options.numerics);
    command.option({"--opset", "N", "Move the model to this opset first"}, request.opset, 1, 1000);
    command.sizes(arguments.shapes, arguments.dims);
    define_assumptions(command, request.shapes);
    command.option({"--param", "NAME=VALUE", "Set a rule file's param; for a table, VALUE is a JSON file"},
                   arguments.parameters);
    command.flag("--check", request.check, "Run both models, and write nothing if they disagree");
    command.option({"--inputs", "DIR", "Inputs for --check, as NAME.npy or input_<i>.pb; default: seeded"},
                   request.inputs);
    command.flag("--trace", arguments.trace, "List each rewrite on standard error");
    command.flag("--json", arguments.json, "Print JSON");
}

} // namespace reweave::cli
