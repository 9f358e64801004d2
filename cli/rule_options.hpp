// What the commands that take rules share: `-r`, `--param`, and reporting what the rules did.
#pragma once

#include "match/compiled.hpp"

#include <reweave/report.hpp>

namespace reweave::cli {

/// A `.rules` file, or a `.rwa` file. Warnings go to standard error.
matching::Compiled load_rules(const std::string& path);
/// Its two steps: the contents of such a file, and the rules that they hold.
std::string read_rules(const std::string& path);
matching::Compiled compile_rules(std::string_view bytes, const std::string& path, bool colour, std::string& warnings);

/// From `--param NAME=VALUE`.
std::map<std::string, std::string> parse_parameters(const std::vector<std::string>& assignments);

/// Shows its lines on standard error, once the work has taken a second.
std::function<void(std::string_view)> progress_meter();

/// What fired and what was held back, on standard output.
void print_report(const Report& report);

} // namespace reweave::cli
