#include "command.hpp"
#include "console.hpp"
#include "gates.hpp"
#include "io/io.hpp"
#include "json.hpp"
#include "reports.hpp"
#include "rule_options.hpp"
#include "shapes.hpp"
#include "support/text.hpp"
#include "tools/driver/comparison.hpp"

namespace reweave::cli {
namespace {

struct Arguments {
    std::string first, second;
    std::vector<std::string> shapes, dims, rules;
    driver::CompareRequest request;
    bool json = false;
};

void print_layers(std::span<const comparing::LayerError> layers) {
    constexpr std::size_t most_shown = 20;
    std::vector<std::vector<std::string>> rows{{"layer", "operator", "own error"}};
    for (const comparing::LayerError& layer : layers.first(std::min(layers.size(), most_shown)))
        if (layer.own_error > 0)
            rows.push_back({quote(layer.name), plain(layer.op), comparing::error_text(layer.own_error)});
    if (rows.size() > 1)
        print_table(rows, "llr");
    print(rows.size() > 1 ? cat("The worst ", rows.size() - 1, " of ", layers.size(), " layers.\n")
                          : cat("None of the ", layers.size(), " layers that both models name adds an error.\n"));
}

int compare(const Arguments& arguments) {
    driver::CompareRequest request = arguments.request;
    request.sizes = parse_sizes(arguments.shapes, arguments.dims);
    request.progress = progress_meter();
    const std::vector<matching::Compiled> rules = load_rule_sets(arguments.rules);
    ir::Model first = io::load(arguments.first);
    const driver::CompareResult done = compare_pair(std::move(first), io::load(arguments.second), rules, request);
    const Comparison& comparison = done.comparison;
    if (arguments.json) {
        print_json(to_json(done));
    } else {
        if (done.layers)
            print_layers(*done.layers);
        print_comparison(comparison);
        print(verdict(comparison));
    }
    if (const std::string failure = failed_limit(request.gates, comparison); !failure.empty())
        note(failure);
    return comparison.agrees() ? 0 : 1;
}

} // namespace

void define_compare(Command& command) {
    Arguments& arguments = command.runs(compare);
    command.describe("Run two models on the same inputs, and name the first value that differs",
                     "Floats agree within atol + rtol * the tensor's largest magnitude; other types must be equal.\n"
                     "rtol is 1e-4 by default, and more for 16-bit floats. Given alone, --min-cosine decides alone.\n"
                     "The exit status is 1 if an output differs.\n\n"
                     "Examples:\n"
                     "  reweave compare model.onnx optimized.onnx\n"
                     "  reweave compare model.onnx fp16.onnx --inputs samples/ --rtol 0.01\n"
                     "  reweave compare model.onnx int8.onnx --inputs samples/ --layers");
    command.option({"MODEL", "", "The model whose results are taken as right", true}, arguments.first);
    command.option({"OTHER", "", "The model to judge", true}, arguments.second);
    command.option(
        {"--inputs", "DIR", "One sample (NAME.npy or input_<i>.pb), or a subfolder for each; default: seeded"},
        arguments.request.inputs.folder);
    command.option({"--shape", "NAME=1x3x224x224", "The shape of a seeded input"}, arguments.shapes);
    command.option({"--dim", "NAME=SIZE", "The size of a named dimension in the seeded inputs"}, arguments.dims);
    command.flag("--layers", arguments.request.layers, "Rank the layers by the error that each adds by itself");
    define_extern_ops(command, arguments.rules);
    define_tolerances(command, arguments.request.gates);
    command.flag("--json", arguments.json, "Print JSON");
}

} // namespace reweave::cli
