// The order matters. The standard rules come first, so that normalisations are folded into weights before
// those lose precision. Padding precedes calibration, which measures the values that will be quantised.
#include "tools/convert/convert.hpp"

#include "optimize/opset.hpp"
#include "optimize/optimize.hpp"
#include "optimize/shipped.hpp"
#include "rewrite/settings.hpp"
#include "support/text.hpp"
#include "tools/convert/accuracy.hpp"
#include "tools/convert/channels_last.hpp"
#include "tools/convert/half.hpp"
#include "tools/convert/purposes.hpp"
#include "tools/convert/sharing.hpp"

#include <algorithm>

namespace reweave::converting {
namespace {

using ir::NodeId;
using optimizing::add_results;
using optimizing::for_each_node;
using optimizing::json_list;
using optimizing::name_results;
using optimizing::shipped;
using Parameters = std::map<std::string, std::string>;

std::string truth(bool value) {
    return value ? "true" : "false";
}

bool has_rule(const matching::Compiled& set, const std::string& name) {
    return std::ranges::count(set.program.rules, name, &core::Rule::name) > 0;
}

/// ONNX Runtime cannot load a quantised pooling that has the attribute at all.
void drop_unit_dilations(ir::Graph& root) {
    optimizing::change_each_node(root, [](ir::Graph& graph, NodeId id) {
        const auto* dilations = std::get_if<ir::Ints>(graph[id].attributes.find("dilations"));
        if (graph[id].op.is("AveragePool") && dilations != nullptr &&
            std::ranges::count(*dilations, 1) == std::ssize(*dilations))
            graph[id].attributes.erase("dilations");
    });
}

/// A model in lower precision.
struct Lowered {
    ir::Model model;
    Report report;
    /// Why a result is still computed in `f32`.
    ByName<std::string> reasons;
};

class Converter {
  public:
    Converter(ir::Model& model, const Conversion& conversion) : model_(model), asked_(conversion) {}

    Converted run(std::span<const matching::Compiled> own, const Samples& given) && {
        const ir::Graph original = model_.graph;
        if (asked_.nhwc_inputs)
            result_.channels_last = move_channels_last(model_.graph);
        simplify(own);
        name_results(model_.graph);
        selection_ = select(original, model_.graph, asked_.keep, asked_.force);
        NameSet questions;
        for (const std::string& word : asked_.why)
            questions.merge(named_by(original, model_.graph, word, "--why"));

        if (asked_.fix_strides)
            record(apply(model_, "std.strides", {{"keep", json_list(selection_.keep)}}));
        if (asked_.pad_channels > 0)
            pad();
        if (!asked_.is_lossy())
            return std::move(result_);

        name_results(model_.graph);
        const Samples samples{given.names,
                              [&](std::size_t i) { return with_channels_last(given.load(i), result_.channels_last); }};
        study(samples);
        if (asked_.min_cosine && samples.size() > 0)
            keep_fewest(samples_to_check(asked_, samples));
        Lowered lowered = lower(model_, {result_.kept.begin(), result_.kept.end()}, true);
        answer(questions, lowered);
        model_ = std::move(lowered.model);
        record(lowered.report);
        add_notes();
        return std::move(result_);
    }

  private:
    [[nodiscard]] bool is_static() const { return asked_.int8 && !asked_.dynamic; }
    [[nodiscard]] bool quantises() const { return asked_.int8 || asked_.int4 || asked_.embeddings; }

    /// The model's own, the one that is asked for, or the first that has what the conversion writes.
    std::int64_t choose_opset() {
        const std::int64_t least = is_static() ? 13 : quantises() ? 11 : 0;
        const std::string_view reason = is_static() ? "a step for each channel" : "all that quantised layers need";
        if (asked_.opset != 0 && asked_.opset < least)
            fail("--opset ", asked_.opset, " is too old for this conversion: ", least, " is the first with ", reason);
        if (asked_.opset != 0 || model_.opset() >= least)
            return asked_.opset != 0 ? asked_.opset : model_.opset();
        result_.notes.push_back(
            cat("Moved from opset ", model_.opset(), " to ", least, ", the first with ", reason, '.'));
        return least;
    }

    void simplify(std::span<const matching::Compiled> own) {
        std::vector<const matching::Compiled*> sets;
        sets.reserve(own.size());
        for (const matching::Compiled& rules : own)
            sets.push_back(&rules);
        Options options = asked_.options;
        options.laws = !own.empty();
        std::vector<const matching::Compiled*> all = sets;
        if (!options.skip.empty()) {
            for (const std::string& name : optimizing::shipped_names())
                all.push_back(shipped(name).get());
            rewriting::check_options(all, {.skip = options.skip});
            all = sets;
            all.push_back(shipped().get());
            std::erase_if(options.skip, [&](const std::string& name) {
                return std::ranges::none_of(all, [&](const auto* set) {
                    return has_rule(*set, name) || (set->laws && has_rule(*set->laws, name));
                });
            });
        }
        const auto rewrite = [&](ir::Model& model) {
            const Report report = optimizing::optimize_with_standard(model, sets, options);
            for (const auto& fired : report.fired)
                if (std::ranges::any_of(sets, [&](const auto* set) { return has_rule(*set, fired.first); }))
                    result_.report.fired.insert(fired);
        };
        for (std::string& warning : optimizing::move_to_opset(model_, choose_opset(), rewrite))
            result_.notes.push_back(std::move(warning));
    }

