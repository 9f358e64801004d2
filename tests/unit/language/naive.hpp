// What matching means: docs/language.md, read as literally as possible on the syntax tree. It shares the
// parser with the compiler, but no lowering, automaton, table or default. It takes exponential time, and
// exists to be compared with the real matcher on small graphs.
#pragma once

#include "graph/graph.hpp"

#include <reweave/detail/term.hpp>
#include <reweave/numerics.hpp>

#include <map>

namespace reweave::naive {

/// An assignment of some variables, by name.
using Row = std::map<std::string, detail::Term>;

struct Match {
    std::string name;
    ir::ValueId root;
    /// The assignments that may be reported. There are several only where two `...` cannot both take least.
    std::vector<Row> best;
};

/// Of every rule, and every pattern without parameters. Root groups are not covered, and of operators and
/// built-ins only those that the random cases use. Values must be numbered in graph order.
std::vector<Match> matches(std::string_view rules, const ir::Graph& graph, Numerics level);

} // namespace reweave::naive
