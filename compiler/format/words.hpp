// The tokens of a file, each with its comments and with what the layout needs to know of it.
#pragma once

#include "compiler/syntax/tokens.hpp"

#include <optional>

namespace reweave::compiler::formatting {

/// The kinds of place at which a line may break, loosest first.
enum class Joint : std::uint8_t {
    comprehension,
    comma,
    otherwise,
    then,
    fallback,
    logical_or,
    logical_and,
    comparison,
    either,
    both,
    sum,
    product,
    none,
};

struct Comment {
    std::string_view text;
    /// Between it and what comes before.
    std::size_t line_breaks = 0;
};

struct Word {
    Token token;
    /// Its own text if that is a symbol or a keyword in effect; empty for `x.in`, or the attribute in `if = 1`.
    std::string_view sign = {};
    /// The comments on lines of their own before it, and the line breaks between those and it.
    std::vector<Comment> above = {};
    std::size_t line_breaks = 0;
    /// The comments just before it on its line, and those that end its line; with their spaces.
    std::string before = {}, after = {};
    /// A comment stands in the way of joining it to the word before.
    bool starts_line = false;
    bool is_spaced = true;
    /// Of the place before it.
    Joint joint = Joint::none;
    /// Of an opening bracket, the index of the closing one; otherwise its own.
    std::size_t last = 0;
    /// The layout's decision: where it stands, if it is the first of a line.
    std::optional<std::size_t> column = {};
};

/// The last word is the end of the file. `tokens` include the comments.
std::vector<Word> attach_comments(std::span<const Token> tokens);
/// Sets the signs, spaces, joints and brackets of one declaration, which has no syntax error.
void read_declaration(std::span<Word> words);

} // namespace reweave::compiler::formatting
