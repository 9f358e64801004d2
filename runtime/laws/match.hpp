// Finding the source of a law in an e-graph, modulo the order and grouping of chains.
#pragma once

#include "laws/egraph.hpp"

namespace reweave::laws {

/// What a variable stands for: a class, a list of them, or data such as an attribute.
struct Binding {
    enum class Kind : std::uint8_t { unbound, value, list, data };

    Kind kind = Kind::unbound;
    ClassId id = none;
    /// The node of the class that the pattern matched, which `..v` and `v.attribute` read.
    ENodeId node = none;
    std::vector<Binding> items = {};
    core::Term data = {};
};

struct Match {
    std::vector<Binding> bindings;
    ENodeId root = none;
    /// If the source is only part of a chain: its operands, and the others.
    Classes taken = {}, rest = {};
};

/// The matches at one class, before the law's own guards. Stops when `steps`, which it lowers, runs out.
std::vector<Match> find_matches(EGraph& egraph, const Law& law, ClassId at, std::int64_t& steps);

} // namespace reweave::laws
