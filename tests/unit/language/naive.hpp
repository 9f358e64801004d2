// What matching means: docs/language.md, read as literally as possible on the syntax tree. It shares the
// parser with the compiler, but no lowering, automaton, table or default. It takes exponential time, and
// exists to be compared with the real matcher on small graphs.
#pragma once

#include "naive_expressions.hpp"

#include <reweave/numerics.hpp>

namespace reweave::naive {

struct Match {
    std::string name;
    ir::ValueId root;
    /// The assignments that may be reported. There are several only where two `...` cannot both take least.
    std::vector<Row> best;
};

/// The assignments with which one declaration matches at `root`.
std::vector<Row> solve(const File& file, const compiler::Declaration& declaration, const ir::Graph& graph,
                       ir::ValueId root);

/// Of every rule, and every pattern without parameters. Root groups are not covered, and of operators and
/// built-ins only those that the random cases use. Values must be numbered in graph order.
std::vector<Match> matches(std::string_view rules, const ir::Graph& graph, Numerics level);

} // namespace reweave::naive
