// The rates of a typical core, by which both the search over laws and the planner price work.
#pragma once

#include "ops/traits.hpp"

namespace reweave::ops {

/// Bytes in a cycle: from a core's own cache, from the one that cores share, and from beyond.
constexpr double near_rate = 20, shared_cache_rate = 12, far_rate = 4.5;
/// Vector instructions in a cycle, and the share of that which a register tile reaches.
constexpr double issue_rate = 2, tile_efficiency = 0.85;

/// Of one node alone. A product's multiplication and addition are one instruction.
constexpr double cycles(const Cost& cost, bool is_product, double lanes) {
    return cost.flops / (issue_rate * lanes * (is_product ? 2 * tile_efficiency : 1)) + cost.bytes / near_rate;
}

} // namespace reweave::ops
