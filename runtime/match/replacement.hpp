// Making the nodes of a replacement. Each function throws `Refusal` if its result would not be valid.
#pragma once

#include "match/site.hpp"

namespace reweave::matching {

/// The parts, with the lists that are spread replaced by their items.
Term::List flatten(const std::vector<detail::Part>& parts);
/// A node of the language: numbers become constants, and one with only constant inputs is evaluated.
Term make_node(Site& site, const detail::NewNode& node);
/// Adds and infers a node. Gives its outputs, or the constants that they evaluate to.
std::vector<ir::ValueId> add_node(Site& site, ir::Node node, std::vector<ir::ValueId> operands);
/// What `#` and `...` choose from.
std::vector<ir::ValueId> outputs_of(const Site& site, const Term& term);
/// `out[from := to]`.
Term rebuild(Site& site, ir::ValueId out, ir::ValueId from, ir::ValueId to);

/// A call of a new function that holds the matched nodes.
Term outline(Site& site, ir::Op op);
/// The function for one use of an `op` that has a body.
std::shared_ptr<const ir::Function> define_function(Site& site, const core::CustomOp& custom, const ir::Node& call,
                                                    std::span<const ir::ValueId> inputs);

/// The nodes of `subset` (sorted by id) that `values` are made from, each after those it reads.
std::vector<ir::NodeId> cone(const ir::Graph& graph, std::span<const ir::ValueId> values,
                             std::span<const ir::NodeId> subset);

} // namespace reweave::matching
