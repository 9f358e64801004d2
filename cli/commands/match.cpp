#include "command.hpp"
#include "console.hpp"
#include "matches.hpp"
#include "io/io.hpp"
#include "rule_options.hpp"
#include "support/text.hpp"

namespace reweave::cli {
namespace {

struct Arguments {
    std::string model, rules, pattern, why;
    std::vector<std::string> parameters;
    Numerics numerics = Numerics::rounding;
    bool after_std = false, json = false;
};

int match(const Arguments& arguments) {
    const matching::Compiled rules = load_rules(arguments.rules);
    const Options options{.numerics = arguments.numerics, .parameters = parse_parameters(arguments.parameters)};
    ir::Model model = io::load(arguments.model);
    const Matches matches = match_model(model, rules, {arguments.pattern, arguments.why, options, arguments.after_std});
    if (arguments.json) {
        print(to_json(matches).dump());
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
    command.option({"--why", "VALUE", "Name the sub-pattern, guard or guarantee that fails at this value"},
                   arguments.why);
    command.flag("--after-std", arguments.after_std, "Apply the standard rules first");
    command.numerics(arguments.numerics);
    command.option({"--param", "NAME=VALUE", "Set a rule file's param; for a table, VALUE is a JSON file"},
                   arguments.parameters);
    command.flag("--json", arguments.json, "Print JSON");
}

} // namespace reweave::cli
