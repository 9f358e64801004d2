// The flags that make a command fail unless its result is good enough.
#pragma once

#include "command.hpp"
#include "tools/compare/gates.hpp"

namespace reweave::cli {

/// `--rtol`, `--atol` and `--min-cosine`.
inline void define_tolerances(Command& command, comparing::Gates& gates) {
    command.option({"--rtol", "R", "Fail unless each output is within atol + R * its largest magnitude"}, gates.rtol);
    command.option({"--atol", "A", "The absolute part of that; 1e-6 by default"}, gates.atol);
    command.option({"--min-cosine", "C", "Fail unless each output has at least this cosine"}, gates.min_cosine, 1);
}

/// Those, and `--forbid`.
inline void define_gates(Command& command, comparing::Gates& gates) {
    command.list({"--forbid", "OP", "Fail if such a node is left, in bodies and functions too"}, gates.forbid);
    define_tolerances(command, gates);
}

} // namespace reweave::cli
