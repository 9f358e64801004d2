// `dominates(top, path, bottom)` as recursive patterns:
//
//     pattern Path(t) = t | path & Any((Path(t) | _: const)...);
//     pattern Region(t) = root @ Any((Path(t) | _: const)...) where !is_const(t) && sealed(root, t);
//     bottom & Region(top)
//
// `t` is a parameter, so some chain must bind it, and `top` is matched once, in the scope where it was written.
#pragma once

#include "compiler/check/scope.hpp"

#include <functional>

namespace reweave::compiler {

struct Dominator {
    Span span;
    /// In the slots of the scope that it stands in.
    core::Pattern top, bottom;
    /// Whether it stands at the top of that scope's definition, which then takes the guard. There it is
    /// run only until one top passes, and not for every one.
    bool at_root = false;
};

/// `path` is lowered in a scope of its own, whose one variable so far is the parameter.
core::Pattern lower_dominator(Scope& scope, Dominator dominator, const std::function<core::Pattern(Scope&)>& path);

} // namespace reweave::compiler
