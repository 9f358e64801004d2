#include "command.hpp"
#include "console.hpp"
#include "io/io.hpp"
#include "json.hpp"
#include "rule_options.hpp"
#include "support/text.hpp"
#include "tools/driver/matches.hpp"

namespace reweave::cli {
namespace {

struct Arguments {
    std::string model, rules, pattern, why;
    std::vector<std::string> parameters;
    Numerics numerics = Numerics::rounding;
    bool after_std = false, json = false;
};

void print_matches(const std::vector<rewriting::Found>& found) {
    std::vector<std::vector<std::string>> rows;
    for (const rewriting::Found& match : found) {
        const auto root = [&](ir::ValueId value) { return driver::name_of(*match.graph, value); };
        const auto binding = [&](const auto& entry) {
            return cat(entry.first, " = ", driver::term_text(*match.graph, entry.second));
        };
        rows.push_back({match.definition->name, "at " + plain(join(match.roots, ", ", root)),
                        plain(join(driver::named_bindings(match), ", ", binding))});
    }
    print_table(rows, "lll");
    print(cat(found.size(), found.size() == 1 ? " match" : " matches",
              found.empty() ? "; --why VALUE tells what fails at a value" : ""));
}

int match(const Arguments& arguments) {
    const matching::Compiled rules = load_rules(arguments.rules);
    const Options options{.numerics = arguments.numerics, .parameters = parse_parameters(arguments.parameters)};
    ir::Model model = io::load(arguments.model);
    const driver::Matches matches =
        driver::match_model(model, rules, {arguments.pattern, arguments.why, options, arguments.after_std});
    if (arguments.json) {
        print_json(to_json(matches));
    } else if (arguments.why.empty()) {
        print_matches(matches.found);
    } else {
        for (const auto& [name, reason] : matches.reasons)
            print(cat(name, ": ", reason));
    }
    return 0;
}

} // namespace

void define_match(Command& command) {
    Arguments& arguments = command.runs(match);
    command.describe("List where a file's rules and patterns match, or explain why they do not",
                     "Examples:\n"
                     "  reweave match model.onnx -r my.rules\n"
                     "  reweave match model.onnx -r my.rules --pattern gelu --why block0_out");
    command.option({"MODEL", "", "A .onnx, .onnxtxt or .textproto file", true}, arguments.model);
    command.option({"-r,--rules", "RULES", "A .rules or .rwa file", true}, arguments.rules);
    command.option({"--pattern", "NAME", "Only this pattern or rule"}, arguments.pattern);
    command.option({"--why", "VALUE", "Name the sub-pattern, guard or guarantee that fails at this value or node"},
                   arguments.why);
    command.flag("--after-std", arguments.after_std, "Apply the standard rules first");
    command.numerics(arguments.numerics);
    command.option({"--param", "NAME=VALUE", "Set a rule file's param; for a table, VALUE is a JSON file"},
                   arguments.parameters);
    command.flag("--json", arguments.json, "Print JSON");
}

} // namespace reweave::cli
