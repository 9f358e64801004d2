// Runs during the build: compiles the shipped rule files into a source file of the runtime.
// Usage: reweave_bootstrap OUT.cpp FILE.rules...
#include "compiler/automaton/build.hpp"
#include "compiler/compiler.hpp"
#include "compiler/emit/cpp_text.hpp"
#include "match/archive.hpp"
#include "ops/externs.hpp"
#include "support/file.hpp"
#include "support/text.hpp"

#include <cstdio>

using namespace reweave;

namespace {

std::string embed(const std::string& path) {
    const compiler::Compilation compilation = compiler::compile_file(path);
    if (!compilation.warnings.empty())
        throw CompileError(compilation.warnings);
    const std::size_t start = path.find_last_of('/') + 1;
    const std::string name = "std." + path.substr(start, path.rfind('.') - start);
    const std::string archive = matching::write_archive(compiler::build_automaton(compilation.program));
    return cat("    {", compiler::string_literal(name), ", ", compiler::bytes_literal(archive), "},\n");
}

} // namespace

const ir::Meaning* ops::shipped_meaning() {
    return nullptr;
}

int main(int argc, char** argv) {
    try {
        std::string source =
            "#include \"optimize/embedded.hpp\"\n\nnamespace reweave::optimizing {\n\nconst EmbeddedSet sets[] = {\n";
        for (int i = 2; i < argc; ++i)
            source += embed(argv[i]);
        write_file(argv[1], source + "};\n\nstd::span<const EmbeddedSet> embedded_sets() { return sets; }\n\n}\n");
        return 0;
    } catch (const std::exception& error) {
        (void)std::fprintf(stderr, "%s\n", error.what());
        return 1;
    }
}
