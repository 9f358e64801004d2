// Results go to standard output; progress and diagnostics to standard error.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace reweave::cli {

/// One line of results.
void print(std::string_view line);
/// One line of diagnostics.
void note(std::string_view line);
/// Whether standard error is a terminal that wants colour.
bool use_colour();
/// Rows in aligned columns. `alignment` has an `l` or an `r` for each column.
void print_table(const std::vector<std::vector<std::string>>& rows, std::string_view alignment);
/// "11.7 M".
std::string amount_text(double amount);
/// Without control characters, which a terminal would obey.
std::string plain(std::string_view text);
/// Throws `Error` if the results could not be written.
void finish_output();

} // namespace reweave::cli
