// The forms that `reweave compile` writes, apart from the archive and core rule text.
#pragma once

#include "match/compiled.hpp"

namespace reweave::compiler {

struct CppFiles {
    std::string header, source;
};

/// A typed matcher in a namespace named after `stem`. The source includes `header_name`.
CppFiles emit_cpp(const core::Program& program, std::string_view stem, std::string_view header_name);

/// The automaton in Graphviz's language.
std::string emit_dot(const matching::Compiled& rules);

} // namespace reweave::compiler
