// What the commands that take rules share: `-r`, `--param`, and showing progress.
#pragma once

#include "match/compiled.hpp"

#include <functional>
#include <map>

namespace reweave::cli {

/// A `.rules` file, or a `.rwa` file. Warnings go to standard error.
matching::Compiled load_rules(const std::string& path);

/// From `--param NAME=VALUE`.
std::map<std::string, std::string> parse_parameters(const std::vector<std::string>& assignments);

/// Shows its lines on standard error, once the work has taken a second.
std::function<void(std::string_view)> progress_meter();

} // namespace reweave::cli
