#include "compiler/format/format.hpp"

#include "compiler/format/lines.hpp"
#include "compiler/syntax/parser.hpp"
#include "support/text.hpp"

#include <algorithm>

namespace reweave::compiler {
namespace {

using formatting::indent_width;
using formatting::Word;

/// What may have a line to itself: the head, a pattern, a clause or a result. It is an expression from `lead` on.
struct Part {
    std::size_t begin, lead, end = 0;
};

std::vector<Part> parts_of(std::span<const Word> words) {
    const auto is = [&](std::string_view kind) { return words[words[0].token.is("extern") ? 1 : 0].token.is(kind); };
    const bool has_result = is("op") || is("fn");
    const std::string_view head_end = is("pattern") || is("class")                             ? "="
                                      : is("rule") || is("law") || is("test") || is("example") ? ":"
                                                                                               : "none";
    std::vector<Part> parts{{0, words.size()}};
    for (std::size_t at = 1; at < words.size(); at = words[at].last + 1) {
        const std::string_view sign = words[at].sign;
        if (parts.size() == 1 && words[at - 1].sign == head_end)
            parts.push_back({at, at});
        else if (sign == "let")
            parts.push_back({at, at + 3});
        else if (sign == "where" || sign == "=>" || sign == "<=>" || (sign == "->" && is("op")) ||
                 (sign == "=" && has_result && words[at - 2].sign != "let"))
            parts.push_back({at, at + 1});
    }
    if (is("law") && parts.size() == 1) // `law commutative Add, Mul;`
        parts[0].lead = words[2].sign == "[" ? words[2].last + 1 : 2;
    for (std::size_t i = 0; i < parts.size(); ++i) {
        parts[i].end = i + 1 < parts.size() ? parts[i + 1].begin : words.size();
        parts[i].lead = std::min(parts[i].lead, parts[i].end);
    }
    return parts;
}

/// On one line; or else the head and one more; or else each part on its own. A `let`, or a second `where`, always
/// gets its own.
void lay_out(std::span<Word> words, std::size_t column) {
    formatting::read_declaration(words);
    formatting::Lines lines(words);
    const std::vector<Part> parts = parts_of(words);
    const bool is_simple =
        std::ranges::count(words, "let", &Word::sign) == 0 && std::ranges::count(words, "where", &Word::sign) <= 1;
    words[0].column = column;
    if (is_simple && lines.fits(0, words.size(), column))
        return;
    const Part& head = parts[0];
    const std::size_t inner = column + indent_width;
    const auto formals = std::ranges::find(words.first(head.end), "(", &Word::sign);
    if (const std::size_t at = formals - words.begin();
        at < head.end && formals->is_spaced && !lines.fits(0, head.end, column)) {
        lines.place(0, at, at, column);
        lines.place(at, head.end, head.end, inner);
    } else {
        lines.place(0, head.lead, head.end, column);
    }
    if (head.end < words.size() && is_simple && lines.fits(head.end, words.size(), inner))
        words[head.end].column = inner;
    else
        for (const Part& part : std::span(parts).subspan(1))
            lines.place(part.begin, part.lead, part.end, inner);
}

/// Blank lines stay between declarations and the comments around them, one for each run.
void print(std::string& out, std::span<const Word> words, bool follows_brace) {
    const auto start_line = [&](std::size_t column, bool is_blank) {
        out.append(out.empty() ? 0 : is_blank && !follows_brace ? 2 : 1, '\n').append(column, ' ');
        follows_brace = false;
    };
    for (const Word& word : words) {
        const bool is_first = &word == words.data(), closes = word.token.is("}");
        for (const formatting::Comment& comment : word.above) {
            if (comment.line_breaks == 0 && &comment != word.above.data())
                out += ' ';
            else
                start_line(word.column.value_or(0) + (closes ? indent_width : 0), is_first && comment.line_breaks > 1);
            out += comment.text;
        }
        if (word.column)
            start_line(*word.column,
                       is_first && word.line_breaks > 1 && !closes && word.token.kind != Token::Kind::end);
        else if (word.is_spaced)
            out += ' ';
        out += cat(word.before, word.token.span.text(), word.after);
    }
}

std::string format_tokens(std::span<const Token> tokens) {
    std::vector<Word> all = formatting::attach_comments(tokens);
    std::string out;
    std::size_t column = 0;
    for (std::size_t begin = 0, end = 0; begin + 1 < all.size(); begin = ++end) {
        while (!all[end].token.is(";") && !all[end].token.is("{") && !all[end].token.is("}"))
            ++end;
        const std::span<Word> words = std::span(all).subspan(begin, end + 1 - begin);
        column = words[0].token.is("}") ? 0 : column;
        lay_out(words, column);
        print(out, words, begin > 0 && all[begin - 1].token.is("{"));
        column = words.back().token.is("{") ? indent_width : column;
    }
    all.back().column = 0;
    print(out, std::span(all).last(1), false);
    return out;
}

/// A formatter that lost a word would destroy someone's work, so each result is read back.
void require_same_tokens(std::span<const Token> tokens, const Source& result) {
    const auto bare = [](const Token& token) {
        const std::string_view text = token.span.text();
        return text.substr(0, text.find_last_not_of(" \t\f") + 1);
    };
    if (!std::ranges::equal(tokens, tokenize(result), {}, bare, bare))
        fail<InternalError>("formatting would change ", quote(result.path()), " in more than white space");
}

} // namespace

std::string format(std::string_view bytes, const std::string& path, const Options& options) {
    const Source source(path, bytes);
    Diagnostics diagnostics;
    parse(source, diagnostics);
    if (diagnostics.error_count() > 0)
        throw CompileError(diagnostics.render(options.colour));
    const std::vector<Token> tokens = tokenize(source);
    const std::string text = format_tokens(tokens);
    if (text == source.text())
        return std::string(bytes);
    require_same_tokens(tokens, Source(path, text));

    constexpr std::string_view bom = "\xEF\xBB\xBF";
    const std::size_t first_break = bytes.find_first_of("\r\n");
    const bool has_returns = first_break != std::string_view::npos && bytes[first_break] == '\r' &&
                             bytes.find('\n') != std::string_view::npos;
    std::string out(bytes.starts_with(bom) ? bom : "");
    for (const char c : text)
        out.append(c == '\n' && has_returns ? 1 : 0, '\r') += c;
    return out;
}

} // namespace reweave::compiler
