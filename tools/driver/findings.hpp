// What `check` finds in rule files, as data.
#pragma once

#include <span>
#include <string>
#include <string_view>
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

/// A fault in a file that several import is listed once.
Findings check_files(std::span<const std::string> paths);
/// As if `text` were the file `path`.
Findings check_text(std::string_view text, const std::string& path);

} // namespace reweave::driver
