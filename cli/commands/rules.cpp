#include "command.hpp"
#include "console.hpp"
#include "json.hpp"
#include "optimize/shipped.hpp"
#include "support/text.hpp"

#include <algorithm>
#include <set>

namespace reweave::cli {
namespace {

struct Arguments {
    std::string name;
    bool json = false;
};

struct Entry {
    std::string set;
    const core::Rule* rule;
};

/// The standard set first; a law once, though it has two directions.
std::vector<Entry> shipped_rules() {
    std::vector<std::string> sets = optimizing::shipped_names();
    std::ranges::stable_partition(sets, [](const std::string& name) { return name == "std.standard"; });
    std::vector<Entry> entries;
    std::set<std::pair<std::string, std::string>> seen;
    for (const std::string& set : sets)
        for (const core::Rule& rule : optimizing::shipped(set)->program.rules)
            if (seen.emplace(rule.name, rule.source).second)
                entries.push_back({set, &rule});
    return entries;
}

std::string one_line(std::string text) {
    std::ranges::replace(text, '\n', ' ');
    return text;
}

void print_list(const std::vector<Entry>& entries) {
    std::vector<std::vector<std::string>> rows;
    for (std::size_t i = 0; i < entries.size(); ++i) {
        const core::Rule& rule = *entries[i].rule;
        if (i == 0 || entries[i].set != entries[i - 1].set)
            rows.push_back({cat('[', entries[i].set, ']')});
        rows.push_back({rule.name, rule.law ? "law" : "rule", cat(rule.level), one_line(rule.doc)});
    }
    print_table(rows, "llll");
}

int list_rules(const Arguments& arguments) {
    std::vector<Entry> entries = shipped_rules();
    if (!arguments.name.empty())
        std::erase_if(entries, [&](const Entry& entry) { return entry.rule->name != arguments.name; });
    if (entries.empty())
        fail("no shipped rule or law is named ", quote(arguments.name), "; 'reweave rules' lists them");
    if (arguments.json) {
        Json list = Json::array();
        for (const auto& [set, rule] : entries)
            list.push_back({{"name", rule->name},
                            {"kind", rule->law ? "law" : "rule"},
                            {"level", cat(rule->level)},
                            {"doc", rule->doc},
                            {"set", set},
                            {"source", rule->source}});
        print_json({{"rules", std::move(list)}});
    } else if (arguments.name.empty()) {
        print_list(entries);
    } else {
        for (const auto& [set, rule] : entries)
            print(cat("/// ", one_line(rule->doc), '\n', rule->source));
    }
    return 0;
}

} // namespace

void define_rules(Command& command) {
    Arguments& arguments = command.runs(list_rules);
    command.describe("List the shipped rules and laws, or show the source of one",
                     "Examples:\n  reweave rules\n  reweave rules fold_batchnorm");
    command.option({"NAME", "", "A rule or law"}, arguments.name);
    command.flag("--json", arguments.json, "Print JSON");
}

} // namespace reweave::cli
