// The order matters. The standard rules come first, so that normalisations are folded into weights before
// those lose precision. Padding precedes calibration, which measures the values that will be quantised.
#include "tools/convert/convert.hpp"

#include "io/io.hpp"
#include "io/opset.hpp"
#include "ops/evaluate.hpp"
#include "ops/infer.hpp"
#include "ops/traits.hpp"
#include "optimize/optimize.hpp"
#include "optimize/shipped.hpp"
#include "support/text.hpp"
#include "tools/convert/calibrate.hpp"
#include "tools/convert/selection.hpp"

#include <algorithm>
#include <cmath>

namespace reweave::converting {
namespace {

using ir::NodeId;
using ir::ValueId;
using namespace optimizing;
using Parameters = std::map<std::string, std::string>;

/// Per-channel steps came with this opset.
constexpr std::int64_t qdq_opset = 13;
/// The largest magnitude that is trusted to f16, whose own limit is 65504.
constexpr double half_limit = 32000;

/// Without the values that were empty or not finite, which no step would suit.
std::string json_table(const Extents& extents) {
    std::vector<std::string> entries;
    for (const auto& [name, extent] : extents)
        if (std::isfinite(extent.min) && std::isfinite(extent.max))
            entries.push_back(cat(json_string(name), R"(:{"min":)", extent.min, R"(,"max":)", extent.max, '}'));
    return cat('{', join(entries, ","), '}');
}

/// Whether a convolution or a pooling reads `start`, through nodes that keep its axes in place.
bool reaches_window(const ir::Graph& graph, ValueId start) {
    std::vector<ValueId> pending{start};
    std::set<NodeId> seen;
    while (!pending.empty()) {
        const ValueId value = pending.back();
        pending.pop_back();
        for (const ir::Use use : graph[value].uses) {
            const ir::Op op = graph[use.node].op;
            if (use.operand == 0 && (op.name().find("Conv") != std::string::npos || op.name().ends_with("Pool")))
                return true;
            const bool keeps_axes = ops::traits(op).elementwise || op.is("Pad") || op.is("Resize") || op.is("Slice") ||
                                    op.is("Concat") || op.is("Identity") || op.name().ends_with("Normalization") ||
                                    op.name().ends_with("uantizeLinear");
            if (keeps_axes && seen.insert(use.node).second)
                pending.push_back(graph[use.node].outputs[0]);
        }
    }
    return false;
}

bool is_image(const ir::Graph& graph, ValueId input) {
    const ir::Value& value = graph[input];
    const ir::Shape& shape = value.facts.shape;
    if (value.facts.kind != ir::Facts::Kind::tensor || shape.rank() != 4 || value.fallback || value.is_output())
        return false;
    // A cache of three heads is joined with what is new, and handed back in the same layout.
    const bool is_cache = std::ranges::any_of(
        value.uses, [&](ir::Use use) { return graph[use.node].op.is("Concat") || graph[use.node].op.is("Attention"); });
    return reaches_window(graph, input) ||
           (shape[1] == 3 && !is_cache && (!shape[3].is_known() || shape[3].value() > 4));
}

/// Each image input becomes channels-last, with a Transpose back for its readers.
std::vector<std::string> move_channels_last(ir::Graph& graph) {
    std::vector<std::string> moved;
    for (const ValueId input : graph.inputs()) {
        if (!is_image(graph, input))
            continue;
        const ir::Shape shape = graph[input].facts.shape;
        const std::vector<ir::Use> uses = graph[input].uses;
        graph[input].facts.shape = std::vector{shape[0], shape[2], shape[3], shape[1]};
        graph[input].extra = io::with_axes_moved(graph[input].extra, {0, 2, 3, 1});
        const NodeId back = graph.add_node(ir::Op("Transpose"), {input}, 1, {{"perm", ir::Ints{0, 3, 1, 2}}}, 0);
        ops::infer(graph, back);
        for (const ir::Use use : uses)
            graph.set_operand(use.node, use.operand, graph[back].outputs[0]);
        moved.push_back(graph[input].name);
    }
    if (moved.empty())
        fail("the model has no channels-first image input: one of rank 4 that a convolution or a pooling reads, "
             "or that has 3 channels");
    return moved;
}

/// The nodes that made, or read, a value that was too large for f16.
NameSet overflowing(const ir::Graph& graph, const Extents& extents) {
    const auto is_large = [&](ValueId value) {
        const auto at = value ? extents.find(graph[value].name) : extents.end();
        return at != extents.end() && std::max(-at->second.min, at->second.max) > half_limit;
    };
    NameSet names;
    for (const NodeId id : graph.order())
        if (std::ranges::any_of(graph[id].operands, is_large) || std::ranges::any_of(graph[id].outputs, is_large))
            add_results(graph, id, names);
    return names;
}

class Converter {
  public:
    Converter(ir::Model& model, const Conversion& conversion) : model_(model), conversion_(conversion) {}

