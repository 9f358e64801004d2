#include "command.hpp"
#include "compiler/automaton/build.hpp"
#include "compiler/compiler.hpp"
#include "compiler/emit/emit.hpp"
#include "console.hpp"
#include "match/archive.hpp"
#include "support/file.hpp"
#include "support/text.hpp"

#include <filesystem>

namespace reweave::cli {
namespace {

namespace fs = std::filesystem;

struct Arguments {
    std::string file, output, depfile;
    std::string emit = "automaton";
};

struct Output {
    std::string path, contents;
};

/// `-o` names either file, their common stem, or a folder for both.
std::vector<Output> cpp_files(const core::Program& program, const Arguments& arguments) {
    const std::string stem = fs::path(arguments.file).stem();
    fs::path base = arguments.output;
    if (base.empty() || !base.has_filename() || fs::is_directory(base))
        base /= stem;
    else if (base.extension() == ".hpp" || base.extension() == ".cpp" || base.extension() == ".h")
        base.replace_extension();
    const fs::path header = base.string() + (arguments.output.ends_with(".h") ? ".h" : ".hpp");
    compiler::CppFiles files = compiler::emit_cpp(program, stem, header.filename().string());
    return {{header, std::move(files.header)}, {base.string() + ".cpp", std::move(files.source)}};
}

std::vector<Output> outputs(const core::Program& program, const Arguments& arguments) {
    if (arguments.emit == "cpp")
        return cpp_files(program, arguments);
    if (arguments.emit == "core")
        return {{arguments.output, compiler::emit_core(program)}};
    const matching::Compiled rules = compiler::build_automaton(program);
    if (arguments.emit == "dot")
        return {{arguments.output, compiler::emit_dot(rules)}};
    const std::string beside = fs::path(arguments.file).replace_extension(".rwa");
    return {{arguments.output.empty() ? beside : arguments.output, matching::write_archive(rules)}};
}

std::string make_path(const std::string& path) {
    std::string out;
    for (const char c : fs::absolute(path).lexically_normal().string())
        out += c == ' ' || c == '#' ? cat('\\', c) : c == '$' ? "$$" : cat(c);
    return out;
}

int compile(const Arguments& arguments) {
    const compiler::Compilation compilation = compiler::compile_file(arguments.file, {use_colour()});
    if (!compilation.warnings.empty())
        note(compilation.warnings);
    std::vector<Output> files = outputs(compilation.program, arguments);
    if (files[0].path.empty()) {
        print(std::string_view(files[0].contents).substr(0, files[0].contents.find_last_not_of('\n') + 1));
        return 0;
    }
    if (!arguments.depfile.empty())
        files.push_back(
            {arguments.depfile, cat(make_path(files[0].path), ": ", join(compilation.files, " ", make_path), '\n')});

    // All are written before any appears, so that a header never stands beside an old source file.
    std::vector<std::unique_ptr<AtomicFile>> pending;
    for (const Output& file : files) {
        std::error_code ignored;
        for (const std::string& source : compilation.files)
            if (fs::equivalent(file.path, source, ignored))
                fail("the output ", quote(file.path), " would overwrite the rules that it comes from");
        pending.emplace_back(std::make_unique<AtomicFile>(file.path))->write(file.contents);
    }
    for (const auto& file : pending)
        file->commit();
    if (arguments.depfile.empty())
        note("Wrote " + join(files, " and ", [](const Output& file) { return file.path; }));
    return 0;
}

} // namespace

void define_compile(Command& command) {
    Arguments& arguments = command.runs(compile);
    command.describe("Compile a rule file to an automaton, to C++, to core rules or to a drawing",
                     "Examples:\n"
                     "  reweave compile my.rules                      writes my.rwa beside it\n"
                     "  reweave compile my.rules --emit cpp -o gen/   writes gen/my.hpp and gen/my.cpp\n"
                     "  reweave compile my.rules --emit dot | dot -Tsvg > automaton.svg");
    command.option({"FILE", "FILE.rules", "The rule file", true}, arguments.file);
    command.option({"-o,--output", "OUT", "Where to write; core and dot go to standard output without it"},
                   arguments.output);
    command.choice({"--emit", "FORM", "What to write"}, arguments.emit, {"automaton", "cpp", "core", "dot"});
    command.option({"--depfile", "FILE", "Also write the files that were read, as a Make rule"}, arguments.depfile);
}

} // namespace reweave::cli
