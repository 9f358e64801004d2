#include "compiler/format/words.hpp"

#include "support/text.hpp"

#include <algorithm>
#include <array>

namespace reweave::compiler::formatting {
namespace {

using Kind = Token::Kind;

bool among(std::string_view text, std::initializer_list<std::string_view> texts) {
    return std::ranges::find(texts, text) != texts.end();
}

/// Shares out the comments between two words: to the end of the first one's line, to lines of their own, and to the
/// start of the second.
void share_out(std::vector<Comment> comments, Word* previous, Word& word) {
    while (word.token.kind != Kind::end && word.line_breaks == 0 && !comments.empty() &&
           comments.back().text.find('\n') == std::string_view::npos) {
        word.before.insert(0, cat(comments.back().text, ' '));
        word.line_breaks = comments.back().line_breaks;
        comments.pop_back();
    }
    word.starts_line = !comments.empty();
    for (const Comment& comment : comments) {
        if (previous != nullptr && comment.line_breaks == 0 && word.above.empty())
            previous->after += cat(' ', comment.text);
        else
            word.above.push_back(comment);
    }
}

std::string_view sign_of(std::span<const Word> words, std::size_t at) {
    const Token& token = words[at].token;
    if (token.kind == Kind::symbol)
        return token.is("_") ? "" : token.span.text();
    const bool is_keyword = among(token.span.text(), {"where", "let", "in", "for", "if", "then", "else", "each"});
    return is_keyword && !words[at - 1].token.is(".") && !among(words[at + 1].token.span.text(), {"=", ":"})
               ? token.span.text()
               : "";
}

bool ends_operand(const Word& word) {
    return among(word.sign, {"", ")", "]", "?", "..."});
}

Joint infix_joint(std::string_view sign) {
    static constexpr std::array<std::pair<std::string_view, Joint>, 21> joints{{
        {"for", Joint::comprehension},
        {"if", Joint::comprehension},
        {"else", Joint::otherwise},
        {"then", Joint::then},
        {"??", Joint::fallback},
        {"||", Joint::logical_or},
        {"&&", Joint::logical_and},
        {"==", Joint::comparison},
        {"!=", Joint::comparison},
        {"<", Joint::comparison},
        {"<=", Joint::comparison},
        {">", Joint::comparison},
        {">=", Joint::comparison},
        {"in", Joint::comparison},
        {"|", Joint::either},
        {"&", Joint::both},
        {"+", Joint::sum},
        {"-", Joint::sum},
        {"*", Joint::product},
        {"/", Joint::product},
        {"%", Joint::product},
    }};
    const auto* at = std::ranges::find(joints, sign, &std::pair<std::string_view, Joint>::first);
    return at == joints.end() ? Joint::none : at->second;
}

/// Whether the bracket at `at` holds arguments or a subscript, and not flags, an op's formals or the shape in
/// `const [n]`.
bool is_applied(std::span<const Word> words, std::size_t at) {
    const Token &first = words[0].token, &previous = words[at - 1].token;
    const bool has_flags = first.is("phase") || (at == 2 && among(first.span.text(), {"rule", "law", "test"}));
    return ends_operand(words[at - 1]) && !has_flags && !(previous.kind == Kind::string && words[at].sign == "(") &&
           !among(previous.span.text(), {"const", "scalar"});
}

} // namespace

std::vector<Word> attach_comments(std::span<const Token> tokens) {
    std::vector<Word> words;
    words.reserve(tokens.size());
    std::vector<Comment> comments;
    std::size_t done = 0;
    for (const Token& token : tokens) {
        const std::string_view gap = token.span.source->text().substr(done, token.span.begin - done);
        const auto line_breaks = static_cast<std::size_t>(std::ranges::count(gap, '\n'));
        done = token.span.end;
        if (token.kind == Kind::comment) {
            const std::string_view text = token.span.text();
            comments.push_back({text.substr(0, text.find_last_not_of(" \t\f") + 1), line_breaks});
            continue;
        }
        Word word{.token = token, .line_breaks = line_breaks};
        share_out(std::move(comments), words.empty() ? nullptr : &words.back(), word);
        comments = {};
        words.push_back(std::move(word));
    }
    return words;
}

void read_declaration(std::span<Word> words) {
    std::vector<std::size_t> open;
    for (std::size_t at = 1; at < words.size(); ++at) {
        Word &word = words[at], &previous = words[at - 1];
        word.sign = sign_of(words, at);
        word.last = at;
        word.joint = previous.sign == ","     ? Joint::comma
                     : ends_operand(previous) ? infix_joint(word.sign)
                                              : Joint::none;
        const bool opens = among(word.sign, {"(", "["});
        const bool follows_prefix = previous.sign == "!" || (previous.sign == "-" && previous.joint != Joint::sum);
        const bool follows_range = previous.sign == ":" && !open.empty() && words[open.back()].sign == "[" &&
                                   !words[open.back()].is_spaced && ends_operand(words[open.back() - 1]) &&
                                   (word.token.kind != Kind::reserved || word.sign == "if") && word.sign != "[";
        word.is_spaced = !among(word.sign, {",", ";", ")", "]", ".", "#", "?", "...", ":"}) &&
                         !among(previous.sign, {"(", "[", ".", "#", ".."}) && !follows_prefix && !follows_range &&
                         !(opens && is_applied(words, at));
        word.is_spaced |= word.sign == "?" && previous.sign == "?"; // which would read as `??`
        if (!word.before.empty() && !word.is_spaced && !among(previous.sign, {"(", "["})) {
            word.before.pop_back();
            word.is_spaced = true;
        }
        if (opens)
            open.push_back(at);
        if (among(word.sign, {")", "]"})) {
            words[open.back()].last = at;
            open.pop_back();
        }
    }
}

} // namespace reweave::compiler::formatting
