#include "tools/compare/layers.hpp"

#include "ops/arrays.hpp"
#include "ops/evaluate.hpp"
#include "tools/compare/gauge.hpp"
#include "tools/compare/runner.hpp"

#include <algorithm>

namespace reweave::comparing {
namespace {

void run_corrected(const ir::Graph& graph, std::span<const Tensor> inputs,
                   const std::function<void(ir::ValueId, ops::Datum&)>& correct) {
    std::vector<ops::Datum> values(graph.value_limit());
    std::vector<std::size_t> reads(graph.value_limit());
    for (std::size_t i = 0; i < inputs.size(); ++i)
        values[graph.inputs()[i].index].tensor = inputs[i];
    const auto read = [&](ir::ValueId id) -> ops::Datum {
        if (!id || graph[id].facts.constant)
            return {id ? graph[id].facts.constant : Tensor()};
        return ++reads[id.index] == graph[id].uses.size() ? std::move(values[id.index]) : values[id.index];
    };
    for (const ir::NodeId id : graph.order()) {
        std::vector<ops::Datum> data(graph[id].operands.size());
        std::ranges::transform(graph[id].operands, data.begin(), read);
        try {
            data = ops::evaluate(graph, id, data);
        } catch (const TypeError& error) {
            fail(describe(graph, id), " cannot take the first model's values: ", error.what());
        }
        for (std::size_t slot = 0; slot < std::min(data.size(), graph[id].outputs.size()); ++slot) {
            correct(graph[id].outputs[slot], data[slot]);
            values[graph[id].outputs[slot].index] = std::move(data[slot]);
        }
    }
}

} // namespace

std::vector<LayerError> rank_layers(const ir::Model& a, const ir::Model& b, const io::Feeds& feeds) {
    ir::Model first = runnable(a);
    ir::Model second = runnable(b);
    share_noise(first, second);
    const ir::Graph& graph = second.graph;
    const std::vector<ir::NodeId> order = graph.order();

    struct Right {
        Tensor tensor;
        ir::Op op;
    };
    std::map<std::string, Right> shared;
    for (const ir::NodeId id : order)
        for (const ir::ValueId output : graph[id].outputs)
            if (!graph[output].name.empty())
                shared[graph[output].name];
    ops::evaluate(first.graph, own_feeds(first.graph, feeds), [&](ir::ValueId value, const ops::Datum& datum) {
        if (const auto at = shared.find(first.graph[value].name); at != shared.end())
            at->second = {datum.tensor, first.graph.producer(value)->op};
    });

    std::vector<LayerError> layers;
    const auto correct = [&](ir::ValueId value, ops::Datum& datum) {
        const auto at = shared.find(graph[value].name);
        if (at == shared.end() || !at->second.tensor || !datum.tensor)
            return;
        const Right right = std::move(shared.extract(at).mapped());
        const DType type = datum.tensor.dtype();
        const bool are_floats = is_float(type) && is_float(right.tensor.dtype());
        if (right.tensor.shape() != datum.tensor.shape() || (type != right.tensor.dtype() && !are_floats))
            return;
        Gauge gauge;
        gauge.add(right.tensor, are_floats ? ops::cast(datum.tensor, right.tensor.dtype()) : datum.tensor);
        if (are_floats || gauge.relative_error() > 0)
            layers.push_back({graph[value].name, to_string(right.op), gauge.relative_error()});
        datum.tensor = are_floats ? ops::cast(right.tensor, type) : right.tensor;
    };
    run_corrected(graph, own_feeds(graph, feeds), correct);
    std::ranges::stable_sort(layers, std::greater{}, &LayerError::own_error);
    return layers;
}

} // namespace reweave::comparing
