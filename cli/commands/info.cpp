#include "command.hpp"
#include "console.hpp"
#include "io/io.hpp"
#include "json.hpp"
#include "reports.hpp"
#include "shapes.hpp"
#include "support/text.hpp"
#include "tools/driver/inspection.hpp"

namespace reweave::cli {
namespace {

struct Arguments {
    std::string model;
    std::vector<std::string> shapes, dims;
    bool json = false;
};

std::string type_text(const ir::Facts& facts) {
    const bool has_dims = facts.kind == ir::Facts::Kind::tensor && facts.shape.has_rank();
    return plain(has_dims ? cat(facts.dtype, '[', join(facts.shape.dims(), ", ", driver::dim_text), ']')
                          : to_string(facts));
}

void print_info(const driver::Info& info) {
    const Summary& summary = info.summary;
    const auto opset_text = [](const ir::Opset& opset) { return cat(plain(opset.domain), ' ', opset.version); };
    std::vector<std::vector<std::string>> rows{
        {"IR version", cat(info.ir_version)},
        {"opsets", join(info.opsets, ", ", opset_text)},
        {"nodes", cat(summary.nodes)},
        {"parameters", cat(amount_text(static_cast<double>(summary.parameters)), " (",
                           size_text(static_cast<double>(summary.parameter_bytes)),
                           info.external_data ? ", with external data)" : ")")},
        {"arithmetic",
         cat(amount_text(summary.flops), summary.flops < 1000 ? " " : "", "FLOP",
             info.assumed.empty() ? "" : " with " + plain(join(info.assumed)),
             summary.is_static ? "" : ", guessing at the open sizes; --shape and --dim fix those of the inputs")},
    };
    if (info.functions > 0)
        rows.push_back({"functions", cat(info.functions)});
    print_table(rows, "ll");

    rows = {{}};
    for (const driver::Interface::End& input : info.interface.inputs)
        rows.push_back({"input", plain(input.name), type_text(input.facts), input.has_default ? "has a default" : ""});
    for (const driver::Interface::End& output : info.interface.outputs)
        rows.push_back({"output", plain(output.name), type_text(output.facts)});
    print_table(rows, "llll");

    rows = {{}, {"operator", "nodes", "arithmetic"}};
    for (const Tally& tally : summary.operators)
        rows.push_back({plain(tally.op), cat(tally.nodes),
                        tally.flops > 0 ? fixed_text(100 * tally.flops / summary.flops, 1) + "%" : "-"});
    print_table(rows, "lrr");
}

int info(const Arguments& arguments) {
    const driver::Info found =
        driver::describe_model(io::load(arguments.model), parse_sizes(arguments.shapes, arguments.dims));
    if (arguments.json)
        print_json(to_json(found));
    else
        print_info(found);
    return 0;
}

} // namespace

void define_info(Command& command) {
    Arguments& arguments = command.runs(info);
    command.describe("Show a model's inputs, outputs, opsets, operators, parameters and arithmetic",
                     "Examples:\n"
                     "  reweave info model.onnx\n"
                     "  reweave info model.onnx --dim batch=1 --json");
    command.option({"MODEL", "", "A .onnx, .onnxtxt or .textproto file", true}, arguments.model);
    command.sizes(arguments.shapes, arguments.dims);
    command.flag("--json", arguments.json, "Print JSON");
}

} // namespace reweave::cli
