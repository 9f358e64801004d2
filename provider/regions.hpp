// Groups the nodes that are taken into as few regions as can each become one node without a cycle.
//
// A node's level counts how often a path to it leaves the taken nodes. Those of one level make a region:
//
//     Conv -> Relu -> NonZero -> Gather -> MatMul
//      0       0      (left)       1         1
#pragma once

#include "provider/offer.hpp"

namespace reweave::provider {

/// In linear time.
std::vector<Region> form_regions(const Offer& offer, const std::vector<bool>& taken);

} // namespace reweave::provider
