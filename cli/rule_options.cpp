#include "rule_options.hpp"

#include "command.hpp"
#include "compiler/automaton/build.hpp"
#include "compiler/compiler.hpp"
#include "console.hpp"
#include "match/archive.hpp"
#include "support/file.hpp"
#include "support/stopwatch.hpp"
#include "support/text.hpp"

#include <algorithm>

namespace reweave::cli {

matching::Compiled compile_rules(std::string_view bytes, const std::string& path, bool colour, std::string& warnings) {
    if (matching::is_archive(bytes) || path.ends_with(".rwa"))
        return matching::read_archive(bytes, path);
    const compiler::Compilation compilation = compiler::compile_text(bytes, path, {colour});
    warnings = compilation.warnings;
    return compiler::build_automaton(compilation.program);
}

std::string read_rules(const std::string& path) {
    return read_file(path, std::size_t{1} << 28U);
}

matching::Compiled load_rules(const std::string& path) {
    std::string warnings;
    matching::Compiled rules = compile_rules(read_rules(path), path, use_colour(), warnings);
    if (!warnings.empty())
        note(warnings);
    return rules;
}

std::map<std::string, std::string> parse_parameters(const std::vector<std::string>& assignments) {
    std::map<std::string, std::string> parameters;
    for (const std::string& assignment : assignments) {
        const std::size_t equals = assignment.find('=');
        if (equals == std::string::npos)
            fail<UsageError>("--param takes NAME=VALUE, not ", quote(assignment));
        parameters[assignment.substr(0, equals)] = assignment.substr(equals + 1);
    }
    return parameters;
}

std::function<void(std::string_view)> progress_meter() {
    return [watch = Stopwatch(), due = 1000.0](std::string_view line) mutable {
        if (watch.milliseconds() < due)
            return;
        due = watch.milliseconds() + 2000;
        note(cat('[', fixed_text(watch.milliseconds() / 1000, 0), " s] ", line));
    };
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

} // namespace reweave::cli
