#include "command.hpp"
#include "console.hpp"
#include "json.hpp"
#include "rule_options.hpp"
#include "shapes.hpp"

#include "codegen/code.hpp"
#include "fusion/print.hpp"
#include "fusion/summary.hpp"
#include "support/text.hpp"

namespace reweave::cli {
namespace {

struct Arguments {
    std::string model, fusion = "full", emit;
    std::vector<std::string> shapes, dims, rules;
    Numerics numerics = Numerics::rounding;
    int threads = 0;
    bool json = false;
};

void print_json(const std::vector<fusion::PlannedKernel>& planned, const std::vector<std::string>& deferred) {
    Json kernels = Json::array();
    for (const fusion::PlannedKernel& kernel : planned)
        kernels.push_back({{"nodes", kernel.operators},
                           {"flops", static_cast<std::int64_t>(std::min(kernel.flops, 9e18))},
                           {"bytes", static_cast<std::int64_t>(std::min(kernel.bytes, 9e18))},
                           {"cycles", static_cast<std::int64_t>(std::min(kernel.cycles, 9e18))},
                           {"method", kernel.method},
                           {"reason", kernel.reason}});
    print(driver::json_text({{"kernels", kernels}, {"deferred", deferred}}));
}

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
    if (arguments.json && !arguments.emit.empty())
        fail<UsageError>("--emit prints text, so it cannot go with --json");
    ir::Model model = load_model(arguments.model, arguments.rules);
    apply_shapes(model, arguments.shapes, arguments.dims);
    for (const ir::ValueId id : model.graph.inputs())
        if (const ir::Value& input = model.graph[id]; input.facts.shape.has_rank() && !input.facts.shape.is_static())
            note(cat("input ", quote(input.name), " is ", input.facts,
                     "; the plan serves every size, and its figures count open ones as 1"));
    const fusion::Options options{fusion::host_machine(arguments.threads), *parse_fusion(arguments.fusion),
                                  arguments.numerics};
    const fusion::PlannedGraph planned = fusion::plan_model(std::move(model), options);
    if (arguments.emit.empty())
        (arguments.json ? print_json : print_text)(kernels_of(planned), deferred_operators(planned));
    else
        print(arguments.emit == "program" ? to_string(planned.plan.program) : codegen::listing(planned.plan));
    return 0;
}

} // namespace

void define_plan(Command& command) {
    command.describe(
        "Show the kernels that a model would run as, and why each ends where it does",
        "reweave plan model.onnx --shape input=1x3x224x224\nreweave plan model.onnx --fusion classic --json");
    Arguments& arguments = command.runs(plan);
    command.option({"MODEL", "", "The model", true}, arguments.model);
    command.choice({"--fusion", "SCHEME", "none, classic (TVM's scheme) or full (the default)"}, arguments.fusion,
                   {"none", "classic", "full"});
    command.option({"--shape", "NAME=1x3x224x224", "The shape of an input"}, arguments.shapes);
    command.option({"--dim", "NAME=N", "The size of a named dimension"}, arguments.dims);
    command.option({"--threads", "N", "Plan for this many threads (default: one for each core)"}, arguments.threads, 1,
                   1024);
    define_extern_ops(command, arguments.rules);
    command.numerics(arguments.numerics);
    command.choice(
        {"--emit", "FORM", "Print the primitives and their guards (program), or each kernel's LLVM IR (llvm)"},
        arguments.emit, {"program", "llvm"});
    command.flag("--json", arguments.json, "Print JSON");
}

} // namespace reweave::cli