    Report apply(ir::Model& model, std::string_view set, Parameters parameters, bool merges = true) const {
        const matching::Compiled* rules = shipped(set).get();
        std::vector<std::string> skip = asked_.options.skip;
        std::erase_if(skip, [&](const std::string& name) { return !has_rule(*rules, name); });
        return optimizing::optimize(model, {&rules, 1},
                                    {.numerics = Numerics::lossy,
                                     .skip = std::move(skip),
                                     .parameters = std::move(parameters),
                                     .simplify = merges,
                                     .laws = false,
                                     .progress = asked_.options.progress});
    }

    void record(const Report& report) {
        result_.report.fired.insert(report.fired.begin(), report.fired.end());
        for (const auto& [rule, reason] : report.blocked)
            if (reason.find("needs --opset") != std::string::npos)
                result_.notes.push_back(cat(rule, ' ', reason, '.'));
    }

    /// Only the Slices and Pads that the rules make may cancel: the model's own are kept.
    void pad() {
        NameSet keep = selection_.keep;
        name_results(model_.graph);
        for_each_node(model_.graph, [&](const ir::Graph& graph, NodeId id) {
            if (graph[id].op.is("Slice") || graph[id].op.is("Pad"))
                add_results(graph, id, keep);
        });
        record(apply(model_, "std.pad_channels", {{"keep", json_list(keep)}, {"multiple", cat(asked_.pad_channels)}}));
    }

    /// Finds out all that `lower` needs.
    void study(const Samples& samples) {
        if (quantises())
            for (const auto& [name, purpose] : find_purposes(model_.graph))
                if (purpose.need == Purpose::Need::digits && !selection_.force.contains(name))
                    exact_[name] = reason_for(purpose);
        if (samples.size() == 0 || !(is_static() || asked_.fp16))
            return;
        if (is_static()) {
            drop_unit_dilations(model_.graph);
            calibration_ = calibrate(model_, samples, asked_.quantisation, asked_.options.progress);
        }
        if (asked_.fp16)
            magnitudes_ = measure_magnitudes(model_, samples, asked_.options.progress);
        result_.notes.push_back(cat("Calibrated on ", samples.size(), samples.size() == 1 ? " sample." : " samples."));
    }

    [[nodiscard]] Lowered lower(ir::Model model, NameSet kept, bool merges) const {
        Lowered lowered{std::move(model)};
        Selection selection = selection_;
        selection.keep.merge(kept);
        NameSet floats = selection.keep;
        for (const auto& entry : exact_)
            floats.insert(entry.first);
        const auto quantise = [&](std::string_view set, Parameters parameters) {
            parameters["keep"] = json_list(floats);
            Report report = apply(lowered.model, set, std::move(parameters), merges);
            lowered.report.fired.merge(report.fired);
            lowered.report.blocked.merge(report.blocked);
        };
        const std::string symmetric = truth(asked_.quantisation.symmetric);
        const std::string full_range = truth(asked_.quantisation.full_range);
        if (is_static()) {
            quantise(
                "std.smooth",
                {{"ranges", calibration_.smoothed_ranges}, {"scales", calibration_.scales}, {"symmetric", symmetric}});
            quantise("std.int8",
                     {{"ranges", calibration_.ranges}, {"symmetric", symmetric}, {"full_range", full_range}});
        } else if (asked_.int8) {
            quantise("std.int8_dynamic", {{"full_range", full_range}});
        } else if (asked_.int4) {
            quantise("std.int4", {{"block", cat(asked_.block)}});
        }
        if (asked_.embeddings)
            quantise("std.embeddings", {{"block", cat(asked_.int4 ? asked_.block : 0)}});
        if (quantises())
            share_weights(lowered.model.graph);
        if (asked_.fp16) {
            tie_transposes(lowered.model.graph);
            name_results(lowered.model.graph);
            lowered.reasons = halve(lowered.model, selection, magnitudes_);
        }
        return lowered;
    }

