// Between the attributes of nodes and the terms of the rule language.
#pragma once

#include "match/site.hpp"

namespace reweave::matching {

/// The `op` declaration of an operator; null if the program has none.
const core::CustomOp* find_custom(const core::Program& program, ir::Op op);

/// The attribute, or its default; absent if it has neither.
Term read_attribute(const ir::Graph& graph, const core::Program& program, ir::NodeId node, std::string_view name);
/// Whether leaving out an attribute that the node has would change nothing.
bool has_default(const ir::Graph& graph, const core::Program& program, ir::NodeId node, std::string_view name);
/// Sets an attribute for a new `op` node, or erases it for an absent term or the default.
void write_attribute(const Site& site, ir::Op op, std::string_view name, const Term& term, ir::Attributes& attributes);

/// The language's `==`; nothing if it depends on a symbolic dimension or on data.
std::optional<bool> provably_equal(const Term& a, const Term& b);
/// One element of a constant of a plain type.
Term element_term(const Tensor& tensor, std::size_t index);
/// A number or a list of numbers as a constant. Refuses what `type` would change by more than rounding.
Tensor term_tensor(const Term& term, DType type);

} // namespace reweave::matching
