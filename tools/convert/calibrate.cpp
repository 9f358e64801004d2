#include "tools/convert/calibrate.hpp"

#include "ops/arrays.hpp"
#include "ops/infer.hpp"
#include "ops/traits.hpp"
#include "optimize/tables.hpp"
#include "tools/compare/runner.hpp"
#include "tools/convert/smoothing.hpp"

#include <algorithm>

namespace reweave::converting {
namespace {

using ir::NodeId;
using ir::ValueId;
using Ranges = Quantisation::Ranges;

/// Values that share a step may differ this much in range; the narrower then keeps half its bits.
constexpr double most_uneven = 16;

/// The model with these outputs in place of its own. It draws the same noise in every run.
ir::Model showing(ir::Model model, const std::function<std::vector<ValueId>(ir::Graph&)>& choose) {
    std::vector<ir::Graph::Output> outputs;
    for (const ValueId value : choose(model.graph))
        outputs.push_back({value, cat("watched:", outputs.size())});
    model.graph.set_outputs(std::move(outputs));
    model.graph.remove_dead();
    model = comparing::runnable(std::move(model));
    ir::Model none;
    comparing::share_noise(model, none);
    return model;
}

bool is_layer(const ir::Graph& graph, const ir::Node& node) {
    return is_product(node.op) && is_single(graph, node.input(0)) && !graph[node.input(0)].facts.constant &&
           node.input(1) && graph[node.input(1)].facts.constant;
}

/// ONNX Runtime's quantised pooling has no dilations, and counts the last window as it did before opset 19.
bool is_fused_wrongly(const ir::Node& node) {
    return node.op.is("AveragePool") &&
           (node.attributes.has("dilations") ||
            (node.attributes.get_int("ceil_mode", 0) != 0 && node.attributes.get_int("count_include_pad", 0) != 0));
}

struct Watch {
    ValueId value;
    Extent extent;
    Histogram histogram;
    /// Measured if there is an `axis`.
    std::optional<int> axis;
    std::vector<Channel> channels;
    /// The dense layers that read it along that axis.
    std::vector<NodeId> layers;
    /// Dense or not.
    std::vector<NodeId> convolutions;
    bool has_step = true;
    std::vector<float> scales;
    Extent smoothed_extent;
    Histogram smoothed_histogram;
};

class Calibrator {
  public:
    Calibrator(const ir::Model& model, const Quantisation& how)
        : model_(model), graph_(model.graph), order_(graph_.order()), how_(how), is_exposed_(graph_.value_limit()) {}

    Calibration run(const Samples& samples, const Progress& progress) && {
        find_exposed();
        choose_watches();
        if (watches_.empty())
            return {"{}", "{}", "{}"};
        const auto watched = [&](ir::Graph&) {
            std::vector<ValueId> values;
            values.reserve(watches_.size());
            for (const auto& entry : watches_)
                values.push_back(entry.first);
            return values;
        };
        comparing::Runner runner(showing(model_, watched), samples.size());
        const auto pass = [&](std::string_view doing, void (Calibrator::*record)(Watch&, const Tensor&) const) {
            samples.each(doing, progress, [&](const io::Feeds& feeds) {
                const std::vector<Tensor> tensors = runner.run(feeds);
                auto tensor = tensors.begin();
                for (auto& entry : watches_)
                    (this->*record)(entry.second, *tensor++);
            });
        };
        pass("calibrating", &Calibrator::record);
        withhold_steps();
        if (smooth() && how_.ranges != Ranges::minmax)
            pass("calibrating what is smoothed", &Calibrator::record_smoothed);
        return tables();
    }

  private:
    Watch& watch(ValueId value) { return watches_.try_emplace(value, Watch{value}).first->second; }
    [[nodiscard]] bool has_step(ValueId value) const {
        const auto at = watches_.find(value);
        return at != watches_.end() && at->second.has_step && at->second.extent.is_finite();
    }

    /// What reaches an output with no layer in between.
    void find_exposed() {
        for (const ir::Graph::Output& output : graph_.outputs())
            is_exposed_[output.value.index] = true;
        for (auto id = order_.rbegin(); id != order_.rend(); ++id) {
            const ir::Node& node = graph_[*id];
            const auto exposed = [&](ValueId value) { return is_exposed_[value.index] && is_single(graph_, value); };
            if (!is_layer(graph_, node) && std::ranges::any_of(node.outputs, exposed))
                for (const ValueId operand : node.operands)
                    if (operand)
                        is_exposed_[operand.index] = true;
        }
    }

