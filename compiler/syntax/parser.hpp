// From text to the syntax tree.
#pragma once

#include "compiler/syntax/diagnostics.hpp"
#include "compiler/syntax/tokens.hpp"
#include "compiler/syntax/tree.hpp"

namespace reweave::compiler {

/// No tree is deeper than `limits::nesting`. A declaration with a syntax error is reported, and comes
/// back `broken` if its name can be told.
std::vector<Declaration> parse(const Source& source, Diagnostics& diagnostics);

/// Those that the parser sees, and the comments, for any text. The last is `Token::Kind::end`.
std::vector<Token> tokenize(const Source& source);

} // namespace reweave::compiler
