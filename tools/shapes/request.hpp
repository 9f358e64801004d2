// What a user says about a model's inputs before a command works on it.
#pragma once

#include "io/sizes.hpp"
#include "tools/shapes/names.hpp"

namespace reweave::shapes {

/// The flags of the same names.
struct Request {
    io::Sizes sizes;
    bool freeze_defaults = false, distinct_dims = false;
};

/// Gives what `restore_names` needs before the model is saved. Throws `Error` if the model cannot take the sizes.
HiddenNames apply(ir::Model& model, const Request& request);

} // namespace reweave::shapes
