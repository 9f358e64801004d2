#include "rule_options.hpp"

#include "command.hpp"
#include "console.hpp"
#include "io/io.hpp"
#include "support/stopwatch.hpp"
#include "support/text.hpp"
#include "tools/driver/rules.hpp"

#include <algorithm>

namespace reweave::cli {

matching::Compiled load_rules(const std::string& path) {
    compiler::Rules rules = driver::load_rules(path, {use_colour()});
    if (!rules.warnings.empty())
        note(rules.warnings);
    return std::move(rules.compiled);
}

std::vector<matching::Compiled> load_rule_sets(const std::vector<std::string>& paths) {
    std::vector<matching::Compiled> sets(paths.size());
    std::ranges::transform(paths, sets.begin(), load_rules);
    return sets;
}

void define_extern_ops(Command& command, std::vector<std::string>& paths) {
    command.option({"-r,--rules", "RULES", "A .rules or .rwa file whose extern ops the model uses"}, paths);
}

ir::Model load_model(const std::string& path, const std::vector<std::string>& rule_paths) {
    const std::vector<matching::Compiled> sets = load_rule_sets(rule_paths);
    ir::Model model = io::load(path);
    driver::declare_externs(model, sets);
    return model;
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

} // namespace reweave::cli
