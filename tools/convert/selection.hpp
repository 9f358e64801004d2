// The nodes that a user names with `--keep`, `--force` and `--why`, as the names of their results.
#pragma once

#include "optimize/tables.hpp"

#include <span>

namespace reweave::converting {

using optimizing::NameSet;

/// The results in `after` of the operators, nodes or values that `word` names. It is a glob only if it is no name.
/// A node of `before` that was since fused into a later one stands for that one.
/// Throws `Error`, naming `flag`, if there are none.
NameSet named_by(const ir::Graph& before, const ir::Graph& after, const std::string& word, std::string_view flag);

/// No result is in both.
struct Selection {
    NameSet keep, force;
};

/// Where both name a node, its own name wins over its operator, that over a glob, and on a tie `keep`.
Selection select(const ir::Graph& before, const ir::Graph& after, std::span<const std::string> keep,
                 std::span<const std::string> force);

} // namespace reweave::converting
