// Runs the automaton bottom-up: each value gets a state, the set of items that hold there.
//
// The automaton is determinised lazily. A transition, from an operator and its inputs' states, is
// worked out the first time a node needs it and is one hash look-up from then on. So the cost for
// each node does not grow with the rules, and there are never more states than values.
#pragma once

#include "graph/graph.hpp"
#include "match/compiled.hpp"

#include <array>
#include <map>
#include <unordered_map>

namespace reweave::matching {

class Labels {
  public:
    /// `entries` are the items at which matches can start.
    Labels(const Compiled& rules, const ir::Graph& graph, std::vector<std::uint32_t> entries);

    /// Labels the node's outputs from the present labels of its inputs.
    void label(ir::NodeId node);
    void label_all();

    [[nodiscard]] bool has(ir::ValueId value, std::uint32_t item) const { return holds(state(value), item); }
    /// The indexes, ascending, of the entries that hold at `value`. Valid as long as this object is.
    [[nodiscard]] std::span<const std::uint32_t> entries_at(ir::ValueId value) const {
        return states_[state(value)].entries;
    }

  private:
    using StateId = std::uint32_t;
    using Bits = std::vector<std::uint64_t>;
    struct State {
        const std::uint64_t* items;
        std::vector<std::uint32_t> entries;
    };
    struct KeyHash {
        std::size_t operator()(const std::vector<std::uint32_t>& key) const;
    };

    [[nodiscard]] StateId state(ir::ValueId value) const {
        if (value.index < labels_.size() && labels_[value.index] != unlabelled)
            return labels_[value.index];
        return graph_[value].facts.constant ? constant_ : leaf_;
    }
    [[nodiscard]] bool holds(StateId state, std::uint32_t item) const {
        return (states_[state].items[item / 64] >> (item % 64) & 1U) != 0;
    }
    StateId look_up(ir::Op op, std::uint32_t output, std::span<const ir::ValueId> inputs);
    StateId transition(ir::Op op, std::uint32_t output, std::span<const StateId> inputs);
    [[nodiscard]] bool accepts(const Item& item, std::span<const StateId> inputs) const;
    StateId close(std::vector<std::uint32_t> pending);

    /// Also the state of an input that is left out.
    static constexpr StateId unlabelled = 0xFFFFFFFF;

    const core::Program& program_;
    const Automaton& automaton_;
    const ir::Graph& graph_;
    std::vector<std::uint32_t> entries_;
    /// For each item, the `both` and `either` that it is an operand of.
    std::vector<std::vector<std::uint32_t>> parents_;
    /// For each operator set, its node items.
    std::vector<std::vector<std::uint32_t>> node_items_;
    std::vector<State> states_;
    std::map<Bits, StateId> state_ids_;
    std::unordered_map<std::vector<std::uint32_t>, StateId, KeyHash> transitions_;
    /// The last transitions of nodes with one output and up to two inputs, direct-mapped.
    struct Recent {
        std::uint32_t op = unlabelled;
        StateId left = 0, right = 0, result = 0;
    };
    std::array<Recent, 512> recent_;
    std::vector<std::uint32_t> key_;
    std::vector<StateId> labels_;
    StateId leaf_ = 0, constant_ = 0;
};

} // namespace reweave::matching
