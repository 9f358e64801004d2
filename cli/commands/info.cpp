#include "command.hpp"
#include "console.hpp"
#include "io/io.hpp"
#include "json.hpp"
#include "reports.hpp"
#include "shapes.hpp"
#include "support/text.hpp"

#include <algorithm>

namespace reweave::cli {
namespace {

struct Arguments {
    std::string model;
    std::vector<std::string> shapes, dims;
    bool json = false;
};

struct Counts : Summary {
    /// The sizes that the arithmetic is counted at, such as "batch=1".
    std::vector<std::string> assumed;
};

/// Arithmetic is usually quoted for one sample, so a named first dimension of an input counts as 1.
Counts summarize_one_sample(const ir::Model& model) {
    std::vector<std::string> assumed;
    std::set<std::string> seen;
    for (const ir::ValueId input : model.graph.inputs()) {
        const ir::Shape& shape = model.graph[input].facts.shape;
        const std::optional<std::string> name = shape.rank() > 1 ? shape[0].name() : std::nullopt;
        if (name && seen.insert(*name).second)
            assumed.push_back(*name + "=1");
    }
    if (assumed.empty())
        return {summarize(model.graph)};
    ir::Model single = model;
    try {
        apply_shapes(single, {}, assumed);
    } catch (const Error&) { // so it was not a batch
        return {summarize(model.graph)};
    }
    return {summarize(single.graph), std::move(assumed)};
}

std::string domain_name(const ir::Opset& opset) {
    return opset.domain.empty() ? "ai.onnx" : opset.domain;
}

/// An unknown's key means nothing to a reader.
std::string dim_text(const ir::Dim& dim) {
    const std::string text = to_string(dim);
    return dim.name() || text.find('?') == std::string::npos ? text : "?";
}

std::string type_text(const ir::Facts& facts) {
    const bool has_dims = facts.kind == ir::Facts::Kind::tensor && facts.shape.has_rank();
    return plain(has_dims ? cat(facts.dtype, '[', join(facts.shape.dims(), ", ", dim_text), ']') : to_string(facts));
}

void print_summary(const ir::Model& model, const Counts& summary) {
    const ir::Graph& graph = model.graph;
    const auto opset_text = [](const ir::Opset& opset) { return cat(plain(domain_name(opset)), ' ', opset.version); };
    std::vector<std::vector<std::string>> rows{
        {"IR version", cat(model.ir_version)},
        {"opsets", join(model.opsets, ", ", opset_text)},
        {"nodes", cat(summary.nodes)},
        {"parameters", cat(amount_text(static_cast<double>(summary.parameters)), " (",
                           size_text(static_cast<double>(summary.parameter_bytes)),
                           model.external_data ? ", with external data)" : ")")},
        {"arithmetic",
         cat(amount_text(summary.flops), summary.flops < 1000 ? " " : "", "FLOP",
             summary.assumed.empty() ? "" : " with " + plain(join(summary.assumed)),
             summary.is_static ? "" : ", guessing at the open sizes; --shape and --dim fix those of the inputs")},
    };
    if (!model.functions.empty())
        rows.push_back({"functions", cat(model.functions.size())});
    print_table(rows, "ll");

    rows = {{}};
    for (const ir::ValueId input : graph.inputs())
        rows.push_back({"input", plain(graph[input].name), type_text(graph[input].facts),
                        graph[input].fallback ? "has a default" : ""});
    for (const ir::Graph::Output& output : graph.outputs())
        rows.push_back({"output", plain(output.name), type_text(graph[output.value].facts)});
    print_table(rows, "llll");

    rows = {{}, {"operator", "nodes", "arithmetic"}};
    for (const Tally& tally : summary.operators)
        rows.push_back({plain(tally.op), cat(tally.nodes),
                        tally.flops > 0 ? fixed_text(100 * tally.flops / summary.flops, 1) + "%" : "-"});
    print_table(rows, "lrr");
}

Json value_json(const std::string& name, const ir::Facts& facts) {
    const bool is_tensor = facts.kind == ir::Facts::Kind::tensor;
    Json shape = is_tensor && facts.shape.has_rank() ? Json::array() : Json();
    for (std::size_t axis = 0; is_tensor && axis < facts.shape.rank(); ++axis) {
        const ir::Dim& dim = facts.shape[axis];
        shape.push_back(dim.is_known() ? Json(dim.value()) : dim_text(dim) == "?" ? Json() : Json(dim_text(dim)));
    }
    return {
        {"name", name}, {"type", is_tensor ? to_string(facts.dtype) : to_string(facts)}, {"shape", std::move(shape)}};
}

Json summary_json(const ir::Model& model, const Counts& summary) {
    const ir::Graph& graph = model.graph;
    Json opsets = Json::object();
    for (const ir::Opset& opset : model.opsets)
        opsets[domain_name(opset)] = opset.version;
    Json inputs = Json::array();
    for (const ir::ValueId id : graph.inputs())
        inputs.emplace_back(value_json(graph[id].name, graph[id].facts))["has_default"] = bool(graph[id].fallback);
    Json outputs = Json::array();
    for (const ir::Graph::Output& output : graph.outputs())
        outputs.push_back(value_json(output.name, graph[output.value].facts));
    Json operators = Json::object();
    for (const Tally& tally : summary.operators)
        operators[tally.op] = tally.nodes;
    return {{"ir_version", model.ir_version},
            {"opsets", std::move(opsets)},
            {"inputs", std::move(inputs)},
            {"outputs", std::move(outputs)},
            {"nodes", summary.nodes},
            {"operators", std::move(operators)},
            {"functions", model.functions.size()},
            {"parameters", summary.parameters},
            {"parameter_bytes", summary.parameter_bytes},
            {"external_data", model.external_data},
            {"flops", summary.flops},
            {"assumed", summary.assumed},
            {"static_shapes", summary.is_static}};
}

int info(const Arguments& arguments) {
    ir::Model model = io::load(arguments.model);
    apply_shapes(model, arguments.shapes, arguments.dims);
    const Counts summary = summarize_one_sample(model);
    if (arguments.json)
        print_json(summary_json(model, summary));
    else
        print_summary(model, summary);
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
