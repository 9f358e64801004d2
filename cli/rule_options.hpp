// What the commands that take rules share: `-r`, `--param`, and showing progress.
#pragma once

#include "graph/model.hpp"
#include "match/compiled.hpp"

#include <functional>
#include <map>

namespace reweave::cli {

/// A `.rules` file, or a `.rwa` file. Warnings go to standard error.
matching::Compiled load_rules(const std::string& path);
std::vector<matching::Compiled> load_rule_sets(const std::vector<std::string>& paths);

class Command;
/// `-r`, for a command that applies no rule, but must know what `extern op`s mean.
void define_extern_ops(Command& command, std::vector<std::string>& paths);
/// The model, told the meanings that those files declare.
ir::Model load_model(const std::string& path, const std::vector<std::string>& rule_paths);

/// From `--param NAME=VALUE`.
std::map<std::string, std::string> parse_parameters(const std::vector<std::string>& assignments);

/// Shows its lines on standard error, once the work has taken a second.
std::function<void(std::string_view)> progress_meter();

} // namespace reweave::cli
