#include "support/suggest.hpp"

#include "support/text.hpp"

#include <algorithm>
#include <cctype>

namespace reweave {
namespace {

/// Edits between two names, ignoring case; two neighbours swapped are one edit.
std::size_t distance(std::string_view a, std::string_view b) {
    const auto same = [&](std::size_t i, std::size_t j) {
        return std::tolower(static_cast<unsigned char>(a[i - 1])) == std::tolower(static_cast<unsigned char>(b[j - 1]));
    };
    const std::size_t width = b.size() + 1;
    std::vector<std::size_t> table((a.size() + 1) * width);
    for (std::size_t i = 0; i <= a.size(); ++i)
        for (std::size_t j = 0; j <= b.size(); ++j) {
            const std::size_t at = i * width + j;
            if (i == 0 || j == 0) {
                table[at] = i + j;
                continue;
            }
            table[at] =
                std::min({table[at - width] + 1, table[at - 1] + 1, table[at - width - 1] + (same(i, j) ? 0 : 1)});
            if (i > 1 && j > 1 && same(i, j - 1) && same(i - 1, j))
                table[at] = std::min(table[at], table[at - 2 * width - 2] + 1);
        }
    return table.back();
}

} // namespace

std::optional<std::string> nearest_name(std::string_view name, const std::vector<std::string>& candidates) {
    constexpr std::size_t longest = 64;
    std::size_t best = (name.size() + 1) / 3 + 1;
    std::optional<std::string> nearest;
    if (name.size() > longest)
        return nearest;
    for (const std::string& candidate : candidates) {
        if (candidate == name ||
            std::max(name.size(), candidate.size()) - std::min(name.size(), candidate.size()) >= best)
            continue;
        if (const std::size_t edits = distance(name, candidate); edits < best) {
            best = edits;
            nearest = candidate;
        }
    }
    return nearest;
}

std::string or_did_you_mean(std::string_view name, const std::vector<std::string>& candidates, std::string fallback) {
    const std::optional<std::string> near = nearest_name(name, candidates);
    return near ? cat("; did you mean ", quote(*near), '?') : std::move(fallback);
}

} // namespace reweave
