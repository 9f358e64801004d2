#include "command.hpp"
#include "compiler/compiler.hpp"
#include "console.hpp"
#include "json.hpp"
#include "support/text.hpp"
#include "tools/driver/findings.hpp"

#include <set>

namespace reweave::cli {
namespace {

struct Arguments {
    std::vector<std::string> files;
    bool json = false;
};

std::string tally(const std::set<std::string>& names, std::string_view noun) {
    return names.empty() ? "" : cat(", ", names.size(), ' ', noun, names.size() == 1 ? "" : "s");
}

/// What the file itself declares, for `match` and `optimize` to use.
std::string summary(const core::Program& program) {
    std::set<std::string> rules, laws, patterns;
    for (const core::Rule& rule : program.rules)
        if (rule.own)
            (rule.law ? laws : rules).insert(rule.name);
    for (const core::Definition& definition : program.definitions)
        if (definition.reported)
            patterns.insert(definition.name);
    return tally(rules, "rule") + tally(laws, "law") + tally(patterns, "pattern");
}

int run(const Arguments& arguments) {
    if (arguments.json) {
        std::vector<driver::RuleSource> sources;
        sources.reserve(arguments.files.size());
        for (const std::string& file : arguments.files)
            sources.push_back({file});
        const driver::Findings findings = check_rules(sources);
        print_json(to_json(findings));
        return findings.ok() ? 0 : 1;
    }
    int status = 0;
    for (const std::string& file : arguments.files) {
        try {
            const compiler::Compilation compiled = compiler::compile_file(file, {use_colour()});
            if (!compiled.warnings.empty())
                note(compiled.warnings);
            print(cat(file, ": ok", summary(compiled.program)));
        } catch (const InternalError&) {
            throw;
        } catch (const CompileError& error) {
            note(error.what());
            status = 1;
        } catch (const Error& error) {
            note(cat("error: ", error.what()));
            status = 1;
        }
    }
    return status;
}

} // namespace

void define_check(Command& command) {
    command.describe("Report every error and warning in rule files", "Example:\n  reweave check my.rules");
    Arguments& arguments = command.runs(run);
    command.option({"FILE", "FILE.rules", "The rule files", true}, arguments.files);
    command.flag("--json", arguments.json, "Print the diagnostics as JSON");
}

} // namespace reweave::cli
