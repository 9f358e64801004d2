// Operators that another runtime implements. Each has a meaning: for one node, a graph of other operators that
// computes the same. Inference, folding, costs and the reference engine all go through that graph.
//
//     y = com.microsoft.BiasGelu(x, b)     means     y = Gelu(Add(x, b))
#pragma once

#include "graph/graph.hpp"

namespace reweave::ops {

/// The meaning of one node.
struct Expansion {
    /// It has one input for each of the node's, and one output for each result that is there.
    ir::Graph body;
    /// For each of the node's outputs; no value where no meaning is stated.
    std::vector<ir::ValueId> results = {};
    /// The results have their types and shapes, but nothing computes them.
    bool types_only = false;
    /// Why the node is opaque; empty if it is not.
    std::string refusal = {};

    explicit operator bool() const { return refusal.empty(); }
};

} // namespace reweave::ops

/// The `extern op`s of one rule set. Immutable, so threads may share it.
class reweave::ir::Meaning {
  public:
    Meaning() = default;
    Meaning(const Meaning&) = delete;
    Meaning& operator=(const Meaning&) = delete;
    virtual ~Meaning() = default;

    /// How many outputs a node of this operator must have; 0 if the operator is not declared here.
    [[nodiscard]] virtual std::size_t least_outputs(const Node& node) const = 0;
    /// An input that is left out is null. `seed` keys the unknowns of the body.
    [[nodiscard]] virtual ops::Expansion expand(const Node& node, std::span<const Facts* const> inputs,
                                                std::uint64_t seed) const = 0;
};

namespace reweave::ops {

/// That of `std.contrib`. It is defined beside the shipped rules, and is null in the tool that compiles those.
const ir::Meaning* shipped_meaning();

/// What the node was given, or else the shipped one; null unless it is an `extern op`.
const ir::Meaning* meaning_of(const ir::Node& node);

/// Of an `extern op`, on the facts of its inputs.
Expansion expand(const ir::Graph& graph, ir::NodeId node);
/// Why the expansion does not compute every output of the node that is read; nothing if it does.
std::optional<std::string> why_incomplete(const ir::Graph& graph, ir::NodeId node, const Expansion& expansion);
/// Gives the node's outputs what the expansion tells of them. The rest keep what they have.
void take_facts(ir::Graph& graph, ir::NodeId node, const Expansion& expansion);

/// Whether a node stays as it is. It keeps the types and shapes that its meaning gives.
using KeepExtern = std::function<bool(const ir::Graph&, ir::NodeId)>;
/// Replaces each `extern op` of the graph by its meaning, in the newest operator forms, and infers what follows.
/// Bodies are left alone. So is a node whose meaning is incomplete. Gives whether anything has changed.
bool expand_externs(ir::Graph& graph, const KeepExtern& keep = {});

} // namespace reweave::ops
