// Compiling rules while a program runs. Needs Reweave::compiler.
#pragma once

#include <reweave/rules.hpp>

namespace reweave {

/// Throws `CompileError`, whose message has every error with its source line. Messages call the text
/// `path`, and its imports are found beside that. `warnings`, if given, gets any that there are.
RuleSet compile(std::string_view text, const std::string& path = "rules", std::string* warnings = nullptr);
RuleSet compile_file(const std::string& path, std::string* warnings = nullptr);

} // namespace reweave
