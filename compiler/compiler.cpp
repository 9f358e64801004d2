#include "compiler/compiler.hpp"

#include "compiler/analysis.hpp"
#include "compiler/automaton/build.hpp"
#include "compiler/check/declarations.hpp"
#include "compiler/check/recursion.hpp"
#include "compiler/check/routines.hpp"
#include "compiler/check/symbols.hpp"
#include "compiler/check/warnings.hpp"

namespace reweave::compiler {

Analysis::Analysis(std::string_view text, const std::string& path, const Unsaved& unsaved) {
    load(unit, text, path, diagnostics, unsaved);
    const std::vector<Symbol> symbols = declare_symbols(context, unit);
    check_declarations(context, symbols, unit.files.front());
    check_recursion(context);
    if (diagnostics.error_count() == 0)
        warn_of_rules(context);
}

Compilation compile_file(const std::string& path, const Options& options) {
    return compile_text(read_rule_file(path), path, options);
}

Compilation compile_text(std::string_view text, const std::string& path, const Options& options) {
    Analysis analysis(text, path);
    if (analysis.diagnostics.error_count() > 0)
        throw CompileError(analysis.diagnostics.render(options.colour));
    drop_unused_shipped(analysis.context, analysis.unit);
    Compilation out{std::move(analysis.context.program), analysis.diagnostics.render(options.colour)};
    for (const File& file : analysis.unit.files)
        if (!file.shipped)
            out.files.push_back(file.source.path());
    return out;
}

Rules finish(const Compilation& compilation) {
    return {build_automaton(compilation.program), compilation.warnings};
}

} // namespace reweave::compiler
