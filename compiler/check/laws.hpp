// A law as one or two directed rules, still in syntax.
#pragma once

#include "compiler/check/context.hpp"

namespace reweave::compiler {

/// The usable directions of `left <=> right`, each with one root and one result. The constraints and
/// binders of both sides go to the root of each.
std::vector<Declaration> directions(const Context& context, const File& file, const Declaration& law);
/// The directions of `law commutative Op` or `law associative Op`, named as `commutative_add` is.
std::vector<Declaration> operator_law_directions(const Declaration& law, const Name& op);

} // namespace reweave::compiler
