#include "command.hpp"
#include "console.hpp"
#include "io/io.hpp"
#include "json.hpp"
#include "rule_options.hpp"
#include "shapes.hpp"
#include "support/text.hpp"
#include "tools/driver/planning.hpp"

namespace reweave::cli {
namespace {

struct Arguments {
    std::string model;
    std::vector<std::string> shapes, dims, rules;
    driver::PlanRequest request;
    bool json = false;
};

void print_text(const std::vector<fusion::PlannedKernel>& kernels, const std::vector<std::string>& deferred) {
    std::vector<std::vector<std::string>> rows{{"#", "operators", "method", "MFLOP", "traffic", "ends because"}};
    double flops = 0, bytes = 0;
    for (const fusion::PlannedKernel& kernel : kernels) {
        rows.push_back({cat(rows.size()), join(kernel.operators, " "), kernel.method, fixed_text(kernel.flops / 1e6, 1),
                        size_text(kernel.bytes), kernel.reason});
        flops += kernel.flops;
        bytes += kernel.bytes;
    }
    print_table(rows, "rllrrl");
    print(cat(kernels.size(), " kernels, ", fixed_text(flops / 1e9, 2), " GFLOP, ", size_text(bytes), " moved"));
    if (!deferred.empty())
        print(cat("with plans of their own: ", join(deferred)));
}

int plan(const Arguments& arguments) {
    driver::PlanRequest request = arguments.request;
    if (arguments.json && !request.emit.empty())
        fail<UsageError>("--emit prints text, so it cannot go with --json");
    request.sizes = parse_sizes(arguments.shapes, arguments.dims);
    const std::vector<matching::Compiled> rules = load_rule_sets(arguments.rules);
    const driver::PlanResult done = plan_kernels(io::load(arguments.model), rules, request);
    for (const std::string& line : done.notes)
        note(line);
    if (arguments.json)
        print_json(to_json(done));
    else if (request.emit.empty())
        print_text(done.kernels, done.deferred);
    else
        print(done.listing);
    return 0;
}

} // namespace

void define_plan(Command& command) {
    command.describe(
        "Show the kernels that a model would run as, and why each ends where it does",
        "reweave plan model.onnx --shape input=1x3x224x224\nreweave plan model.onnx --fusion classic --json");
    Arguments& arguments = command.runs(plan);
    driver::PlanRequest& request = arguments.request;
    command.option({"MODEL", "", "The model", true}, arguments.model);
    command.choice({"--fusion", "SCHEME", "none, classic (TVM's scheme) or full (the default)"}, request.fusion,
                   {"none", "classic", "full"});
    command.option({"--shape", "NAME=1x3x224x224", "The shape of an input"}, arguments.shapes);
    command.option({"--dim", "NAME=N", "The size of a named dimension"}, arguments.dims);
    command.option({"--threads", "N", "Plan for this many threads (default: one for each core)"}, request.threads, 1,
                   1024);
    define_extern_ops(command, arguments.rules);
    command.numerics(request.numerics);
    command.choice(
        {"--emit", "FORM", "Print the primitives and their guards (program), or each kernel's LLVM IR (llvm)"},
        request.emit, {"program", "llvm"});
    command.flag("--json", arguments.json, "Print JSON");
}

} // namespace reweave::cli
