#include "rewrite/optimize.hpp"

#include "command.hpp"
#include "comparison.hpp"
#include "console.hpp"
#include "json.hpp"
#include "onnx/io.hpp"
#include "onnx/opset.hpp"
#include "rewrite/standard.hpp"
#include "rule_options.hpp"
#include "shapes.hpp"
#include "summary.hpp"
#include "support/text.hpp"

namespace reweave::cli {
namespace {

struct Arguments {
    std::string model, output, inputs;
    std::vector<std::string> rules, shapes, dims, parameters;
    Options options;
    int opset = 0;
    bool no_std = false, check = false, trace = false, json = false;
};

Report apply_rules(ir::Model& model, const std::vector<matching::Compiled>& own, const Arguments& arguments) {
    std::vector<const matching::Compiled*> sets;
    sets.reserve(own.size() + 1);
    for (const matching::Compiled& rules : own)
        sets.push_back(&rules);
    if (!arguments.no_std)
        sets.push_back(rewriting::shipped().get());
    Options options = arguments.options;
    options.parameters = parse_parameters(arguments.parameters);
    options.simplify = !arguments.no_std;
    options.progress = progress_meter();
    if (arguments.trace)
        options.trace = note;
    return rewriting::optimize(model, sets, options);
}

Json to_json(const Report& report, const Summary& before, const Summary& after) {
    Json fired = Json::object();
    for (const auto& [name, count] : report.fired)
        fired.set(name, count);
    Json blocked = Json::object();
    for (const auto& [name, reason] : report.blocked)
        blocked.set(name, reason);
    Json json = Json::object();
    json.set("nodes_before", before.nodes).set("nodes_after", after.nodes);
    json.set("fired", std::move(fired)).set("blocked", std::move(blocked)).set("rewrite_ms", report.rewrite_ms);
    json.set("folded", report.folded).set("merged", report.merged);
    json.set("flops_before", before.flops).set("flops_after", after.flops);
    json.set("bytes_before", before.traffic).set("bytes_after", after.traffic);
    json.set(
        "search",
        Json::object().set("end", report.search_end).set("gains", report.search_gains).set("ms", report.search_ms));
    return json;
}

int optimize(const Arguments& arguments) {
    if (!arguments.inputs.empty() && !arguments.check)
        fail<UsageError>("--inputs goes with --check");
    std::vector<matching::Compiled> own;
    own.reserve(arguments.rules.size());
    for (const std::string& path : arguments.rules)
        own.push_back(load_rules(path));

    ir::Model model = io::load(arguments.model);
    apply_shapes(model, arguments.shapes, arguments.dims);
    const std::optional<ir::Model> original = arguments.check ? std::optional(model) : std::nullopt;
    const Summary before = summarize(model.graph);
    if (arguments.opset != 0)
        io::convert_opset(model, arguments.opset);
    const Report report = apply_rules(model, own, arguments);
    Summary after = summarize(model.graph);
    after.nodes = report.nodes_after;

    std::optional<Comparison> comparison;
    if (original)
        comparison = compare_models(*original, model, shared_feeds(*original, model, arguments.inputs));
    // Lossy rules change results on purpose, so their error is shown but does not fail the check.
    if (comparison && !comparison->agrees() && arguments.options.numerics != Numerics::lossy)
        fail("the check failed, so nothing was written: ", verdict(*comparison));
    const std::size_t written = io::save(model, arguments.output);

    if (arguments.json) {
        Json json = to_json(report, before, after);
        if (comparison)
            json.set("check", to_json(*comparison));
        print(json.dump());
        return 0;
    }
    print_changes(before, after);
    print_report(report);
    if (comparison) {
        print("");
        print_comparison(*comparison);
    }
    print(cat("\nWrote ", plain(arguments.output), " (", size_text(static_cast<double>(written)), ')'));
    return 0;
}

} // namespace

void define_optimize(Command& command) {
    Arguments& arguments = command.runs(optimize);
    command.describe("Rewrite a model with the standard rules, and with your own",
                     "Examples:\n"
                     "  reweave optimize in.onnx -o out.onnx --check\n"
                     "  reweave optimize in.onnx -o out.onnx --opset 23 --dim batch=1\n"
                     "  reweave optimize in.onnx -o out.onnx -r my.rules --no-std --trace");
    command.option({"MODEL", "", "A .onnx, .onnxtxt or .textproto file", true}, arguments.model);
    command.option({"-o,--output", "OUT", "Where to write the result; it may be MODEL", true}, arguments.output);
    command.option({"-r,--rules", "RULES", "A .rules or .rwa file, applied before the standard rules"},
                   arguments.rules);
    command.flag("--no-std", arguments.no_std, "Leave out the standard rules and laws, folding and merging");
    command.list({"--only", "A,B", "Apply only these rules and laws"}, arguments.options.only);
    command.list({"--skip", "A,B", "Leave out these rules and laws"}, arguments.options.skip);
    command.numerics(arguments.options.numerics);
    command.option({"--opset", "N", "Move the model to this opset first"}, arguments.opset, 1, 1000);
    command.option({"--shape", "NAME=1x3x224x224", "Fix the shape of an input"}, arguments.shapes);
    command.option({"--dim", "NAME=SIZE", "Fix a named dimension"}, arguments.dims);
    command.option({"--param", "NAME=VALUE", "Set a rule file's param; for a table, VALUE is a JSON file"},
                   arguments.parameters);
    command.flag("--check", arguments.check, "Run both models, and write nothing if they disagree");
    command.option({"--inputs", "DIR", "Inputs for --check, as NAME.npy or input_<i>.pb; default: seeded"},
                   arguments.inputs);
    command.flag("--trace", arguments.trace, "List each rewrite on standard error");
    command.flag("--json", arguments.json, "Print JSON");
}

} // namespace reweave::cli
