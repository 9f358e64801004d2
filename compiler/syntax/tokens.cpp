#include "compiler/syntax/tokens.hpp"

#include "compiler/syntax/diagnostics.hpp"
#include "compiler/syntax/limits.hpp"
#include "support/text.hpp"

#include <algorithm>
#include <optional>

namespace reweave::compiler {
namespace {

using Kind = Token::Kind;

bool among(const Token& token, std::initializer_list<std::string_view> texts) {
    return std::find(texts.begin(), texts.end(), token.span.text()) != texts.end();
}

bool opens(const Token& token) {
    return token.is("(") || token.is("[");
}

bool closes(const Token& token) {
    return token.is(")") || token.is("]");
}

bool is_operand(const Token& token) {
    return token.kind == Kind::name || token.kind == Kind::capitalised || token.kind == Kind::number ||
           token.kind == Kind::string || token.is("_");
}

bool is_declaration_word(const Token& token) {
    const std::vector<std::string>& words = declaration_words();
    return token.kind == Kind::name && std::find(words.begin(), words.end(), token.span.text()) != words.end();
}

/// Two operands in a row fit nowhere in an expression, so this holds even of a variable named `rule`.
bool begins_declaration(const Token& before, const Token& token, const Token& after) {
    return is_operand(after) && is_declaration_word(token) && !before.is("extern") &&
           token.span.source->line_start(token.span.begin) >= before.span.end;
}

const Token* innermost_open(std::span<const Token> tokens) {
    std::vector<const Token*> open;
    for (const Token& token : tokens)
        if (opens(token))
            open.push_back(&token);
        else if (closes(token) && !open.empty())
            open.pop_back();
    return open.empty() ? nullptr : open.back();
}

SyntaxError explain_stray(const Token& token) {
    Span span = token.span;
    span.end = span.begin + std::max<std::size_t>(utf8_length(span.source->text().substr(span.begin)), 1);
    const std::string_view text = span.text();
    const bool quotation = text == "'" || text == "“" || text == "”" || text == "‘" || text == "’";
    return {span, cat("unexpected character ", quote(text)),
            quotation         ? "strings stand in plain double quotes"
            : text.size() > 1 ? "outside strings and comments, a rule file is ASCII"
                              : ""};
}

/// For the slips that habits from other languages cause.
std::string hint_for(std::span<const Token> tokens, std::size_t at, bool wants_name) {
    const Token &token = tokens[at], &before = tokens[at - 1];
    if (token.kind == Kind::reserved && (wants_name || among(token, {"const", "scalar"})))
        return cat(quote(token.span.text()), " is a reserved word");
    if (at == 1 && (token.kind == Kind::name || token.kind == Kind::capitalised))
        return "operators, classes and patterns are Capitalised; variables and rule names are lower_case";
    if (token.is("->") || token.is("<=>"))
        return "a rule is written 'rule name: pattern => replacement;'";
    if (token.is("=") && at > 3)
        return "to compare, write '=='";
    if (among(token, {"and", "or"}))
        return "write '&&' and '||'";
    if (token.is("if") && is_operand(tokens[at + 1]))
        return "a guard begins with 'where'";
    if (token.is("where") && tokens[0].is("rule"))
        return "'where' and 'let' stand before '=>'";
    if (before.is(".") && tokens[at - 2].kind == Kind::number)
        return "a number has digits after its point: '1.0'";
    return {};
}

/// Slips after which the parser stops one token from the cause.
std::optional<SyntaxError> explain_neighbour(std::span<const Token> tokens, std::size_t at) {
    if (at < 4 || at + 1 == tokens.size())
        return std::nullopt;
    const Token &token = tokens[at], &before = tokens[at - 1];
    if (token.kind == Kind::symbol && among(tokens[at - 2], {"(", ","}) &&
        among(before, {"const", "scalar", "where", "let", "in", "for", "if", "then", "else", "each"}))
        return SyntaxError{before.span,
                           cat(quote(before.span.text()), " is a reserved word, so it cannot name a variable")};
    if (!token.is(":") &&
        !(before.is(":") && tokens[at - 2].kind == Kind::name && innermost_open(tokens.first(at)) != nullptr))
        return std::nullopt;
    const Token& culprit = token.is(":") ? tokens[at + 1] : token;
    if (among(tokens[0], {"op", "extern", "param", "fn"}) || !is_operand(culprit))
        return std::nullopt;
    return SyntaxError{culprit.span, cat("expected a constraint after ':', found ", quote(culprit.span.summary(40))),
                       "a constraint is 'const', 'scalar' or an element type, as in 'w: const f32[n, 3]'"};
}

} // namespace

const std::vector<std::string>& declaration_words() {
    static const std::vector<std::string> words{"import", "class", "pattern", "rule", "law",  "op",
                                                "extern", "param", "example", "fn",   "test", "phase"};
    return words;
}

std::size_t declaration_length(std::span<const Token> tokens) {
    std::size_t at = 0;
    for (; tokens[at].kind != Kind::end; ++at) {
        if (tokens[at].is(";") || (tokens[at].is("{") && tokens[0].is("phase")) || tokens[0].is("}"))
            return at + 1;
        if (at > 0 && (tokens[at].is("}") || begins_declaration(tokens[at - 1], tokens[at], tokens[at + 1])))
            break;
    }
    return at;
}

SyntaxError too_deep(Span span) {
    return {span, cat("this is nested more than ", limits::nesting, " levels deep"),
            "name a part of it with 'pattern' or 'let'"};
}

void check_limits(std::span<const Token> declaration) {
    if (declaration.size() > limits::declaration_tokens)
        throw SyntaxError{declaration[0].span,
                          cat("this declaration is longer than ", limits::declaration_tokens, " words and symbols")};
    // An upper bound on the parser's depth: one for each open bracket, and one for each operator
    // that nests to the right since the start of the item that it is in.
    struct Bracket {
        /// The depth at the start of an item, and at the start of an alternative.
        std::size_t item = 0, alternative = 0;
    };
    std::vector<Bracket> open(1);
    std::size_t depth = 0;
    for (const Token& token : declaration) {
        if (opens(token)) {
            ++depth;
            open.push_back({depth, depth});
        } else if (closes(token) && open.size() > 1) {
            depth = open.back().item - 1;
            open.pop_back();
        } else if (among(token, {",", "where", "let", "=>", "<=>"})) {
            depth = open.back().alternative = open.back().item;
        } else if (token.is("|")) {
            depth = open.back().alternative;
        } else if (among(token, {"??", "if"})) {
            open.back().alternative = ++depth;
        } else if (among(token, {"-", "!", "@"})) {
            ++depth;
        }
        if (depth > limits::nesting)
            throw too_deep(token.span);
    }
}

SyntaxError explain(std::span<const Token> tokens, std::size_t at, const std::vector<std::string>& expected) {
    const Token& token = tokens[at];
    if (token.kind == Kind::stray)
        return explain_stray(token);
    if (token.kind == Kind::open_string)
        return {token.span, "this string has no closing quote"};
    if (at == 0)
        return {token.span, cat("expected a declaration, found ", quote(token.span.summary(40))),
                token.is("#") ? "comments begin with '//'"
                              : suggest(token.span.text(), declaration_words(),
                                        cat("a declaration begins with one of: ", join(declaration_words())))};

    if (std::optional<SyntaxError> error = explain_neighbour(tokens, at))
        return *error;

    const Token& before = tokens[at - 1];
    const bool ended = at + 1 == tokens.size();
    const auto wants = [&](std::string_view what) {
        return std::find(expected.begin(), expected.end(), what) != expected.end();
    };
    const bool complete =
        is_operand(before) || closes(before) || before.kind == Kind::reserved || among(before, {"...", "..", "?"});
    const Token* open = innermost_open(tokens.first(at));
    std::string wanted = join(expected, " or ");
    std::string hint = ended ? "" : hint_for(tokens, at, wants("a name"));
    if (wants("an expression")) {
        wanted = "a pattern or an expression";
    } else if (open != nullptr && complete && !wants("'then'") && !wants("'else'") && !wants("'in'")) {
        wanted = cat(is_operand(token) && !ended ? "',' or " : "", open->is("(") ? "')'" : "']'");
        if (hint.empty() && (ended || !is_operand(token)))
            hint = cat("the ", quote(open->span.text()), " on line ", open->span.source->line_of(open->span.begin),
                       " is still open");
    } else if (closes(token) && open == nullptr) {
        return {token.span, cat("this ", quote(token.span.text()), " closes nothing")};
    }

    if (ended)
        return {{before.span.source, before.span.end, before.span.end},
                cat("expected ", wanted.empty() ? "more" : wanted, " after ", quote(before.span.summary(40))),
                hint};
    const std::string found = quote(token.span.summary(40));
    if (wanted.empty())
        return {token.span, cat("unexpected ", found, " after ", quote(before.span.summary(40))), hint};
    return {token.span, cat("expected ", wanted, ", found ", found), hint};
}

} // namespace reweave::compiler
