#include "console.hpp"

#include "support/text.hpp"

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <unistd.h>

namespace reweave::cli {
namespace {

void write_line(std::FILE* stream, std::string_view line) {
    (void)std::fwrite(line.data(), 1, line.size(), stream); // `finish_output` sees a failure
    (void)std::fputc('\n', stream);
}

std::size_t width(std::string_view text) {
    const auto starts_character = [](char c) { return (static_cast<unsigned char>(c) & 0xC0U) != 0x80; };
    return static_cast<std::size_t>(std::ranges::count_if(text, starts_character));
}

} // namespace

void print(std::string_view line) {
    write_line(stdout, line);
}

void note(std::string_view line) {
    write_line(stderr, line);
}

bool use_colour() {
    const char* term = std::getenv("TERM");
    return ::isatty(STDERR_FILENO) != 0 && std::getenv("NO_COLOR") == nullptr &&
           (term == nullptr || std::string_view(term) != "dumb");
}

void print_table(const std::vector<std::vector<std::string>>& rows, std::string_view alignment) {
    std::vector<std::size_t> widths(alignment.size());
    for (const auto& row : rows)
        for (std::size_t i = 0; i < row.size(); ++i)
            widths.at(i) = std::max(widths.at(i), width(row[i]));
    for (const auto& row : rows) {
        std::string line;
        for (std::size_t i = 0; i < row.size(); ++i) {
            const std::string padding(widths[i] - width(row[i]), ' ');
            line += (alignment[i] == 'r' ? padding + row[i] : row[i] + padding) + "  ";
        }
        line.erase(line.find_last_not_of(' ') + 1);
        print(line);
    }
}

std::string amount_text(double amount) {
    constexpr std::array units{" k", " M", " G", " T"};
    std::string unit;
    for (std::size_t i = 0; i < units.size() && amount >= 1000; ++i) {
        amount /= 1000;
        unit = units[i];
    }
    return fixed_text(amount, unit.empty() ? 0 : 2) + unit;
}

std::string plain(std::string_view text) {
    const std::string quoted = quote(text);
    return quoted.substr(1, quoted.size() - 2);
}

void finish_output() {
    // A reader that stopped early, such as `head`, has all that it wanted.
    if ((std::fflush(stdout) != 0 || std::ferror(stdout) != 0) && errno != EPIPE)
        fail("cannot write to standard output");
}

} // namespace reweave::cli
