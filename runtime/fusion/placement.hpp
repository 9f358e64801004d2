// Where tensors would lie in memory. Decided before fusion, which must know what is strided.
#pragma once

#include "fusion/plan.hpp"

namespace reweave::fusion {

struct Placement {
    std::vector<Layout> layouts;
    /// Why a tensor must be in memory; null if it need not be.
    std::vector<const char*> pinned;
    /// The concatenations that are only addressing: their pieces are written in place.
    std::vector<bool> assembled;
};

Placement place(const Program& program, const Options& options);

/// Whether this view of the anchor's second operand is of a constant, and the same at every size.
bool is_packable(const Program& program, const Primitive& anchor, const Layout& view);

/// The view `id` as strides over `base`, which is at the end of its chain of views; nothing if
/// its addresses are not linear in its coordinates. An axis of size 1 gets the stride 0.
std::optional<Layout> as_strides(const Program& program, const std::vector<Layout>& layouts, TensorId id,
                                 TensorId base);

} // namespace reweave::fusion