    void keep_fewest(const Samples& samples) {
        AccuracySearch search{.min_cosine = *asked_.min_cosine, .progress = asked_.options.progress};
        search.lower = [&](ir::Model model, const NameSet& kept, bool merges) {
            return lower(std::move(model), kept, merges).model;
        };
        const ir::Graph& graph = model_.graph;
        for (const NodeId id : graph.order()) {
            const ir::Node& node = graph[id];
            const std::string& name = key_of(graph, id);
            const auto is_stored = [&](ir::ValueId value) { return value && graph[value].facts.constant; };
            const bool is_table = node.op.is("Gather") && weights_of(graph, node) != Weights::none;
            const bool is_layer =
                is_product(node.op) && (weights_of(graph, node) != Weights::none || is_stored(node.input(1)));
            if ((asked_.fp16 ? is_table || is_product(node.op) : is_layer || (is_table && asked_.embeddings)) &&
                node.outputs.size() == 1 && is_single(graph, node.outputs[0]) && !selection_.keep.contains(name) &&
                !selection_.force.contains(name) && !exact_.contains(name))
                search.layers.insert(name);
        }
        result_.kept = fewest_kept(model_, samples, search);
    }

    /// What became of a node, or why nothing did.
    [[nodiscard]] std::string fate(const std::string& name, ir::Op op, const Lowered& lowered, const ir::Graph& graph,
                                   NodeId id) const {
        const ir::Node& node = graph[id];
        const auto is_dequantised = [&](ir::ValueId value) {
            return graph.producer(value) != nullptr && graph.producer(value)->op.is("DequantizeLinear");
        };
        if (std::ranges::count(result_.kept, name) > 0)
            return "stays in f32: --min-cosine needs it";
        if (selection_.keep.contains(name))
            return "stays in f32: it was asked to be kept";
        if (quantises() && (node.op != op || (is_product(op) && is_dequantised(node.input(1)))))
            return "is quantised";
        if (const auto at = lowered.reasons.find(name); at != lowered.reasons.end())
            return "stays in f32: " + at->second;
        if (const DType type = graph[node.outputs[0]].facts.dtype; type != DType::f32)
            return cat(type == DType::f16 ? "computes in " : "gives ", type);
        if (const auto at = exact_.find(name); at != exact_.end())
            return "stays in f32: " + at->second;
        return "stays in f32: it is no layer with constant weights that these flags quantise, or no one step suits its "
               "operand";
    }

    void answer(const NameSet& questions, const Lowered& lowered) {
        std::map<std::string, std::pair<ir::Op, std::string>> before;
        for_each_node(model_.graph, [&](const ir::Graph& graph, NodeId id) {
            if (questions.contains(key_of(graph, id)))
                before[key_of(graph, id)] = {graph[id].op, describe(graph, id)};
        });
        for (const auto& [name, node] : before)
            result_.why[name] = cat("The ", node.second, " was merged into its readers.");
        for_each_node(lowered.model.graph, [&](const ir::Graph& graph, NodeId id) {
            if (const auto at = before.find(key_of(graph, id)); at != before.end())
                result_.why[at->first] =
                    cat("The ", at->second.second, ' ', fate(at->first, at->second.first, lowered, graph, id), '.');
        });
    }

    void add_notes() {
        const auto fired = [&](const char* rule) { return result_.report.fired.contains(rule); };
        if ((asked_.int8 || asked_.int4) && !fired("quantize_weights") && !fired("quantize_dynamically") &&
            !fired("quantize_in_blocks") && result_.kept.empty())
            result_.notes.emplace_back("No layer was quantised: that takes constant f32 weights and a finite range.");
        bool has_calls = false;
        for_each_node(model_.graph,
                      [&](const ir::Graph& graph, NodeId id) { has_calls |= graph[id].callee != nullptr; });
        if (has_calls)
            result_.notes.emplace_back(
                "Local functions were not converted; 'reweave optimize --inline-functions' expands them.");
        if (!asked_.fp16 || quantises())
            return;
        std::map<std::string, std::size_t> counts;
        for_each_node(model_.graph, [&](const ir::Graph& graph, NodeId id) {
            const ir::Node& node = graph[id];
            if (!node.op.is("Cast") && node.bodies.empty() && !node.outputs.empty() &&
                is_single(graph, node.outputs[0]))
                ++counts[node.op.name()];
        });
        const auto spell = [](const auto& entry) { return cat(entry.second, ' ', entry.first); };
        if (!counts.empty())
            result_.notes.push_back(cat("Left in f32: ", join(counts, ", ", spell), ". --why NODE gives the reason."));
    }

    ir::Model& model_;
    const Conversion& asked_;
    Converted result_;
    Selection selection_;
    /// The nodes that need every digit, with the reason.
    ByName<std::string> exact_;
    Calibration calibration_;
    ByName<double> magnitudes_;
};

} // namespace

Converted convert(ir::Model& model, std::span<const matching::Compiled> own, const Conversion& conversion,
                  const Samples& samples) {
    return Converter(model, conversion).run(own, samples);
}

Samples samples_to_check(const Conversion& conversion, const Samples& samples) {
    constexpr std::size_t most_in_half = 4;
    return conversion.fp16 ? samples.some(most_in_half) : samples;
}

} // namespace reweave::converting
