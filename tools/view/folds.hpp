// The parts of a scene that a page can fold into one box: name scopes, bodies, blocks that repeat, and the
// arithmetic on sizes that leads to one node.
//
// No path leaves a fold and enters it again, so any choice of closed folds leaves a graph without cycles.
#pragma once

#include "tools/view/scene.hpp"

namespace reweave::view {

/// A box; or, counting on from the number of boxes, a fold.
using ItemId = std::size_t;

struct Fold {
    std::string title;
    /// Each after those that it reads.
    std::vector<ItemId> items;
    /// The title of an earlier fold with the same operators and attributes; empty if there is none.
    std::string twin = {};
    /// Of all the boxes inside.
    std::size_t nodes = 0, weights = 0;
    std::vector<std::string> tags = {};
    BoxId last = 0;
    /// All of them compute sizes.
    bool is_sizes = true;
    /// Whether the page opens with it folded.
    bool is_closed = false;
};

/// Each fold comes after those inside it. The last is the whole scene. Near linear in the scene.
std::vector<Fold> find_folds(const Scene& scene);

} // namespace reweave::view
