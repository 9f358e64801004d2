// Which float values may not be off by even one bit.
//
// 375 * 224 / 375 is 224, but 375 * (224 / 375) is just below, and a Cast makes it 223. Likewise
// (1 - p) + 1e-8 is positive, but (1 + 1e-8) - p may be 0, and a Log makes it infinite. So a value is
// *read exactly* if it leads to a step (a comparison, Floor, a Cast to an integer, ArgMax), or to the
// edge of a domain (Acos; a difference under Log, Sqrt or a division) that its range does not clear.
//
// Trained weights put an end to that. A sum over them is *scattered*: it lands on a step only by
// chance, and no two runtimes agree on its last bits anyway. Without this, one ArgMax would freeze a
// whole network.
//
//                   Mul -> Conv -> BatchNormalization -> Relu -> Mul -> Floor
//     read exactly  no     yes     yes                   yes     yes
//     fragile       no     no      no                    yes     yes
//
// One sweep forwards finds what is scattered, and one backwards what is read: O(nodes).
#pragma once

#include "graph/graph.hpp"

#include <unordered_map>

namespace reweave::ops {

class Fragility {
  public:
    /// With `outputs_are_read`, as if a step read each output. The graph must outlive this.
    explicit Fragility(const ir::Graph& graph, bool outputs_are_read = false);

    /// An exact zero or a whole number here must come out as such: no Winograd, no approximate quotient.
    [[nodiscard]] bool is_read_exactly(ir::ValueId value) const { return at(value).read == Need::bits; }
    /// Read exactly, and not only by way of scattered values: the arithmetic that makes it must stay as written.
    [[nodiscard]] bool is_fragile(ir::ValueId value) const { return at(value).kept == Need::bits; }
    /// The `outputs_are_read` for one of the node's bodies.
    [[nodiscard]] bool reads_outputs_of(ir::NodeId node, const ir::Body& body) const;

    /// Follows a rewrite that has been made, in time linear in the nodes that the graph has gained.
    void replace(std::span<const ir::ValueId> roots, std::span<const ir::ValueId> results);

  private:
    /// What a reader needs kept. Products keep the sign of their operands, so only a sum endangers it.
    enum class Need : std::uint8_t { none, sign, bits };
    struct State {
        bool scattered = false;
        Need read = Need::none, kept = Need::none;
    };
    /// For each input of a function's body, whether anything is needed of it.
    using Summaries = std::unordered_map<const ir::Function*, std::vector<bool>>;

    Fragility(const ir::Graph& graph, bool outputs_are_read, std::shared_ptr<Summaries> summaries);

    /// Of an input of a body, whose maker is out of sight: whether anything is needed of it.
    [[nodiscard]] bool is_needed(ir::ValueId value) const { return at(value).kept != Need::none; }
    [[nodiscard]] State at(ir::ValueId value) const {
        return value.index < states_.size() ? states_[value.index] : State{};
    }
    void scatter(ir::NodeId id);
    void pass_needs_on(ir::NodeId id);
    [[nodiscard]] std::vector<bool> read_inside(const ir::Node& node) const;
    [[nodiscard]] Need own_need(const ir::Node& node, std::size_t operand) const;
    [[nodiscard]] bool is_trained_product(const ir::Node& node) const;

    const ir::Graph& graph_;
    std::shared_ptr<Summaries> summaries_;
    std::vector<State> states_;
    std::uint32_t known_nodes_;
};

} // namespace reweave::ops
