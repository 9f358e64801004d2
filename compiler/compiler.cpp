#include "compiler/compiler.hpp"

#include "compiler/automaton/build.hpp"
#include "compiler/check/declarations.hpp"
#include "compiler/check/recursion.hpp"
#include "compiler/check/symbols.hpp"
#include "compiler/check/warnings.hpp"

namespace reweave::compiler {

Compilation compile_file(const std::string& path, const Options& options) {
    return compile_text(read_rule_file(path), path, options);
}

Compilation compile_text(std::string_view text, const std::string& path, const Options& options) {
    Diagnostics diagnostics;
    Unit unit;
    load(unit, text, path, diagnostics);

    Context context(diagnostics);
    const std::vector<Symbol> symbols = declare_symbols(context, unit);
    check_declarations(context, symbols, unit.files.front());
    check_recursion(context);
    if (diagnostics.error_count() > 0)
        throw CompileError(diagnostics.render(options.colour));
    warn_of_rules(context);

    Compilation out{std::move(context.program), diagnostics.render(options.colour)};
    for (const File& file : unit.files)
        if (!file.shipped)
            out.files.push_back(file.source.path());
    return out;
}

Rules finish(const Compilation& compilation) {
    return {build_automaton(compilation.program), compilation.warnings};
}

} // namespace reweave::compiler
