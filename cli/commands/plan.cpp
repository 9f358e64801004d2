#include "command.hpp"
#include "console.hpp"
#include "json.hpp"
#include "shapes.hpp"

#include "fusion/partition.hpp"
#include "io/io.hpp"
#include "support/text.hpp"

namespace reweave::cli {
namespace {

struct Arguments {
    std::string model, fusion = "full";
    std::vector<std::string> shapes, dims;
    Numerics numerics = Numerics::rounding;
    int threads = 0;
    bool json = false;
};

void print_json(const fusion::PlannedModel& planned) {
    Json kernels = Json::array();
    for (const fusion::FusionGroup& group : planned.plan.groups)
        kernels.push_back({{"nodes", operator_names(planned.graph, group)},
                           {"flops", static_cast<std::int64_t>(std::min(group.flops, 9e18))},
                           {"bytes", static_cast<std::int64_t>(std::min(group.bytes, 9e18))},
                           {"method", describe(planned.plan, group)},
                           {"reason", group.reason}});
    print(driver::json_text({{"kernels", kernels}, {"deferred", planned.deferred}}));
}

void print_text(const fusion::PlannedModel& planned) {
    std::vector<std::vector<std::string>> rows{{"#", "operators", "method", "MFLOP", "traffic", "ends because"}};
    double flops = 0, bytes = 0;
    for (const fusion::FusionGroup& group : planned.plan.groups) {
        rows.push_back({cat(rows.size()), join(operator_names(planned.graph, group), " "),
                        describe(planned.plan, group), fixed_text(group.flops / 1e6, 1), size_text(group.bytes),
                        group.reason});
        flops += group.flops;
        bytes += group.bytes;
    }
    print_table(rows, "rllrrl");
    print(cat(planned.plan.groups.size(), " kernels, ", fixed_text(flops / 1e9, 2), " GFLOP, ", size_text(bytes),
              " moved"));
    if (!planned.deferred.empty())
        print(cat("left until the data is known: ", join(planned.deferred)));
}

int plan(const Arguments& arguments) {
    ir::Model model = io::load(arguments.model);
    apply_shapes(model, arguments.shapes, arguments.dims);
    for (const ir::ValueId id : model.graph.inputs())
        if (const ir::Value& input = model.graph[id]; input.facts.shape.has_rank() && !input.facts.shape.is_static())
            note(cat("input ", quote(input.name), " is ", input.facts,
                     "; open sizes count as 1 unless --shape or --dim gives them"));
    const fusion::Options options{fusion::host_machine(arguments.threads), *parse_fusion(arguments.fusion),
                                  arguments.numerics};
    (arguments.json ? print_json : print_text)(fusion::plan_model(std::move(model), options));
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
    command.numerics(arguments.numerics);
    command.flag("--json", arguments.json, "Print JSON");
}

} // namespace reweave::cli
