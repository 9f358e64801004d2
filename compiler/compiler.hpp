// From rule text to the core IR and its automaton: parse, resolve imports, check, build.
#pragma once

#include "match/compiled.hpp"

namespace reweave::compiler {

struct Compilation {
    core::Program program;
    /// Rendered like errors; empty if there are none.
    std::string warnings;
    /// The files that were read, the first one included, for build systems.
    std::vector<std::string> files;
};

/// Ready to match.
struct Rules {
    matching::Compiled compiled;
    std::string warnings;
};

struct Options {
    /// Diagnostics get terminal colours.
    bool colour = false;
};

/// Throws `CompileError` with every error and warning, each with its source line.
Compilation compile_file(const std::string& path, const Options& options = {});
/// As if `text` were the file `path`, beside which its imports are found.
Compilation compile_text(std::string_view text, const std::string& path, const Options& options = {});
/// The last stage, which builds the automaton. Emitters of text do without it.
Rules finish(const Compilation& compilation);

/// Rule text that compiles to an equivalent program, with no imports and no sugar.
std::string emit_core(const core::Program& program);

} // namespace reweave::compiler
