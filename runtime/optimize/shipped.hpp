// Applying the shipped rule sets, which the build compiles from `rules/` and embeds.
#pragma once

#include "graph/model.hpp"
#include "match/compiled.hpp"

#include <reweave/report.hpp>

namespace reweave::optimizing {

/// The set that `rules/NAME.rules` compiles to, by its import name; `std.standard` is what `optimize`
/// applies. Throws `Error` if there is none.
std::shared_ptr<const matching::Compiled> shipped(std::string_view set = "std.standard");
/// The import names of the shipped sets.
std::vector<std::string> shipped_names();

/// What `optimize` does: `own`, then the standard rules, with folding and merging.
Report optimize_with_standard(ir::Model& model, std::vector<const matching::Compiled*> own, Options options);
/// The same with no rules of one's own, and the search over laws only if `laws`.
void apply_standard(ir::Model& model, Numerics numerics, bool laws);

/// One shipped set, by its import name (`std.decompose`), with folding and merging, to a fixed point.
/// Its rules say how the engine computes an operator, so they apply to fragile values too.
void apply_shipped(ir::Model& model, std::string_view set, Numerics numerics);

} // namespace reweave::optimizing
