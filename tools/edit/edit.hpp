// Edits of a model's interface, which no rule may make: cutting, exposing, renaming and joining.
// Each throws `Error` on a name that it cannot use, and leaves the model unusable if it does.
#pragma once

#include "graph/model.hpp"

namespace reweave::editing {

using Names = std::vector<std::string>;

struct Cut {
    /// The new inputs and outputs, in order. Where a list is empty, those that are needed stay.
    Names inputs, outputs;
    /// Outputs to add after those.
    Names added;
};

/// Throws `Error` if the outputs need an input that is not listed.
void cut(ir::Model& model, const Cut& request);

/// Applies each "OLD=NEW" at once, so two values may swap names.
void rename(ir::Graph& graph, const Names& assignments);

/// An output of one model that feeds an input of the next.
struct Link {
    std::string output, input;
};

struct Seam {
    /// Made before any that names or positions suggest.
    std::vector<Link> links;
    /// Outputs of the first model that stay outputs even if they feed the second.
    Names kept;
    /// How many of the first model's last outputs are not paired by position.
    std::size_t spare = 0;
    /// Whose metadata the result has, and whose names win a clash.
    bool first_is_main = true;
};

/// `second` after `first`, in the newer of their opsets. `notes` gets a line for each decision.
ir::Model join_models(ir::Model first, ir::Model second, const Seam& seam, Names& notes);

} // namespace reweave::editing
