#include "tools/view/repeats.hpp"

#include "support/hash.hpp"

#include <algorithm>
#include <map>
#include <unordered_map>

namespace reweave::view {
namespace {

/// The commonest distances from a few items in a row to the same ones again.
std::vector<std::size_t> likely_periods(std::span<const std::uint64_t> items, std::size_t shortest) {
    constexpr std::size_t window = 4, most = 48;
    std::unordered_map<std::uint64_t, std::size_t> last_seen;
    std::map<std::size_t, std::size_t> votes;
    for (std::size_t at = 0; at + window <= items.size(); ++at) {
        std::uint64_t hash = 0;
        for (const std::uint64_t item : items.subspan(at, window))
            hash = mix(hash, item);
        const auto [seen, is_new] = last_seen.emplace(hash, at);
        if (!is_new && at - seen->second >= shortest)
            ++votes[at - seen->second];
        seen->second = at;
    }
    std::vector<std::size_t> periods;
    periods.reserve(votes.size());
    for (const auto& [period, count] : votes)
        periods.push_back(period);
    std::ranges::stable_sort(periods, std::greater(), [&](std::size_t period) { return votes[period]; });
    periods.resize(std::min(periods.size(), most));
    return periods;
}

/// A stretch in which each item equals the one `period` further on, if that is in it too.
struct Run {
    std::size_t first, end, period;

    [[nodiscard]] std::size_t count() const { return (end - first) / period; }
};

} // namespace

std::vector<Repeat> find_repeats(std::span<const std::uint64_t> items, std::span<const std::size_t> cut,
                                 std::size_t shortest) {
    std::vector<Run> runs;
    for (const std::size_t period : likely_periods(items, shortest))
        for (std::size_t first = 0, at = 0; at + period <= items.size(); ++at) {
            if (at + period < items.size() && items[at] == items[at + period])
                continue;
            if (at - first >= period)
                runs.push_back({first, at + period, period});
            first = at + 1;
        }
    // By what folding all blocks but the first would hide.
    std::ranges::stable_sort(runs, std::greater(), [](const Run& run) { return (run.count() - 1) * run.period; });

    std::vector<bool> taken(items.size());
    std::vector<Repeat> repeats;
    for (Run run : runs) {
        while (run.first < run.end && taken[run.first])
            ++run.first;
        run.end = std::find(taken.begin() + run.first, taken.begin() + run.end, true) - taken.begin();
        if (run.count() < 2)
            continue;
        std::size_t first = run.first;
        for (std::size_t other = first; other + run.count() * run.period <= run.end; ++other)
            first = cut[other + run.period] < cut[first + run.period] ? other : first;
        std::fill_n(taken.begin() + first, run.count() * run.period, true);
        repeats.push_back({first, run.period, run.count()});
    }
    std::ranges::sort(repeats, {}, &Repeat::first);
    return repeats;
}

} // namespace reweave::view
