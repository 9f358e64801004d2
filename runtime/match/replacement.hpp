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
/// The same, after giving a new node at least `count` outputs, where its operator has them as optional ones.
std::vector<ir::ValueId> outputs_of(Site& site, const Term& term, std::size_t count);
/// `out[from := to]`.
Term rebuild(Site& site, ir::ValueId out, ir::ValueId from, ir::ValueId to);

/// `inline(body, inputs...)`: the results of a copy.
Term inline_body(Site& site, const Term& body, const Term::List& inputs);
/// `nodes(body)`: the first outputs of a copy's nodes, whose inputs are made by nodes of `body_input()`.
Term body_nodes(Site& site, const Term& body);
/// No replacement may keep such a node.
ir::Op body_input();

/// A call of a new function that holds the matched nodes, and if `with_weights` all the constants that they read.
Term outline(Site& site, ir::Op op, bool with_weights);
/// The function for one use of an `op` that has a body.
std::shared_ptr<const ir::Function> define_function(Site& site, const core::CustomOp& custom, const ir::Node& call,
                                                    std::span<const ir::ValueId> inputs);

/// The nodes of `subset` (sorted by id) that `values` are made from, each after those it reads.
std::vector<ir::NodeId> cone(const ir::Graph& graph, std::span<const ir::ValueId> values,
                             std::span<const ir::NodeId> subset);

} // namespace reweave::matching
