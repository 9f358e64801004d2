// Operators that exist only between sizing and lowering. Inference leaves
// their outputs as they were declared, which is how a size that inference cannot tell gets a symbol.
#pragma once

#include "graph/graph.hpp"

namespace reweave::fusion::markers {

constexpr std::string_view domain = "reweave.engine";

/// Its operand, under the declared shape or elements. The attributes `axes` and `elements` give for
/// each the number of the symbol that takes its value, or -1.
inline ir::Op sized() {
    static const ir::Op op("Sized", domain);
    return op;
}

/// The declared elements. An operand only orders it after the node that makes them known.
inline ir::Op sizes() {
    static const ir::Op op("Sizes", domain);
    return op;
}

/// Runs the `Control` whose number is the attribute `index`.
inline ir::Op control() {
    static const ir::Op op("Control", domain);
    return op;
}

/// The `Attention` that is its first operand, with zeros for each row of weights that would be NaN. A rule makes it.
inline ir::Op guarded() {
    static const ir::Op op("ZeroLostRows", domain);
    return op;
}

/// A constant of 16-bit floats as `f32`. Unlike a `Cast` it is never folded, so the weights stay narrow.
inline ir::Op widened() {
    static const ir::Op op("Widened", domain);
    return op;
}

// Probes. Each is an output of the graph, after the real ones, and computes nothing.

/// Its operand must be true, or other code must run.
inline ir::Op assumed() {
    static const ir::Op op("Assumed", domain);
    return op;
}

/// Stands for a reader in another graph that needs the last bit of its operand.
inline ir::Op step() {
    static const ir::Op op("Step", domain);
    return op;
}

inline bool is_probe(const ir::Graph& graph, ir::ValueId value) {
    const ir::Node* node = graph.producer(value);
    return node != nullptr && (node->op == assumed() || node->op == step());
}

inline void add_probe(ir::Graph& graph, ir::Op op, ir::ValueId operand, std::optional<std::uint32_t> position = {}) {
    const ir::ValueId probe = graph[graph.add_node(op, {operand}, 1, {}, position)].outputs[0];
    graph[probe].facts = ir::Facts::tensor(DType::boolean, ir::Shape::of({}));
    graph[probe].facts.identity = graph.identity(probe);
    graph.add_output(probe, {});
}

inline bool is_marker(const ir::Node& node) {
    return node.op == sized() || node.op == sizes() || node.op == control() || node.op == guarded() ||
           node.op == widened() || node.op == assumed() || node.op == step();
}

/// The `Sized` node that reads `value`, if there is one.
inline const ir::Node* sizer_of(const ir::Graph& graph, ir::ValueId value) {
    for (const ir::Use& use : graph[value].uses)
        if (graph[use.node].op == sized() && graph[use.node].attributes.has("axes"))
            return &graph[use.node];
    return nullptr;
}

} // namespace reweave::fusion::markers
