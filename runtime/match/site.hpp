// What guards and replacements can see and change, beyond their variables.
#pragma once

#include "graph/model.hpp"
#include "match/compiled.hpp"
#include "match/rows.hpp"

namespace reweave::matching {

class FunctionIndex;

/// What stays the same while one rule set works on one model.
struct Setting {
    const Compiled* rules = nullptr;
    std::int64_t opset = 0;
    Numerics numerics = Numerics::rounding;
    /// One for each of the program's parameters; absent where there is no value.
    std::vector<Term> parameters;
    /// The model's functions and those that rules have made, so that equal ones are shared.
    std::vector<std::shared_ptr<const ir::Function>>* functions = nullptr;
    /// Null where rules work on a bare graph.
    const ir::Model* model = nullptr;
    /// The rules say how the engine computes, so a light node that has other readers does not hold them back.
    bool may_grow = false;
    /// The graph is the body of a model-local function.
    bool in_function = false;
    /// Over `functions`; made when a function first needs a name.
    mutable std::shared_ptr<FunctionIndex> function_index = {};
    /// Of the program's `extern op`s; made when a node first needs it.
    mutable std::shared_ptr<const ir::Meaning> meaning = {};
    /// By definition: at how many values it has run out of work.
    mutable std::vector<int> overruns = {};
};

/// One attempt at one match. New nodes go straight into the graph, after `start`, and are taken
/// back if the attempt fails.
struct Site {
    ir::Graph& graph;
    const Setting& setting;
    ir::Graph::Checkpoint start;
    std::span<const ir::ValueId> roots = {};
    RowStore* store = nullptr;
    const Trail* trail = nullptr;
    /// The outputs of each new node that had several and was evaluated at once.
    std::vector<std::vector<ir::ValueId>> evaluated = {};
    /// How many bodies of `op` declarations this is inside.
    std::size_t nesting = 0;
    /// That of the search, or of the site whose `op` this is the body of; without one, `own_work` counts.
    Work* shared_work = nullptr;
    Work own_work = {};
    /// How many calls of `fn`s and meanings this is inside, and how deep their bodies nest together.
    std::size_t calls = 0, levels = 0;
    core::Extent extent = core::Extent::values;
    /// A `copies` rule is at work.
    bool may_copy = false;
    /// `users` has been called, so the replacement may read what lies below a root.
    bool has_looked_down = false;
    /// This builds a meaning, where arithmetic on weights stays as nodes: inference must be quick.
    bool is_meaning = false;

    Work& work() { return shared_work != nullptr ? *shared_work : own_work; }
    /// Where the pattern has another spelling for an attribute of a matched node.
    [[nodiscard]] std::vector<Spelling> spellings(ir::NodeId node) const {
        return store != nullptr ? store->spellings(trail, node) : std::vector<Spelling>();
    }
    [[nodiscard]] bool is_new(ir::NodeId node) const { return node && node.index >= start.nodes; }
    /// The matched nodes, by id.
    [[nodiscard]] std::vector<ir::NodeId> matched() const {
        return store != nullptr ? store->nodes(trail) : std::vector<ir::NodeId>();
    }
    [[nodiscard]] const ir::Value& value(const Term& term) const { return graph[ir::ValueId{term.as_value()}]; }
};

} // namespace reweave::matching
