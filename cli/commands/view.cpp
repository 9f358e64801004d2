#include "command.hpp"
#include "console.hpp"
#include "io/io.hpp"
#include "rule_options.hpp"
#include "shapes.hpp"
#include "support/text.hpp"
#include "tools/driver/picture.hpp"

namespace reweave::cli {
namespace {

struct Arguments {
    std::string model, output, against;
    std::vector<std::string> rules, shapes, dims, parameters, around;
    int depth = driver::ViewRequest().depth;
    Numerics numerics = Numerics::rounding;
    bool plan = false;
};

std::string file_name(const std::string& path) {
    return path.substr(path.rfind('/') + 1);
}

int view(const Arguments& arguments) {
    try {
        driver::require_picture_path(arguments.output);
    } catch (const Error& error) {
        throw UsageError(error.what());
    }
    driver::ViewRequest request{
        .title = file_name(arguments.model),
        .shapes = {parse_sizes(arguments.shapes, arguments.dims)},
        .options = {.numerics = arguments.numerics, .parameters = parse_parameters(arguments.parameters)},
        .plan = arguments.plan,
        .around = arguments.around,
        .depth = arguments.depth};
    request.rules = load_rule_sets(arguments.rules);
    if (!arguments.against.empty()) {
        request.against = io::load(arguments.against);
        request.title += " against " + file_name(arguments.against);
    }
    const std::string summary = write_picture(io::load(arguments.model), std::move(request), arguments.output);
    print(cat("Wrote ", plain(arguments.output), ": ", summary));
    return 0;
}

} // namespace

void define_view(Command& command) {
    Arguments& arguments = command.runs(view);
    command.describe("Draw a model as a page to pan, zoom and search, or as SVG or DOT",
                     "Examples:\n"
                     "  reweave view model.onnx -o model.html\n"
                     "  reweave view model.onnx -r my.rules -o matches.html\n"
                     "  reweave view model.onnx --around /layer.3/Softmax -o part.svg\n"
                     "  reweave view optimized.onnx --against model.onnx -o changes.html\n"
                     "  reweave view model.onnx --plan --dim batch=1 -o kernels.svg");
    command.option({"MODEL", "", "A .onnx, .onnxtxt or .textproto file", true}, arguments.model);
    command.option({"-o,--output", "OUT", "A .html, .svg or .dot file", true}, arguments.output);
    command.option({"--against", "OTHER", "Mark what was added, changed and removed since this model"},
                   arguments.against);
    command.option({"-r,--rules", "RULES", "Mark the matches of a .rules or .rwa file"}, arguments.rules);
    command.flag("--plan", arguments.plan, "Draw the graph that `run` compiles, coloured by kernel");
    command.option({"--around", "NODE", "Draw only what is near this node or value"}, arguments.around);
    command.option({"--depth", "N", "How many edges above and below it count as near (default 4)"}, arguments.depth, 0,
                   1'000'000);
    command.sizes(arguments.shapes, arguments.dims);
    command.option({"--param", "NAME=VALUE", "Set a rule file's param"}, arguments.parameters);
    command.numerics(arguments.numerics);
}

} // namespace reweave::cli
