#include "command.hpp"
#include "console.hpp"
#include "json.hpp"
#include "rule_options.hpp"
#include "support/text.hpp"
#include "tools/driver/tests.hpp"

#include <algorithm>

namespace reweave::cli {
namespace {

struct Arguments {
    std::vector<std::string> files, parameters;
    bool json = false;
};

void print_failure(const driver::TestResult& test) {
    print(cat(test.location, ": ", test.name, " failed"));
    if (!test.actual.empty())
        print(cat("    expected: ", test.expected, "\n    actual:   ", test.actual));
    print("    " + test.reason);
}

int run(const Arguments& arguments) {
    const std::vector<matching::Compiled> sets = load_rule_sets(arguments.files);
    const driver::Tests all = driver::run_tests(sets, parse_parameters(arguments.parameters));
    if (arguments.json) {
        print_json(to_json(all));
        return all.ok() ? 0 : 1;
    }
    for (const driver::TestResult& test : all.tests)
        if (!test.passed)
            print_failure(test);
    const auto passed = std::ranges::count_if(all.tests, &driver::TestResult::passed);
    print(all.tests.empty() ? "there is no test to run"
                            : cat(passed, " passed, ", std::ssize(all.tests) - passed, " failed"));
    return all.ok() ? 0 : 1;
}

} // namespace

void define_test(Command& command) {
    command.describe("Run the tests that rule files declare", "Example:\n  reweave test my.rules");
    Arguments& arguments = command.runs(run);
    command.option({"FILE", "FILE.rules", "The rule files", true}, arguments.files);
    command.option({"--param", "NAME=VALUE", "Set a rule file's param"}, arguments.parameters);
    command.flag("--json", arguments.json, "Print JSON");
}

} // namespace reweave::cli
