// Applying the shipped rule sets, which the build compiles from `rules/` and embeds.
#pragma once

#include "graph/model.hpp"

#include <reweave/numerics.hpp>

namespace reweave::rewriting {

/// What `optimize` does: the standard rules, folding, merging and, if `laws`, the search over laws.
void apply_standard(ir::Model& model, Numerics numerics, bool laws);

/// One shipped set, by its import name (`std.decompose`), with folding and merging, to a fixed point.
void apply_shipped(ir::Model& model, std::string_view set, Numerics numerics);

} // namespace reweave::rewriting
