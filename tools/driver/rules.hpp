// Rules as users give them: as text, or compiled to a `.rwa` file.
#pragma once

#include "compiler/compiler.hpp"

namespace reweave::driver {

compiler::Rules load_rules(const std::string& path, const compiler::Options& options = {});
/// As if `bytes` were the file `path`.
compiler::Rules read_rules(std::string_view bytes, const std::string& path, const compiler::Options& options = {});

} // namespace reweave::driver
