// Between the attributes of nodes and the terms of the rule language.
#pragma once

#include "match/site.hpp"

namespace reweave::matching {

/// The `op` declaration of an operator; null if the program has none.
const core::CustomOp* find_custom(const core::Program& program, ir::Op op);
/// The same, if it is an `extern op`.
const core::CustomOp* find_foreign(const core::Program& program, ir::Op op);
/// The operator that rules know the node by: `Silu` for a call of the function `Silu_2`.
ir::Op declared_op(const core::Program& program, const ir::Node& node);
/// Whether `op` is `stem` with the number that a second or later function gets.
bool is_numbered(ir::Op op, ir::Op stem);

/// The attribute, or its default; absent if it has neither.
Term read_attribute(const ir::Graph& graph, const core::Program& program, ir::NodeId node, std::string_view name);
/// Whether leaving out an attribute that the node has would change nothing.
bool has_default(const ir::Graph& graph, const core::Program& program, ir::NodeId node, std::string_view name);

/// How a node's attribute agrees with a pattern.
enum class Fit : std::uint8_t { none, as_written, by_meaning };
Fit fit_attribute(const ir::Graph& graph, const core::Program& program, ir::NodeId node, std::string_view name,
                  const Term& literal);
/// Of an attribute that the node has, against a pattern that has no `..` and names only `named`.
Fit fit_unnamed(const ir::Graph& graph, const core::Program& program, ir::NodeId node, std::string_view name,
                std::span<const std::string_view> named);
/// The attributes that a copy of a matched node gets: its own, but spelt as the pattern has them.
ir::Attributes copied_attributes(const Site& site, ir::NodeId node);
/// Sets an attribute for a new `op` node, or erases it for an absent term or the default.
void write_attribute(const Site& site, ir::Op op, std::string_view name, const Term& term, ir::Attributes& attributes);

/// The language's `==`; nothing if it depends on a symbolic dimension or on data.
std::optional<bool> provably_equal(const Term& a, const Term& b);
/// Refuses a value that is no constant.
const Tensor& constant_of(const ir::Graph& graph, const Term& term);
/// One element of a constant of a plain type.
Term element_term(const Tensor& tensor, std::size_t index);
/// A number or a list of numbers as a constant. Refuses what `type` would change by more than rounding.
Tensor term_tensor(const Term& term, DType type);

} // namespace reweave::matching
