#include "compiler/verify/verify.hpp"

#include "command.hpp"
#include "compiler/compiler.hpp"
#include "console.hpp"
#include "json.hpp"
#include "optimize/shipped.hpp"
#include "rewrite/settings.hpp"
#include "rule_options.hpp"
#include "support/text.hpp"

#include <algorithm>
#include <set>

namespace reweave::cli {
namespace {

using verify::Verdict;

struct Arguments {
    std::vector<std::string> files, only, parameters;
    bool standard = false, json = false;
    /// 0 for the default.
    int instances = 0;
    int seed = 0;
};

struct Subject {
    std::shared_ptr<const matching::Compiled> rules;
    const core::Rule* rule;
};

/// Each rule and law once, though several sets may import it.
std::vector<Subject> subjects_of(const Arguments& arguments) {
    std::vector<Subject> subjects;
    std::set<std::pair<std::string, std::string>> seen;
    const Options given{.parameters = parse_parameters(arguments.parameters)};
    std::vector<std::shared_ptr<const matching::Compiled>> sets;
    const auto add = [&](matching::Compiled compiled, bool with_imports) {
        const auto rules = sets.emplace_back(
            std::make_shared<const matching::Compiled>(verify::with_parameters(std::move(compiled), given.parameters)));
        for (const core::Rule& rule : rules->program.rules) {
            const bool wanted = arguments.only.empty() ? with_imports || rule.own || !rule.location.starts_with("std.")
                                                       : rewriting::is_selected(rule, {.only = arguments.only});
            // Files may each declare that an operator commutes; it is one law.
            const bool is_general =
                rule.source.starts_with("law commutative ") || rule.source.starts_with("law associative ");
            if (wanted && seen.emplace(rule.name, is_general ? cat(rule.level) : rule.location).second)
                subjects.push_back({rules, &rule});
        }
    };
    for (const std::string& file : arguments.files) {
        compiler::Rules compiled = finish(compiler::compile_file(file, {use_colour()}));
        if (!compiled.warnings.empty())
            note(compiled.warnings);
        add(std::move(compiled.compiled), false);
    }
    if (arguments.standard)
        for (const std::string& name : optimizing::shipped_names())
            add(*optimizing::shipped(name), true);
    std::vector<const matching::Compiled*> all(sets.size());
    std::ranges::transform(sets, all.begin(), [](const auto& set) { return set.get(); });
    rewriting::check_options(all, given);
    for (const std::string& name : arguments.only)
        if (std::ranges::none_of(subjects, [&](const Subject& subject) {
                return subject.rule->name == name || subject.rule->phase == name;
            }))
            fail("there is no rule or law named ", quote(name));
    return subjects;
}

void print_verdict(const core::Rule& rule, const Verdict& verdict) {
    const std::string count = cat(verdict.instances, verdict.instances == 1 ? " instance" : " instances");
    if (verdict.passed()) {
        print(cat(rule.name, ": ", verdict.kind == Verdict::Kind::proved ? "proved" : cat("tested on ", count)));
        if (verdict.worst_error)
            print(cat("    the worst error is ", fixed_text(100 * *verdict.worst_error, 3), "% of the largest result"));
        if (!verdict.remark.empty())
            print("    remark: " + verdict.remark);
        return;
    }
    print(cat(rule.name, ": ", verdict.kind, ": ", verdict.reason));
    print(cat("    the ", rule.law ? "law" : "rule", " is at ", rule.location, ", and its level is ", rule.level));
    for (std::string_view rest = verdict.counterexample; !rest.empty();) {
        const std::string_view line = rest.substr(0, rest.find('\n'));
        print(cat(line.empty() ? "" : "    ", line));
        rest.remove_prefix(std::min(rest.size(), line.size() + 1));
    }
}

Json to_json(const core::Rule& rule, const Verdict& verdict) {
    Json entry{{"name", rule.name},
               {"location", rule.location},
               {"level", cat(rule.level)},
               {"verdict", cat(verdict.kind)},
               {"instances", verdict.instances}};
    if (!verdict.passed())
        entry["reason"] = verdict.reason;
    if (!verdict.counterexample.empty())
        entry["counterexample"] = verdict.counterexample;
    if (verdict.passed() && !verdict.remark.empty())
        entry["remark"] = verdict.remark;
    if (verdict.worst_error)
        entry["worst_error"] = *verdict.worst_error;
    return entry;
}

int run(const Arguments& arguments) {
    if (arguments.files.empty() && !arguments.standard)
        throw UsageError("name the rule files to verify, or give --std");
    verify::Options options{.seed = static_cast<std::uint64_t>(arguments.seed)};
    if (arguments.instances > 0)
        options.instances = arguments.instances;
    else if (arguments.standard && arguments.only.empty())
        options.instances /= 4; // there are hundreds, and all are verified with every change
    verify::Solver solver;
    std::map<Verdict::Kind, std::size_t> tally;
    Json entries = Json::array();
    bool passed = true;
    for (const Subject& subject : subjects_of(arguments)) {
        const Verdict verdict = verify::verify(*subject.rules, subject.rule->name, options, solver);
        ++tally[verdict.kind];
        passed &= verdict.passed();
        if (arguments.json)
            entries.push_back(to_json(*subject.rule, verdict));
        else
            print_verdict(*subject.rule, verdict);
    }
    if (arguments.json)
        print_json({{"rules", std::move(entries)}});
    else if (tally.empty())
        print("there is no rule or law to verify");
    else
        print(join(tally, ", ", [](const auto& entry) { return cat(entry.second, ' ', entry.first); }));
    return passed ? 0 : 1;
}

} // namespace

void define_verify(Command& command) {
    command.describe("Test and prove that rules and laws keep their numerics level",
                     "Examples:\n  reweave verify my.rules\n  reweave verify --std --only fold_batchnorm");
    Arguments& arguments = command.runs(run);
    command.option({"FILE", "FILE.rules", "The rule files"}, arguments.files);
    command.flag("--std", arguments.standard, "Verify the shipped rules and laws");
    command.list({"--only", "A,B", "Verify only these rules and laws"}, arguments.only);
    command.option({"--instances", "N", "Test each on this many instances (default 400; 100 for all of --std)"},
                   arguments.instances, 1, 1'000'000);
    command.option({"--seed", "N", "Draw other instances"}, arguments.seed, 0, 1'000'000'000);
    command.option({"--param", "NAME=VALUE", "Set a rule file's param; for a table, VALUE is a JSON file"},
                   arguments.parameters);
    command.flag("--json", arguments.json, "Print the verdicts as JSON");
}

} // namespace reweave::cli