    Converted run() && {
        const ir::Graph original = model_.graph;
        std::vector<std::string> folders;
        if (!conversion_.calibration.empty())
            folders = sample_folders(conversion_.calibration);
        for (const std::string& folder : folders) // a bad sample is found before any work is done
            load_sample(original, folder);
        if (conversion_.int8 && model_.opset() < qdq_opset) {
            result_.notes.push_back(cat("Moved from opset ", model_.opset(), " to ", qdq_opset,
                                        ", the first with a step for each channel."));
            io::convert_opset(model_, qdq_opset);
        }
        if (conversion_.nhwc_inputs)
            result_.channels_last = move_channels_last(model_.graph);
        apply(model_, "std.standard", {}, Numerics::rounding);
        name_results(model_.graph);
        keep_ = kept_values(original, model_.graph, conversion_.keep);

        if (conversion_.fix_strides)
            record(apply(model_, "std.strides", {{"keep", json_list(keep_)}}));
        if (conversion_.pad_channels > 0)
            pad();
        name_results(model_.graph);
        for (std::size_t i = 0; i < folders.size(); ++i) {
            if (conversion_.progress)
                conversion_.progress(cat("calibrating: sample ", i + 1, " of ", folders.size()));
            measure(model_.graph, {folders[i], adapt_feeds(load_sample(original, folders[i]).feeds, result_)},
                    extents_);
        }
        if (!folders.empty())
            result_.notes.push_back(
                cat("Calibrated on ", folders.size(), folders.size() == 1 ? " sample." : " samples."));
        if (conversion_.int8)
            quantize();
        if (conversion_.fp16)
            halve();
        return std::move(result_);
    }

  private:
    Report apply(ir::Model& model, std::string_view set, Parameters parameters,
                 Numerics numerics = Numerics::lossy) const {
        const matching::Compiled* rules = optimizing::shipped(set).get();
        return optimizing::optimize(model, {&rules, 1},
                                    {.numerics = numerics,
                                     .parameters = std::move(parameters),
                                     .simplify = true,
                                     .laws = false,
                                     .progress = conversion_.progress});
    }

    void record(const Report& report) {
        result_.report.fired.insert(report.fired.begin(), report.fired.end());
        for (const auto& [rule, reason] : report.blocked)
            if (reason.find("needs --opset") != std::string::npos)
                result_.notes.push_back(cat(rule, ' ', reason, ", which 'reweave optimize' takes."));
    }

    /// Only the Slices and Pads that the rules make may cancel: the model's own are kept.
    void pad() {
        NameSet keep = keep_;
        name_results(model_.graph);
        for_each_node(model_.graph, [&](const ir::Graph& graph, NodeId id) {
            if (graph[id].op.is("Slice") || graph[id].op.is("Pad"))
                add_results(graph, id, keep);
        });
        record(apply(model_, "std.pad_channels",
                     {{"keep", json_list(keep)}, {"multiple", cat(conversion_.pad_channels)}}));
    }

    void quantize() {
        record(apply(model_, "std.int8",
                     {{"keep", json_list(keep_)},
                      {"ranges", json_table(extents_)},
                      {"symmetric", conversion_.symmetric ? "true" : "false"}}));
        if (!result_.report.fired.contains("quantize_weights"))
            result_.notes.emplace_back("No layer was quantised: that takes constant f32 weights and a finite range.");
    }

    /// A rule sees one graph at a time, so what stayed in f32 on one side of a body's border is told to the
    /// other side in another round. The set of those values only grows, so the rounds end.
    void halve() {
        keep_.merge(accumulators(model_.graph));
        keep_.merge(overflowing(model_.graph, extents_));
        NameSet wide;
        for (;;) {
            ir::Model halved = model_;
            const Report report =
                apply(halved, "std.fp16",
                      {{"keep", json_list(keep_)}, {"wide", json_list(wide)}, {"limit", cat(half_limit)}});
            const std::size_t known = wide.size();
            add_wide_crossings(halved.graph, wide);
            if (wide.size() == known) {
                model_ = std::move(halved);
                record(report);
                break;
            }
        }
        if (!conversion_.int8)
            note_single_precision();
    }

    void note_single_precision() {
        std::map<std::string, std::size_t> counts;
        for_each_node(model_.graph, [&](const ir::Graph& graph, NodeId id) {
            const ir::Node& node = graph[id];
            if (!node.op.is("Cast") && node.bodies.empty() && graph[node.outputs[0]].facts.dtype == DType::f32)
                ++counts[node.op.name()];
        });
        const auto spell = [](const auto& entry) { return cat(entry.second, ' ', entry.first); };
        if (!counts.empty())
            result_.notes.push_back(cat("Left in f32: ", join(counts, ", ", spell), '.'));
    }

    ir::Model& model_;
    const Conversion& conversion_;
    Converted result_;
    NameSet keep_;
    Extents extents_;
};

} // namespace

Converted convert(ir::Model& model, const Conversion& conversion) {
    return Converter(model, conversion).run();
}

io::Feeds adapt_feeds(io::Feeds feeds, const Converted& converted) {
    for (const std::string& name : converted.channels_last) {
        Tensor& image = feeds.at(name);
        image = ops::evaluate(ir::Op("Transpose"), {{"perm", ir::Ints{0, 2, 3, 1}}}, {&image, 1}, 1)[0];
    }
    return feeds;
}

} // namespace reweave::converting
