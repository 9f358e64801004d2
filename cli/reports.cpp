#include "reports.hpp"

#include "console.hpp"
#include "support/text.hpp"

#include <algorithm>

namespace reweave::cli {

void print_changes(const Summary& before, const Summary& after) {
    std::map<std::string, std::pair<std::size_t, std::size_t>> counts;
    for (const Tally& tally : before.operators)
        counts[tally.op].first = tally.nodes;
    for (const Tally& tally : after.operators)
        counts[tally.op].second = tally.nodes;
    std::vector<std::vector<std::string>> rows{{"", "before", "after"}};
    for (const auto& [op, count] : counts)
        if (count.first != count.second)
            rows.push_back({plain(op), cat(count.first), cat(count.second)});
    const std::string assumed = before.is_static ? "" : " (open sizes as 32)";
    rows.push_back({"all nodes", cat(before.nodes), cat(after.nodes)});
    rows.push_back({"weights", size_text(static_cast<double>(before.parameter_bytes)),
                    size_text(static_cast<double>(after.parameter_bytes))});
    rows.push_back({"FLOP" + assumed, amount_text(before.flops), amount_text(after.flops)});
    rows.push_back({"bytes moved" + assumed, size_text(before.traffic), size_text(after.traffic)});
    print_table(rows, "lrr");
}

void print_report(const Report& report) {
    std::vector<std::pair<std::string, std::size_t>> fired(report.fired.begin(), report.fired.end());
    fired.insert(fired.end(), {{"(constants folded)", report.folded},
                               {"(duplicates merged)", report.merged},
                               {"(regions improved by laws)", report.search_gains}});
    std::ranges::stable_sort(fired, [](const auto& a, const auto& b) { return a.second > b.second; });
    std::vector<std::vector<std::string>> rows{{}, {"fired", "times"}};
    for (const auto& [name, count] : fired)
        if (count > 0)
            rows.push_back({name, cat(count)});
    if (rows.size() > 2)
        print_table(rows, "lr");
    else
        print("\nNo rule fired.");
    if (!report.search_end.empty())
        print("\nSearch over laws: " + report.search_end);
    if (!report.blocked.empty())
        print("\nHeld back:");
    for (const auto& [name, reason] : report.blocked)
        print(cat("  ", name, ' ', reason));
}

void print_assumptions(const driver::Assumptions& assumptions) {
    if (!assumptions.empty())
        print("\nAssumed:");
    for (const auto& [flag, sentence] : assumptions)
        print("  " + sentence);
}

void print_comparison(const Comparison& comparison) {
    std::vector<std::vector<std::string>> rows{{"output", "largest error", "cosine", ""}};
    for (const comparing::Difference& output : comparison.outputs) {
        if (output.mismatch.empty())
            rows.push_back({quote(output.name), comparing::error_text(output.max_error), fixed_text(output.cosine, 6),
                            output.agrees ? "agrees" : "differs"});
        else
            rows.push_back({quote(output.name), "-", "-", "differs: " + output.mismatch});
    }
    print_table(rows, "lrrl");
}

} // namespace reweave::cli
