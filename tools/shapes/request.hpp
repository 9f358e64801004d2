// What a user says about a model's inputs before a command works on it.
#pragma once

#include "io/sizes.hpp"

namespace reweave::shapes {

struct Request {
    io::Sizes sizes;
};

void apply(ir::Model& model, const Request& request);

} // namespace reweave::shapes
