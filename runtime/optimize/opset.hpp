// Moving a model to another opset, older or newer.
#pragma once

#include "graph/model.hpp"

#include <functional>

namespace reweave::optimizing {

using Rewriting = std::function<void(ir::Model&)>;

/// What an older opset lacks is spelled, after folding, by `std.opset` or else by ONNX's function bodies. `rewrite`
/// then runs once, in the new opset, and may remove what is left.
/// Gives warnings, a sentence each. Throws `Error`, naming every node that cannot be moved, and changes nothing then.
std::vector<std::string> move_to_opset(ir::Model& model, std::int64_t opset, const Rewriting& rewrite = {});

} // namespace reweave::optimizing