    /// The results that `std.int8` quantises for their own sake: those of convolutions, and of what follows them.
    [[nodiscard]] std::vector<bool> find_chains(const std::function<bool(ValueId)>& may_have_step) const {
        static const OpSet joins{"Add", "Concat"};
        static const OpSet follows{"Relu", "Clip", "AveragePool", "GlobalAveragePool", "MaxPool"};
        std::vector<bool> chained(graph_.value_limit());
        const auto is_chained = [&](ValueId value) { return value && chained[value.index]; };
        for (const NodeId id : order_) {
            const ir::Node& node = graph_[id];
            if (node.outputs.empty() || !is_single(graph_, node.outputs[0]))
                continue;
            const bool continues = (node.op.name().starts_with("Conv") && is_layer(graph_, node)) ||
                                   node.op.is("DequantizeLinear") ||
                                   (follows.has(node.op) && is_chained(node.input(0))) ||
                                   (joins.has(node.op) && std::ranges::all_of(node.inputs(), is_chained));
            chained[node.outputs[0].index] = continues && may_have_step(node.outputs[0]);
        }
        return chained;
    }

    void choose_watches() {
        const std::vector<bool> chained = find_chains([](ValueId) { return true; });
        for (const NodeId id : order_) {
            const ir::Node& node = graph_[id];
            if (!node.outputs.empty() && chained[node.outputs[0].index] && !node.op.is("DequantizeLinear")) {
                Watch& result = watch(node.outputs[0]);
                if (is_layer(graph_, node) && is_exposed_[result.value.index])
                    result.axis = 1;
            }
            if (!is_layer(graph_, node))
                continue;
            Watch& operand = watch(node.input(0));
            if (const std::optional<int> axis = summed_axis(graph_, node);
                axis && operand.axis.value_or(*axis) == *axis) {
                operand.axis = axis;
                operand.layers.push_back(id);
            }
            if (node.op.name().starts_with("Conv") && operand.axis.value_or(1) == 1) {
                operand.axis = 1;
                operand.convolutions.push_back(id);
            }
        }
    }

    void record(Watch& watch, const Tensor& tensor) const {
        watch.extent.add(tensor.data<float>());
        if (how_.ranges != Ranges::minmax)
            watch.histogram.add(tensor.data<float>());
        if (watch.axis)
            add_channels(watch.channels, tensor, *watch.axis);
    }

    void record_smoothed(Watch& watch, const Tensor& tensor) const {
        if (watch.scales.empty())
            return;
        Tensor::Dims shape(watch.axis == 1 ? tensor.rank() - 1 : 1, 1);
        shape[0] = std::ssize(watch.scales);
        const Tensor smoothed = ops::compute("Div", {tensor, Tensor::of(shape, watch.scales)});
        watch.smoothed_histogram.add(smoothed.data<float>());
    }

    [[nodiscard]] bool are_uneven(std::span<const Extent> parts, double limit) const {
        double narrowest = std::numeric_limits<double>::infinity(), widest = 0;
        for (const Extent& part : parts) {
            const double span = part.span(how_.symmetric);
            narrowest = span > 0 ? std::min(narrowest, span) : narrowest;
            widest = std::max(widest, span);
        }
        return widest > limit * narrowest;
    }

    /// Boxes in pixels and scores below 1 may be joined, or come from one convolution.
    [[nodiscard]] bool is_uneven(const ir::Node& node, const Watch& result) const {
        std::vector<Extent> parts;
        if (node.op.is("Concat")) {
            for (const ValueId input : node.inputs())
                if (const auto at = watches_.find(input); at != watches_.end())
                    parts.push_back(at->second.extent);
            return are_uneven(parts, most_uneven);
        }
        if (is_layer(graph_, node) && is_exposed_[result.value.index])
            for (const Channel& channel : result.channels)
                parts.push_back(channel.extent);
        return are_uneven(parts, most_uneven);
    }

    /// How far back from a value the steps are withheld. A runtime carries a step through what only selects, and a
    /// step anywhere since the last layer would drown a small channel just the same.
    enum class Reach : std::uint8_t { nowhere, through_selections, to_last_layer };

    void withhold_steps() {
        std::vector<Reach> reach(graph_.value_limit(), Reach::nowhere);
        const auto extend = [&](ValueId value, Reach far) { reach[value.index] = std::max(reach[value.index], far); };
        for (const auto& [value, watch] : watches_)
            for (const NodeId reader : watch.convolutions)
                if (drowns_a_channel(graph_, graph_[reader], watch.channels, how_.symmetric))
                    extend(value, Reach::to_last_layer);
        for (auto id = order_.rbegin(); id != order_.rend(); ++id) {
            const ir::Node& node = graph_[*id];
            Reach far = Reach::nowhere;
            for (const ValueId output : node.outputs)
                far = std::max(far, reach[output.index]);
            const bool selects = (copies_elements(node.op) && !node.op.is("Concat")) || node.op.is("MaxPool");
            if (is_fused_wrongly(node) || (selects && far != Reach::nowhere))
                extend(node.input(0), Reach::through_selections);
            for (const ValueId input : node.inputs())
                if (far == Reach::to_last_layer && !is_layer(graph_, node) && is_single(graph_, input))
                    extend(input, far);
        }
        for (auto& [value, watch] : watches_) {
            const ir::Node* node = graph_.producer(value);
            watch.has_step &= reach[value.index] == Reach::nowhere &&
                              (node == nullptr || value != node->outputs[0] || !is_uneven(*node, watch));
        }
    }

