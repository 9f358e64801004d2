// What `match` does once its files are loaded.
#pragma once

#include "rewrite/find.hpp"

namespace reweave::driver {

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

/// The value's name in the model. One that `after_std` has made may have none yet, and is "%7".
std::string name_of(const ir::Graph& graph, ir::ValueId value);
std::string term_text(const ir::Graph& graph, const matching::Term& term);
/// The variables that the rule's author named, and that are present.
std::map<std::string, matching::Term> named_bindings(const rewriting::Found& match);

} // namespace reweave::driver
