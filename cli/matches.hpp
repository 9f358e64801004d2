// What `match` does once its files are loaded. Shared by the command and Python.
#pragma once

#include "json.hpp"
#include "rewrite/find.hpp"

namespace reweave::cli {

/// The flags of the same names.
struct MatchRequest {
    std::string pattern, why;
    Options options;
    bool after_std = false;
};

/// Points into the model and the rules.
struct Matches {
    std::vector<rewriting::Found> found;
    /// If `why` was asked: the name of each rule or pattern, and the answer.
    std::vector<std::pair<std::string, std::string>> reasons;
};

Matches match_model(ir::Model& model, const matching::Compiled& rules, const MatchRequest& request);
/// Values appear by their names in the model.
Json to_json(const Matches& matches);
/// A table and a count, on standard output.
void print_matches(const std::vector<rewriting::Found>& found);

} // namespace reweave::cli
