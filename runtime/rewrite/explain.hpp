// Why a rule or a pattern does not match: at one value, or anywhere in a model.
#pragma once

#include "match/search.hpp"
#include "ops/fragility.hpp"
#include "rewrite/find.hpp"

namespace reweave::rewriting {

struct Explanation {
    /// Grows with the part of the pattern that fits. It is 0 or less if not even the root's operator does.
    int progress = 0;
    std::string text;
    /// If the rule would fire after all: the nodes that it matches.
    std::vector<ir::NodeId> nodes = {};
};

struct Miss : Explanation {
    /// Null if no node has the root's operator.
    const ir::Graph* graph = nullptr;
    ir::ValueId root = {};
};

/// `search` must have labelled its graph. `fragility` is made when first needed, and serves later calls on that graph.
Explanation explain_at(matching::Search& search, Target target, ir::ValueId root,
                       std::optional<ops::Fragility>& fragility);

/// For each target, the value at which it comes nearest to matching. Values that look alike to
/// a depth of three are tried once, and only some thousand in all, so the time is linear in the model.
std::vector<Miss> nearest_misses(ir::Model& model, const matching::Compiled& rules, std::span<const Target> wanted,
                                 const Options& options = {});

} // namespace reweave::rewriting
