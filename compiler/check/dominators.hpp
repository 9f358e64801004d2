// `dominates(top, path, bottom)` as recursive patterns:
//
//     pattern Path(t) = t | path & Any((Path(t) | _: const)...);
//     root @ bottom & Any((Path(t @ top) | _: const)...) where sealed(root, t)
#pragma once

#include "compiler/check/scope.hpp"

#include <functional>

namespace reweave::compiler {

struct Dominator {
    Span span;
    /// In the slots of the scope that it stands in.
    core::Pattern top, bottom;
    /// Whether it stands at the top of that scope's definition, which can then take the guard. Anywhere
    /// else the guard needs a definition of its own.
    bool at_root = false;
    /// How many `...` it stands under.
    std::uint32_t repeats = 0;
};

/// `path` is lowered in a scope of its own, whose one variable so far is the parameter.
core::Pattern lower_dominator(Scope& scope, Dominator dominator, const std::function<core::Pattern(Scope&)>& path);

} // namespace reweave::compiler
