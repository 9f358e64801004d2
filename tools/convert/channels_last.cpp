#include "tools/convert/channels_last.hpp"

#include "io/io.hpp"
#include "ops/arrays.hpp"
#include "ops/infer.hpp"
#include "ops/traits.hpp"

#include <algorithm>

namespace reweave::converting {
namespace {

using ir::NodeId;
using ir::ValueId;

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

} // namespace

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

io::Feeds with_channels_last(io::Feeds feeds, std::span<const std::string> inputs) {
    for (const std::string& name : inputs)
        feeds.at(name) = ops::transpose(feeds.at(name), {0, 2, 3, 1});
    return feeds;
}

} // namespace reweave::converting
