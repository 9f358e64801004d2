// Looking for matches without changing the model, and explaining why there is none.
#pragma once

#include "graph/model.hpp"
#include "match/compiled.hpp"

#include <reweave/report.hpp>

namespace reweave::rewriting {

struct Found {
    /// Of the rule or pattern.
    const core::Definition* definition = nullptr;
    /// The model's graph, or a body inside it.
    const ir::Graph* graph = nullptr;
    std::vector<ir::ValueId> roots;
    /// By slot: the variables that patterns assign.
    std::vector<matching::Term> bindings;
    /// The matched nodes, if they were asked for.
    std::vector<ir::NodeId> nodes = {};
};

/// A rule or a pattern that `match` looks for.
struct Target {
    std::uint32_t definition = 0;
    std::optional<std::size_t> rule;
};

/// The file's own rules and parameterless patterns; or the one with this name, wherever a rule is declared.
std::vector<Target> targets(const matching::Compiled& rules, std::string_view name = {});

/// The best match of each target at each root, in graph order, bodies included. A `let` may add
/// nodes while it runs; the model is as it was on return. Listing the matched nodes is optional,
/// since it takes quadratic time where a recursive pattern matches all along a chain.
std::vector<Found> find(ir::Model& model, const matching::Compiled& rules, std::span<const Target> wanted,
                        const Options& options = {}, bool with_nodes = false);

/// Whether the target matches at the value or node named `value`, or the sub-pattern, guard
/// or guarantee that stops it. `rules` must not be generated code.
std::string explain(ir::Model& model, const matching::Compiled& rules, Target target, std::string_view value,
                    const Options& options = {});

} // namespace reweave::rewriting
