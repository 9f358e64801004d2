// All that the parser and the checker know of a file, errors or not, for tools that want more than a program.
#pragma once

#include "compiler/check/context.hpp"

namespace reweave::compiler {

/// Its parts point into each other, so it never moves.
struct Analysis {
    /// As if `text` were the file `path`. Throws `Error` only if it cannot be decoded.
    Analysis(std::string_view text, const std::string& path, const Unsaved& unsaved = {});
    Analysis(const Analysis&) = delete;
    Analysis& operator=(const Analysis&) = delete;

    Diagnostics diagnostics;
    Unit unit;
    /// Its program is whole only if there is no error.
    Context context{diagnostics};
};

} // namespace reweave::compiler
