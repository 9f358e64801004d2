#include "command.hpp"
#include "console.hpp"
#include "json.hpp"
#include "rule_options.hpp"
#include "support/text.hpp"
#include "tools/driver/verification.hpp"

#include <algorithm>

namespace reweave::cli {
namespace {

using verify::Verdict;

struct Arguments {
    std::vector<std::string> files, parameters;
    driver::VerifyRequest request;
    bool json = false;
};

void print_verdict(const driver::RuleVerdict& rule) {
    const Verdict& verdict = rule.verdict;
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
    print(cat("    the ", rule.is_law ? "law" : "rule", " is at ", rule.location, ", and its level is ", rule.level));
    for (std::string_view rest = verdict.counterexample; !rest.empty();) {
        const std::string_view line = rest.substr(0, rest.find('\n'));
        print(cat(line.empty() ? "" : "    ", line));
        rest.remove_prefix(std::min(rest.size(), line.size() + 1));
    }
}

int run(const Arguments& arguments) {
    driver::VerifyRequest request = arguments.request;
    if (arguments.files.empty() && !request.standard)
        throw UsageError("name the rule files to verify, or give --std");
    request.parameters = parse_parameters(arguments.parameters);
    if (!arguments.json)
        request.observe = print_verdict;
    const driver::Verification all = verify_rules(load_rule_sets(arguments.files), request);
    std::map<Verdict::Kind, std::size_t> tally;
    for (const driver::RuleVerdict& rule : all.rules)
        ++tally[rule.verdict.kind];
    if (arguments.json)
        print_json(to_json(all));
    else if (tally.empty())
        print("there is no rule or law to verify");
    else
        print(join(tally, ", ", [](const auto& entry) { return cat(entry.second, ' ', entry.first); }));
    return all.ok() ? 0 : 1;
}

} // namespace

void define_verify(Command& command) {
    command.describe("Test and prove that rules and laws keep their numerics level",
                     "Examples:\n  reweave verify my.rules\n  reweave verify --std --only fold_batchnorm");
    Arguments& arguments = command.runs(run);
    driver::VerifyRequest& request = arguments.request;
    command.option({"FILE", "FILE.rules", "The rule files"}, arguments.files);
    command.flag("--std", request.standard, "Verify the shipped rules and laws");
    command.list({"--only", "A,B", "Verify only these rules and laws"}, request.only);
    command.option({"--instances", "N", "Test each on this many instances (default 400; 100 for all of --std)"},
                   request.instances, 1, 1'000'000);
    command.option({"--seed", "N", "Draw other instances"}, request.seed, 0, 1'000'000'000);
    command.option({"--param", "NAME=VALUE", "Set a rule file's param; for a table, VALUE is a JSON file"},
                   arguments.parameters);
    command.flag("--json", arguments.json, "Print the verdicts as JSON");
}

} // namespace reweave::cli
