// <reweave/tools.hpp>: the drivers behind the public types.
#include "api/access.hpp"
#include "tools/driver/comparison.hpp"
#include "tools/driver/conversion.hpp"
#include "tools/driver/edits.hpp"
#include "tools/driver/optimization.hpp"

#include <reweave/tools.hpp>

#include <ranges>

namespace reweave::tools {
namespace {

using detail::Access;

std::vector<matching::Compiled> compiled(const std::vector<RuleSet>& sets) {
    std::vector<matching::Compiled> copies;
    copies.reserve(sets.size());
    for (const RuleSet& rules : sets)
        copies.push_back(Access::compiled(rules));
    return copies;
}

shapes::Request request_of(const Shapes& given) {
    return {{{given.shape.begin(), given.shape.end()}, {given.dim.begin(), given.dim.end()}},
            given.freeze_defaults,
            given.distinct_dims};
}

comparing::Gates request_of(const Gates& gates) {
    return {gates.forbid, gates.rtol, gates.atol, gates.min_cosine};
}

Difference publish(const comparing::Difference& found) {
    return {found.name, found.agrees, found.max_error, found.cosine, found.mismatch, found.resized};
}

Comparison publish(const comparing::Comparison& found) {
    Comparison comparison{.agrees = found.agrees(), .sample = found.sample};
    for (const comparing::Difference& output : found.outputs)
        comparison.outputs.push_back(publish(output));
    if (found.first)
        comparison.first_difference = publish(*found.first);
    return comparison;
}

std::optional<Comparison> publish(const std::optional<comparing::Comparison>& found) {
    return found ? std::optional(publish(*found)) : std::nullopt;
}

/// Values are compared by name, and one that a program or a rule made has that of its output only once it is saved.
ir::Model with_named_outputs(ir::Model model) {
    for (const ir::Graph::Output& output : std::views::reverse(model.graph.outputs()))
        if (model.graph.producer(output.value) != nullptr)
            model.graph[output.value].name = output.name;
    return model;
}

/// `work` gets a copy, so that a failure leaves `model` as it was.
template <class Work> auto change(Model& model, Work work) {
    ir::Model copy = internal(model);
    auto done = work(copy);
    model = Access::model(std::move(copy));
    return done;
}

} // namespace

Optimized optimize(Model& model, const OptimizeOptions& options) {
    driver::OptimizeRequest request{.shapes = request_of(options.shapes),
                                    .inputs = options.inputs,
                                    .options = options.options,
                                    .opset = options.opset,
                                    .no_std = options.no_std,
                                    .check = options.check,
                                    .gates = request_of(options.gates),
                                    .target = options.target,
                                    .inline_functions = options.inline_functions};
    for (const auto& [rule, times] : options.expect)
        request.expect.push_back({rule, times});
    const driver::Optimization done =
        change(model, [&](ir::Model& copy) { return optimize_model(copy, compiled(options.rules), request); });
    Optimized result{done.report, done.unused, done.assumptions, done.warnings, publish(done.comparison)};
    result.report.nodes_before = done.before.nodes;
    return result;
}

Converted convert(Model& model, const ConvertOptions& options) {
    const driver::ConvertRequest request{
        .conversion = {.fp16 = options.fp16,
                       .int8 = options.int8,
                       .dynamic = options.dynamic,
                       .int4 = options.int4,
                       .embeddings = options.embeddings,
                       .nhwc_inputs = options.nhwc_inputs,
                       .fix_strides = options.fix_strides,
                       .quantisation = {.symmetric = options.symmetric, .full_range = options.full_range},
                       .block = options.block,
                       .pad_channels = options.pad_channels,
                       .opset = options.opset,
                       .keep = options.keep,
                       .force = options.force,
                       .why = options.why,
                       .options = options.options},
        .shapes = request_of(options.shapes),
        .calibrate = options.calibrate,
        .inputs = options.inputs,
        .ranges = options.ranges,
        .percentile = options.percentile,
        .check = options.check,
        .gates = request_of(options.gates)};
    const driver::ConvertResult done =
        change(model, [&](ir::Model& copy) { return convert_model(copy, compiled(options.rules), request); });
    Converted result{.report = done.converted.report,
                     .weight_bytes_before = done.before.parameter_bytes,
                     .weight_bytes_after = done.after.parameter_bytes,
                     .channels_last = done.converted.channels_last,
                     .kept = done.converted.kept,
                     .why = done.converted.why,
                     .assumptions = done.assumptions,
                     .notes = done.converted.notes,
                     .check = publish(done.comparison)};
    result.report.nodes_before = done.before.nodes;
    result.report.nodes_after = done.after.nodes;
    return result;
}

Edited edit(Model& model, const EditOptions& options) {
    driver::EditRequest request{.cut = {options.inputs, options.outputs, options.add_output}};
    if (options.append)
        request.append = {internal(*options.append)};
    if (options.prepend)
        request.prepend = {internal(*options.prepend)};
    for (const auto& [output, input] : options.connect)
        request.connect.emplace_back(output, input);
    for (const auto& [from, to] : options.rename)
        request.rename.emplace_back(from, to);
    const driver::EditResult done = change(model, [&](ir::Model& copy) { return edit_model(copy, request); });
    return {done.notes, done.warnings};
}

Comparison compare(const Model& model, const Model& other, const CompareOptions& options) {
    const driver::CompareRequest request{.inputs = options.inputs,
                                         .sizes = request_of(Shapes{options.shape, options.dim}).sizes,
                                         .gates = {{}, options.rtol, options.atol, options.min_cosine},
                                         .layers = options.layers};
    const driver::CompareResult done = compare_pair(
        with_named_outputs(internal(model)), with_named_outputs(internal(other)), compiled(options.rules), request);
    Comparison comparison = publish(done.comparison);
    if (done.layers)
        for (const comparing::LayerError& layer : *done.layers)
            comparison.layers.push_back({layer.name, layer.op, layer.own_error});
    return comparison;
}

} // namespace reweave::tools
