// What can be told from the tokens alone: where declarations end, whether one is safe to parse, and
// how to word a syntax error.
#pragma once

#include "compiler/syntax/source.hpp"

#include <span>

namespace reweave::compiler {

struct Token {
    /// The first three are words. Only `tokenize` gives comments.
    enum class Kind : std::uint8_t {
        name,
        capitalised,
        reserved,
        number,
        string,
        open_string,
        stray,
        symbol,
        comment,
        end
    };

    Kind kind = Kind::end;
    Span span;

    [[nodiscard]] bool is(std::string_view text) const { return span.text() == text; }
};

/// Thrown to give up on one declaration.
struct SyntaxError {
    Span span;
    std::string message, hint;
};

/// The words that begin a declaration, in the order of `Declaration::Kind`.
const std::vector<std::string>& declaration_words();

/// How many of `tokens`, which end with `Kind::end`, belong to the first declaration: up to its ";"
/// or the "{" of a phase, or else up to the line that begins the next. A "}" stands alone.
std::size_t declaration_length(std::span<const Token> tokens);

/// Throws `SyntaxError` if parsing `declaration` could recurse too deeply or take too long.
void check_limits(std::span<const Token> declaration);
SyntaxError too_deep(Span span);

/// Why `tokens[at]` does not fit. `tokens` are a declaration and the one token after it; `expected`
/// describes what would fit, and may be empty.
SyntaxError explain(std::span<const Token> tokens, std::size_t at, const std::vector<std::string>& expected);

} // namespace reweave::compiler
