// From rule text to the core IR: parse, resolve imports, check, lower.
#pragma once

#include "match/core.hpp"

namespace reweave::compiler {

struct Compilation {
    core::Program program;
    /// Rendered like errors; empty if there are none.
    std::string warnings;
    /// The files that were read, the first one included, for build systems.
    std::vector<std::string> files;
};

struct Options {
    /// Diagnostics get terminal colours.
    bool colour = false;
};

/// Throws `CompileError` with every error and warning, each with its source line.
Compilation compile_file(const std::string& path, const Options& options = {});
/// As if `text` were the file `path`, beside which its imports are found.
Compilation compile_text(std::string_view text, const std::string& path, const Options& options = {});

/// Rule text that compiles to an equivalent program, with no imports and no sugar.
std::string emit_core(const core::Program& program);

} // namespace reweave::compiler
