#include "command.hpp"
#include "compiler/format/format.hpp"
#include "compiler/syntax/imports.hpp"
#include "console.hpp"
#include "support/file.hpp"
#include "support/text.hpp"

#include <algorithm>
#include <cstdio>

namespace reweave::cli {
namespace {

struct Arguments {
    std::vector<std::string> files;
    bool check = false;
};

/// False if `--check` objects.
bool format_file(const std::string& path, bool check) {
    const bool is_piped = path == "-";
    const std::string old = compiler::read_rule_file(is_piped ? "/dev/stdin" : path);
    const std::string formatted = compiler::format(old, path, {use_colour()});
    if (is_piped && !check) {
        (void)std::fwrite(formatted.data(), 1, formatted.size(), stdout); // `finish_output` reports a failure
    } else if (formatted != old && check) {
        const auto line = std::count(old.begin(), std::ranges::mismatch(old, formatted).in1, '\n') + 1;
        print(cat(plain(path), ':', line, ": not formatted"));
        return false;
    } else if (formatted != old) {
        write_file(path, formatted);
        print(cat("Formatted ", plain(path)));
    }
    return true;
}

int run(const Arguments& arguments) {
    bool is_well = true;
    for (const std::string& path : arguments.files) {
        try {
            is_well &= format_file(path, arguments.check);
        } catch (const InternalError&) {
            throw;
        } catch (const CompileError& error) {
            note(error.what());
            is_well = false;
        } catch (const Error& error) {
            note(cat("error: ", error.what()));
            is_well = false;
        }
    }
    return is_well ? 0 : 1;
}

} // namespace

void define_fmt(Command& command) {
    command.describe("Rewrite rule files in the one layout, 120 columns wide",
                     "A file with a syntax error stays as it is.\n\n"
                     "Examples:\n  reweave fmt my.rules\n  reweave fmt --check rules/*.rules");
    Arguments& arguments = command.runs(run);
    command.option({"FILE", "FILE.rules", "The rule files; - is from standard input to standard output", true},
                   arguments.files);
    command.flag("--check", arguments.check, "Change nothing, and exit with 1 if a file would change");
}

} // namespace reweave::cli
