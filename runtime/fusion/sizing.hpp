// Gives every size in a graph an expression that can be evaluated when the model runs.
//
// Each open axis of each input starts with a symbol of its own, whatever the model calls it. One
// pass in dependency order then infers each node, and mends what inference leaves open:
//
//     x: [n0, n1]   mask: [n2, n3]   cache: [n4, n5]
//     all = Concat(cache, x, axis = 1)     needs n4 = n0             all: [n0, n5 + n1]
//     y = all + mask                       guesses n2 = n0 and n3 = n5 + n1
//     i = NonZero(y)                       depends on the data       i: [2, n6]
//
// Each equality becomes a guard. A size that only shapes decide, but that has no short expression,
// is inferred again from the numbers at each run. Shape arithmetic is replaced by its result.
#pragma once

#include "fusion/bodies.hpp"
#include "fusion/equations.hpp"
#include "fusion/lower.hpp"

namespace reweave::fusion {

class Sizing {
  public:
    /// Nodes with bodies are moved to `controls`.
    Sizing(ir::Graph& graph, Symbols& symbols, std::vector<Control>& controls)
        : graph_(graph), symbols_(symbols), controls_(controls), equations_(symbols) {}

    /// May be repeated after rewriting. The graph gains an output for each value that makes a
    /// symbol known. Unless `is_last`, a branch that the rules will fold stays.
    void run(bool is_last);

  private:
    /// A size, and where it is: an axis of an operand, unless `operand` is `nowhere`.
    struct Place {
        Size size;
        std::size_t operand, axis;
    };
    static constexpr std::size_t nowhere = ~std::size_t{0};

    void visit(ir::NodeId id, bool is_last);
    void refresh(ir::ValueId value);
    void equate_operands(ir::NodeId id);
    void equate(ir::NodeId id, const std::vector<Place>& places, bool broadcasts);
    /// The result of a `Reshape` to computed sizes, if none of them means "copy" or "the rest".
    std::optional<Sizes> literal_target(const ir::Node& node, bool& is_unsure);
    void name_axes(ir::NodeId id, std::size_t slot, const std::optional<Sizes>& declared, bool is_unsure);
    void name_elements(ir::ValueId value);
    Size measured(ir::NodeId id, std::size_t slot, std::size_t axis);
    ir::ValueId mark(ir::ValueId value, ir::Facts facts, ir::Attributes attributes);
    void replace_by_sizes(ir::ValueId value);

    ir::Graph& graph_;
    Symbols& symbols_;
    std::vector<Control>& controls_;
    Equations equations_;
    std::set<ir::NodeId> read_exactly_;
    /// By value: the version of the equations that its facts have, and whether its elements serve as sizes.
    std::vector<std::size_t> versions_;
    std::vector<bool> sizing_;
    std::unordered_map<std::uint64_t, Size> names_;
    std::unordered_map<std::uint64_t, ir::ValueId> lists_;
    /// By epoch: the output of the graph that makes its symbol known.
    std::unordered_map<std::size_t, std::size_t> sources_;
};

/// By value. Only small tensors count.
std::vector<Shaping> shaping_values(const ir::Graph& graph);

} // namespace reweave::fusion
