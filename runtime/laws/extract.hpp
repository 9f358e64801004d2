// Choosing one node for each class, so that the graph is cheapest with a shared value counted once.
#pragma once

#include "laws/budget.hpp"
#include "laws/egraph.hpp"

namespace reweave::laws {

/// A graph that outlives its e-graph. Each step comes after those that it reads.
struct Plan {
    struct Step {
        /// With no node: this value. With one: a value of the region that the node may turn out to be.
        ir::ValueId value = {};
        /// Or else a new constant.
        Tensor constant = {};
        std::optional<ir::Node> node = {};
        std::vector<std::uint32_t> operands = {};
    };
    std::vector<Step> steps;
    /// The step for each root.
    std::vector<std::uint32_t> results;
};

/// What a graph is worth beating.
struct Baseline {
    double price = 0;
    std::size_t nodes = 0;

    /// More nodes mean more kernels, so a graph that has more must at least halve the price.
    [[nodiscard]] double score(double other_price, std::size_t other_nodes) const {
        return other_nodes > nodes ? 2 * other_price : other_price;
    }
    [[nodiscard]] bool is_beaten_by(double other_score) const { return other_score < price * (1 - 1e-9); }
};

/// Nothing unless it beats the baseline. Lowers `budget.steps`.
std::optional<Plan> extract(const EGraph& egraph, std::span<const ClassId> roots, const Baseline& baseline,
                            Budget& budget);

} // namespace reweave::laws
