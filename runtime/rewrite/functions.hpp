// Changing the bodies of a model's local functions, which are shared and immutable, by way of copies.
#pragma once

#include "graph/model.hpp"

#include <functional>

namespace reweave::rewriting {

/// `change` gets a copy of each function's body, callers first, and tells whether it changed it.
void change_functions(ir::Model& model, const std::function<bool(const ir::Function&, ir::Graph&)>& change);

/// The same for the functions that the model's file had, where each body has the facts that hold for all its calls:
///
///     Block(x: f32[2, 8])   Block(y: f32[5, 8])     the body's input is f32[?, 8], and never constant
///
/// A node that takes an attribute from its caller is opaque meanwhile. A function stays as it is if a call leaves
/// out an input or differs in an element type. `rewrite` also learns whether a caller reads its results exactly.
void rewrite_functions(ir::Model& model, const std::function<bool(ir::Graph&, bool)>& rewrite);

} // namespace reweave::rewriting
