// A small graph on which a rule may fire, and the two ways of making one.
#pragma once

#include "compiler/verify/guards.hpp"
#include "compiler/verify/values.hpp"

namespace reweave::verify {

using Dims = Tensor::Dims;

/// What one graph input is fed.
struct Feed {
    /// Numbers, also where the graph has symbols.
    Dims shape;
    /// Set where only these elements will do, as for indices.
    Tensor fixed = {};
};

/// The variables of one use of a definition, as the generator meant them.
struct Binding {
    const core::Definition* definition;
    std::uint64_t frame;
    Term::List terms;
};

struct Instance {
    ir::Graph graph;
    std::vector<Feed> feeds;
    /// Where to try the rule, in order.
    std::vector<ir::ValueId> roots;
    std::vector<Binding> bindings;
};

/// What stays the same for all the instances of one rule.
struct Subject {
    const core::Rule& rule;
    const matching::Setting& setting;
    const Hints& hints;
    Palette palette;
    /// The operators that fit a conjunction of node patterns; filled as they are met.
    std::map<std::vector<const core::Pattern*>, std::vector<ir::Op>> operators = {};
    /// How many parts of patterns have been built: the generator's share of the time.
    std::size_t goals = 0;
};

constexpr std::size_t max_rank = 12;

/// The most elements that a value may have in an instance with one axis of `length`.
constexpr std::size_t room_for(std::int64_t length) {
    return static_cast<std::size_t>(length) * (length > 200'000 ? 2 : length > 20'000 ? 8 : 64);
}

// Both throw `Error` where the choices lead to no valid graph, which is common. Unless `length` is 0,
// some axis has that length.

/// Derives a graph from the rule's pattern. It need not match: the matcher has the last word.
Instance instance_of_pattern(Subject& subject, Choices& choices, std::span<const Pin> pins, std::int64_t length);
/// The example's graph with made-up constants; if `mutated`, with other types, sizes or attributes.
Instance instance_of_example(const Subject& subject, const core::Example& example, bool mutated, Choices& choices,
                             std::int64_t length);

/// Gives up on an instance unless `condition` holds.
void require(bool condition);

} // namespace reweave::verify
