// How to rewrite a model, and what came of it.
#pragma once

#include <reweave/numerics.hpp>

#include <functional>
#include <map>
#include <string>
#include <vector>

namespace reweave {

namespace rewriting {
struct Step;
}

struct Options {
    /// Rules and laws above this level do not apply.
    Numerics numerics = Numerics::rounding;
    /// Names of rules and laws. If `only` is not empty, no others apply.
    std::vector<std::string> only = {}, skip = {};
    /// Values for `param` declarations, as text. That of a `table` is the path of a JSON file.
    std::map<std::string, std::string> parameters = {};
    /// Also folds constants and merges duplicates, as `optimize` does.
    bool simplify = false;
    /// Searches the laws of the rule sets.
    bool laws = true;
    /// Gets one line for each rewrite.
    std::function<void(std::string_view)> trace = {};
    /// Gets a line now and then that says how far the work is.
    std::function<void(std::string_view)> progress = {};
    /// For Reweave's own tools: sees each rewrite just before it is made.
    std::function<void(const rewriting::Step&)> observe = {};
};

struct Report {
    /// Without `Constant` nodes; with those in bodies.
    std::size_t nodes_before = 0, nodes_after = 0;
    /// How often each rule fired.
    std::map<std::string, std::size_t> fired;
    /// For each rule that matched but was held back: how often, and why.
    std::map<std::string, std::string> blocked;
    /// Nodes that became constants, and nodes that were duplicates.
    std::size_t folded = 0, merged = 0;
    /// Matching, rewriting and the search over laws.
    double rewrite_ms = 0;

    /// "settled", or the limit that ended the search over laws; empty if there was none.
    std::string search_end;
    /// Regions that the search replaced by cheaper ones.
    std::size_t search_gains = 0;
    double search_ms = 0;
};

} // namespace reweave
