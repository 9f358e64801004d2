// What `check` finds in rule files, as data.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

namespace reweave::driver {

struct Finding {
    std::string file;
    /// From 1; a column counts characters. Both are 1 for a file that cannot be read.
    std::size_t line = 1, column = 1;
    bool is_error = true;
    std::string message, hint = {};

    bool operator==(const Finding&) const = default;
};

struct Findings {
    std::vector<Finding> diagnostics;

    /// Whether all are warnings.
    [[nodiscard]] bool ok() const;
};

struct RuleSource {
    std::string path;
    /// If set, it stands for the file.
    std::optional<std::string> text = {};
};

/// A fault in a file that several import is listed once.
Findings check_rules(std::span<const RuleSource> sources);

} // namespace reweave::driver
