#include "optimize/ceil_mode.hpp"

#include "io/forms.hpp"
#include "io/inlining.hpp"
#include "ops/infer.hpp"
#include "optimize/tables.hpp"
#include "support/text.hpp"

#include <algorithm>

namespace reweave::optimizing {
namespace {

using ir::NodeId;

bool rounds_up(const ir::Node& node) {
    return !node.legacy && (node.op.is("MaxPool") || node.op.is("AveragePool") || node.op.is("LpPool")) &&
           !io::has_references(node.attributes) && node.attributes.get_int("ceil_mode", 0) != 0;
}

/// The geometry of a pooling that `rounds_up`.
struct Pooling {
    Pooling(const ir::Graph& graph, const ir::Node& node)
        : kernel(node.attributes.get_ints("kernel_shape")), axes(kernel.size()),
          counts_pads(node.attributes.get_int("count_include_pad", 0) != 0), shape(graph[node.input(0)].facts.shape) {
        const auto list = [&](std::string_view name, std::size_t size, std::int64_t usual) {
            ir::Ints values = node.attributes.get_ints(name);
            values.resize(size, usual);
            return values;
        };
        strides = list("strides", axes, 1);
        dilations = list("dilations", axes, 1);
        pads = list("pads", 2 * axes, 0);
        const std::string mode = node.attributes.get_string("auto_pad", "");
        is_same = mode.starts_with("SAME");
        if (mode == "VALID")
            pads.assign(2 * axes, 0);
    }

    [[nodiscard]] std::int64_t extent(std::size_t i) const { return (kernel[i] - 1) * dilations[i] + 1; }
    /// The pad at the end under which rounding down gives as many windows, whatever the size.
    [[nodiscard]] std::int64_t longer_pad(std::size_t i) const {
        return std::max(pads[axes + i], std::min(pads[axes + i] + strides[i], extent(i)) - 1);
    }
    /// Whether the last window may reach beyond the padding, or start in it.
    [[nodiscard]] bool may_overhang() const {
        for (std::size_t i = 0; i < axes && !is_same; ++i) {
            const bool is_known = shape.rank() == axes + 2 && shape[i + 2].is_known();
            if (strides[i] > 1 &&
                (!is_known || (shape[i + 2].value() + pads[i] + pads[axes + i] - extent(i)) % strides[i] != 0))
                return true;
        }
        return false;
    }
    [[nodiscard]] bool may_drop_a_window() const {
        for (std::size_t i = 0; i < axes; ++i)
            if (pads[axes + i] + strides[i] > extent(i))
                return is_same || may_overhang();
        return false;
    }

    ir::Ints kernel, strides, dilations, pads;
    std::size_t axes;
    bool counts_pads, is_same = false;
    ir::Shape shape;
};

bool would_change(const ir::Graph& graph, const ir::Node& node, std::int64_t from, std::int64_t to) {
    if (!rounds_up(node))
        return false;
    const Pooling pooling(graph, node);
    const auto crosses = [&](std::int64_t opset) { return to < opset && opset <= from; };
    return crosses(node.op.is("LpPool") ? 18 : 10) || (crosses(22) && pooling.may_drop_a_window()) ||
           (crosses(19) && pooling.counts_pads && pooling.may_overhang());
}

void round_down(ir::Graph& graph, NodeId id) {
    const Pooling pooling(graph, graph[id]);
    ir::Attributes attributes = graph[id].attributes;
    attributes.erase("ceil_mode");
    if (!pooling.is_same && pooling.may_overhang()) {
        const std::size_t axes = pooling.axes;
        ir::Ints pads = pooling.pads;
        for (std::size_t i = 0; i < axes; ++i) {
            pads[axes + i] = pooling.longer_pad(i);
            if (pads[axes + i] >= pooling.kernel[i]) // runtimes refuse that, even with dilations
                return;
        }
        if (pooling.counts_pads) { // the old pads count, and the new ones do not
            ir::Ints zeros(2 * axes + 4);
            for (std::size_t i = 0; i < 2 * axes; ++i) {
                zeros[i + (i < axes ? 2 : 4)] = pooling.pads[i];
                pads[i] -= pooling.pads[i];
            }
            attributes.erase("count_include_pad");
            if (std::ranges::any_of(zeros, [](std::int64_t pad) { return pad != 0; })) {
                const NodeId pad =
                    graph.add_node(ir::Op("Pad"), {graph[id].input(0), graph.add_constant(Tensor::list(zeros))}, 1, {},
                                   graph[id].position);
                graph.set_operand(id, 0, graph[pad].outputs[0]);
            }
        }
        attributes.erase("auto_pad");
        attributes.set("pads", pads);
    }
    graph[id].attributes = std::move(attributes);
}

bool has_ceil_mode(const ir::Function& function, std::set<const ir::Function*>& cleared) {
    bool found = false;
    if (!cleared.contains(&function))
        for_each_node(function.body, [&](const ir::Graph& graph, NodeId id) {
            const ir::Node& node = graph[id];
            const ir::Attribute* mode = node.attributes.find("ceil_mode");
            found = found || (node.callee ? has_ceil_mode(*node.callee, cleared)
                                          : mode != nullptr && *mode != ir::Attribute(std::int64_t{0}));
        });
    if (!found)
        cleared.insert(&function);
    return found;
}

} // namespace

void spell_ceil_mode(ir::Graph& graph, std::int64_t from, std::int64_t to) {
    bool changed = false;
    change_each_node(graph, [&](ir::Graph& inner, NodeId id) {
        if (would_change(inner, inner[id], from, to)) {
            round_down(inner, id);
            changed = true;
        }
    });
    if (changed)
        ops::infer(graph);
}

void inline_ceil_mode_calls(ir::Graph& graph, std::int64_t from, std::int64_t to) {
    std::set<const ir::Function*> cleared;
    for (bool changed = from >= 19 && to < 22; changed;) { // calls nest to a bounded depth
        changed = false;
        change_each_node(graph, [&](ir::Graph& inner, NodeId id) {
            if (inner[id].callee && has_ceil_mode(*inner[id].callee, cleared)) {
                io::inline_call(inner, id);
                changed = true;
            }
        });
    }
}

std::vector<std::string> ceil_mode_warnings(const ir::Graph& graph, std::int64_t from, std::int64_t to) {
    std::vector<std::string> warnings;
    if (from >= 19 || to < 19)
        return warnings;
    for_each_node(graph, [&](const ir::Graph& inner, NodeId id) {
        if (!rounds_up(inner[id]))
            return;
        if (const Pooling pooling(inner, inner[id]); pooling.counts_pads && pooling.may_overhang())
            warnings.push_back(cat("The ", describe(inner, id),
                                   " has ceil_mode and count_include_pad. From opset 19 on, ",
                                   "ONNX Runtime averages its last window as ONNX and PyTorch do, and no longer over ",
                                   "the whole kernel."));
    });
    return warnings;
}

} // namespace reweave::optimizing
