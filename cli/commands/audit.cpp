#include "command.hpp"
#include "console.hpp"
#include "io/io.hpp"
#include "json.hpp"
#include "shapes.hpp"
#include "support/text.hpp"
#include "tools/driver/inspection.hpp"

#include <algorithm>

namespace reweave::cli {
namespace {

struct Arguments {
    std::string model;
    std::vector<std::string> shapes, dims;
    bool json = false;
};

std::string percent(double flops, const converting::Audit& audit) {
    return fixed_text(100 * audit.share(flops), 1) + '%';
}

/// Each flag once.
void add_fixes(const converting::AuditedNode& node, std::vector<std::string>& fixes) {
    for (const converting::Miss& miss : node.misses)
        if (!miss.fix.empty() && std::ranges::count(fixes, miss.fix) == 0)
            fixes.push_back(miss.fix);
}

void print_audit(const converting::Audit& audit) {
    std::vector<std::vector<std::string>> rows{{"node", "operator", "type", "arithmetic", "verdict"}};
    std::vector<std::string> fixes;
    std::size_t ready = 0;
    const auto spell = [](const converting::Miss& miss) {
        return cat(miss.reason, " (", miss.fix.empty() ? "no flag fixes this" : miss.fix, ')');
    };
    for (const converting::AuditedNode& node : audit.nodes) {
        rows.push_back({plain(node.name), node.op, cat(node.dtype), percent(node.flops, audit),
                        node.misses.empty() ? "ready" : join(node.misses, "; ", spell)});
        ready += node.misses.empty() ? 1 : 0;
        add_fixes(node, fixes);
    }
    print_table(rows, "lllrl");
    print(cat("\nReady for Tensor Cores: ", percent(audit.ready_flops, audit), " of the arithmetic, in ", ready, " of ",
              audit.nodes.size(), " nodes."));
    if (!fixes.empty())
        print("To raise it, convert the original model with: " + join(fixes, " "));
    if (std::ranges::count(fixes, "--fp16") > 0 &&
        std::ranges::count(audit.nodes, DType::f16, &converting::AuditedNode::dtype) > 0)
        print("If that is how this model was made, what is still in f32 was left there for its range.");
    for (const std::string& line : audit.advice)
        print("Advice: " + line);
}

int audit(const Arguments& arguments) {
    const converting::Audit result =
        driver::audit_model(io::load(arguments.model), parse_sizes(arguments.shapes, arguments.dims));
    if (arguments.json)
        print_json(driver::to_json(result));
    else if (result.nodes.empty())
        print("The model has no convolution or matrix product to audit.");
    else
        print_audit(result);
    return 0;
}

} // namespace

void define_audit(Command& command) {
    Arguments& arguments = command.runs(audit);
    command.describe("Say which convolutions and matrix products are ready for Tensor Cores",
                     "Examples:\n  reweave audit model.onnx\n  reweave audit model.onnx --dim batch=8 --json");
    command.option({"MODEL", "", "A .onnx, .onnxtxt or .textproto file", true}, arguments.model);
    command.sizes(arguments.shapes, arguments.dims);
    command.flag("--json", arguments.json, "Print JSON");
}

} // namespace reweave::cli
