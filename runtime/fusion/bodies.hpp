// The parts of a graph that are compiled apart from it: bodies, and what follows a result of unknown rank.
#pragma once

#include "graph/graph.hpp"

#include <set>

namespace reweave::fusion {

struct Control {
    /// A carried sequence that only grows at its end. The body gives the new item in its place.
    struct Filling {
        std::size_t slot = 0;
        /// Those of the `ConcatFromSequence` that joins the items; without them, the result is the sequence.
        std::optional<ir::Attributes> joining;
    };

    /// The `If`, `Loop`, `Scan` or `SequenceMap`, of whose bodies only the inputs and the outputs are left.
    /// With no operator, it stands for one call of the only body.
    ir::Node node;
    /// In the order of the node's. Their inputs are their own, then all the captures.
    std::vector<ir::Graph> bodies;
    std::vector<Filling> fillings;
    /// Names the node in errors.
    std::string subject;
};

/// Before any is detached: puts a `markers::step` on each value whose last bit a body needs. Gives the nodes whose
/// bodies' results are needed so.
std::set<ir::NodeId> keep_fragility(ir::Graph& graph);
/// Turns an inferred node into a `markers::control`.
void detach_bodies(ir::Graph& graph, ir::NodeId id, bool results_are_read, std::vector<Control>& controls);

/// Does the same with all that depends on a tensor of unknown rank, if some of it could be compiled.
void detach_unranked(ir::Graph& graph, std::vector<Control>& controls);

} // namespace reweave::fusion
