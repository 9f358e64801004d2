// The first pass: every name is declared, with all that its uses need to know of it, so that
// declarations may come in any order.
#pragma once

#include "compiler/check/context.hpp"

#include <reweave/numerics.hpp>

namespace reweave::compiler {

/// Gives the declarations that the second pass checks, in order: neither broken nor duplicates.
std::vector<Symbol> declare_symbols(Context& context, const Unit& unit);

struct Flags {
    Numerics level = Numerics::exact;
    bool once = false, copies = false, largest_first = false;
};
Flags read_flags(Context& context, const Declaration& declaration);

} // namespace reweave::compiler