    /// Whether any value is smoothed. One that comes quantised has lost its small channels already.
    bool smooth() {
        std::vector<bool> is_quantised =
            find_chains([&](ValueId value) { return has_step(value) || !watches_.contains(value); });
        for (const NodeId id : order_)
            if (const ir::Node& node = graph_[id]; ops::traits(node.op).layout && is_quantised[node.input(0).index])
                is_quantised[node.outputs[0].index] = true;
        bool any = false;
        for (auto& [value, watch] : watches_) {
            if (watch.layers.empty() || is_quantised[value.index] || !watch.extent.is_finite())
                continue;
            Smoothing found =
                choose_smoothing(graph_, watch.layers, watch.channels, how_.symmetric, how_.full_range ? 127 : 64);
            // It costs a pass over the value, which is much beside a convolution.
            if (watch.has_step && found.error > (watch.axis == 1 ? 0.25 : 0.7))
                continue;
            watch.scales = std::move(found.scales);
            for (std::size_t k = 0; k < watch.scales.size(); ++k) {
                const Extent& part = watch.channels[k].extent;
                watch.smoothed_extent = {std::min(watch.smoothed_extent.min, part.min / watch.scales[k]),
                                         std::max(watch.smoothed_extent.max, part.max / watch.scales[k])};
            }
            any |= !watch.scales.empty();
        }
        return any;
    }

    [[nodiscard]] std::string range_json(Extent extent, const Histogram& histogram) const {
        if (how_.ranges == Ranges::percentile)
            extent = histogram.percentile(extent, how_.percentile);
        else if (how_.ranges == Ranges::least_error)
            extent = histogram.least_error(extent, how_.symmetric);
        return cat(R"({"min":)", extent.min, R"(,"max":)", extent.max, '}');
    }

    [[nodiscard]] Calibration tables() const {
        std::vector<std::string> ranges, scales, smoothed;
        for (const auto& [value, watch] : watches_) {
            const std::string key = optimizing::json_string(graph_[value].name) + ':';
            if (has_step(value))
                ranges.push_back(key + range_json(watch.extent, watch.histogram));
            if (watch.scales.empty())
                continue;
            scales.push_back(cat(key, '[', join(watch.scales, ","), ']'));
            smoothed.push_back(key + range_json(watch.smoothed_extent, watch.smoothed_histogram));
        }
        return {cat('{', join(ranges), '}'), cat('{', join(scales), '}'), cat('{', join(smoothed), '}')};
    }

    const ir::Model& model_;
    const ir::Graph& graph_;
    std::vector<NodeId> order_;
    const Quantisation& how_;
    std::vector<bool> is_exposed_;
    std::map<ValueId, Watch> watches_;
};

} // namespace

Calibration calibrate(const ir::Model& model, const Samples& samples, const Quantisation& how,
                      const Progress& progress) {
    return Calibrator(model, how).run(samples, progress);
}

ByName<double> measure_magnitudes(const ir::Model& model, const Samples& samples, const Progress& progress) {
    std::vector<std::string> names;
    // Each is reduced inside the model, or all of them would be in memory at once.
    const auto maxima = [&](ir::Graph& graph) {
        std::vector<ValueId> values = graph.inputs();
        for (const NodeId id : graph.order())
            values.insert(values.end(), graph[id].outputs.begin(), graph[id].outputs.end());
        std::erase_if(values, [&](ValueId value) { return !is_single(graph, value) || !graph[value].is_used(); });
        for (ValueId& value : values) {
            names.push_back(graph[value].name);
            value = ops::emit(graph, ir::Op("ReduceMax"), {ops::emit(graph, ir::Op("Abs"), {value})},
                              {{"keepdims", std::int64_t{0}}});
        }
        return values;
    };
    comparing::Runner runner(showing(model, maxima), samples.size());
    ByName<double> largest;
    samples.each("measuring", progress, [&](const io::Feeds& feeds) {
        const std::vector<Tensor> found = runner.run(feeds);
        for (std::size_t i = 0; i < names.size(); ++i)
            largest[names[i]] = std::max(largest[names[i]], found[i].double_at(0));
    });
    return largest;
}

} // namespace reweave::converting
