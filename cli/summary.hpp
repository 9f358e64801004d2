// Counts of what a model holds, for `info` and for the before-and-after tables.
#pragma once

#include "graph/graph.hpp"

namespace reweave::cli {

struct Tally {
    std::string op;
    std::size_t nodes = 0;
    double flops = 0;
};

struct Summary {
    /// The most frequent first.
    std::vector<Tally> operators;
    std::size_t nodes = 0, parameters = 0, parameter_bytes = 0;
    /// Arithmetic, and bytes read and written with nothing fused.
    double flops = 0, traffic = 0;
    /// Otherwise the arithmetic rests on assumed sizes.
    bool is_static = true;
};

Summary summarize(const ir::Graph& graph);
/// The operators whose count changed, then the totals, on standard output.
void print_changes(const Summary& before, const Summary& after);

/// "11.7 M".
std::string amount_text(double amount);
/// Without control characters, which a terminal would obey.
std::string plain(std::string_view text);

} // namespace reweave::cli
