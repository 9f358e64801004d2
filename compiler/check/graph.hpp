// Cycles among declarations that refer to each other: patterns, classes and the bodies of operators.
#pragma once

#include <cstdint>
#include <vector>

namespace reweave::compiler {

/// For each vertex, those that it refers to.
using Edges = std::vector<std::vector<std::uint32_t>>;

/// Each vertex's strongly connected component, numbered so that no edge leads to a higher number. An
/// edge is on a cycle exactly if its ends are in one component. Linear, and not recursive.
std::vector<std::uint32_t> components(const Edges& edges);

} // namespace reweave::compiler
