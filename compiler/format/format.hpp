// The one layout of rule files. Only the white space between tokens changes, so comments and meaning stay.
#pragma once

#include "compiler/compiler.hpp"

namespace reweave::compiler {

/// `bytes`, the contents of the file `path`, laid out; with the line ends and the BOM that they had. UTF-16 that has to
/// change becomes UTF-8. Throws `CompileError` for a syntax error; names, types and imports are not checked.
std::string format(std::string_view bytes, const std::string& path, const Options& options = {});

} // namespace reweave::compiler
