// Inference of types, symbolic shapes and the symbolic elements of shape tensors.
//
// A dimension that cannot be told is an unknown keyed by the operator, its attributes and its input
// shapes, and also by the inputs' identities where it depends on their data. So the same operator
// on equal shapes gives equal symbols, and two unrelated unknowns never compare equal.
#pragma once

#include "graph/graph.hpp"

namespace reweave::ops {

/// The facts of the outputs of an operator without bodies; an input that is left out is null.
/// `constant` and `identity` stay unset. Throws `TypeError` if the node would not be valid ONNX:
/// wrong arity, element types that its schema rules out, shapes that provably disagree.
std::vector<ir::Facts> infer(ir::Op op, const ir::Attributes& attributes, std::span<const ir::Facts* const> inputs,
                             std::size_t outputs);

/// Sets the facts of a node's outputs from those of its operands, and of its bodies' values too.
/// The outputs of an unknown operator or a legacy node keep what the model declares of them, unless it has a meaning.
void infer(ir::Graph& graph, ir::NodeId node);
/// The same for every node. A `TypeError` names the node.
void infer(ir::Graph& graph);

/// Adds a node, infers it, and gives its first output.
ir::ValueId emit(ir::Graph& graph, ir::Op op, std::vector<ir::ValueId> inputs, ir::Attributes attributes = {},
                 std::size_t outputs = 1);

/// How many outputs a new node has: the pieces of a `Split`, otherwise those that are required.
std::size_t implied_outputs(ir::Op op, const ir::Attributes& attributes, std::span<const ir::Facts* const> inputs);

/// The elements of an integer or `bool` value: a small constant, or one computed from shapes.
std::optional<std::vector<ir::Dim>> symbolic_elements(const ir::Facts& facts);

/// Bounds on the elements that are not NaN.
struct Range {
    double min, max;
    /// Every finite element is a whole number.
    bool integral;
    bool may_be_nan;
};

/// What the element type and the nodes a bounded distance above `value` prove.
Range value_range(const ir::Graph& graph, ir::ValueId value);

} // namespace reweave::ops
