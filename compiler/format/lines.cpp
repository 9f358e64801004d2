#include "compiler/format/lines.hpp"

#include <algorithm>
#include <utility>

namespace reweave::compiler::formatting {
namespace {

/// A break after a bracket must save more than one line, and any number of lines beats one character too many.
constexpr std::size_t line_cost = 10, hang_cost = 12, overflow_cost = 100'000;
/// A bracket that holds more always breaks after itself.
constexpr std::size_t tallest_choice = 12, longest_choice = 2000;
constexpr std::size_t deepest_indent = 72;
/// So much after a bracket stays on its last line, even if it has brackets of its own.
constexpr std::size_t longest_tail = 40;

std::size_t characters(std::string_view text) {
    return text.size() - std::ranges::count_if(text, is_continuation);
}

} // namespace

Lines::Lines(std::span<Word> words) : words_(words), widths_{0}, forced_{0} {
    for (const Word& word : words) {
        widths_.push_back(widths_.back() + (word.is_spaced ? 1 : 0) + characters(word.before) +
                          characters(word.token.span.text()));
        forced_.push_back(forced_.back() + (word.starts_line ? 1 : 0));
    }
}

std::size_t Lines::width(std::size_t begin, std::size_t end) const {
    return widths_[end] - widths_[begin] - (words_[begin].is_spaced ? 1 : 0);
}

bool Lines::fits(std::size_t begin, std::size_t end, std::size_t column) const {
    return forced_[end] == forced_[begin + 1] && column + width(begin, end) <= line_width;
}

void Lines::place(std::size_t begin, std::size_t lead, std::size_t end, std::size_t column) {
    words_[begin].column = column;
    if (!fits(begin, end, column))
        lay(*row(begin, lead, end), {column, column, 0}, true);
}

const Lines::Piece* Lines::add(Piece piece) {
    for (const Piece* part : piece.parts)
        piece.height = std::max(piece.height, part->height + (piece.kind == Piece::Kind::bracket ? 1 : 0));
    return &pieces_.emplace_back(std::move(piece));
}

const Lines::Piece* Lines::row(std::size_t begin, std::size_t lead, std::size_t end) {
    Piece made{Piece::Kind::row, begin, end};
    for (std::size_t at = begin; at < lead; at = made.parts.back()->end) {
        const std::size_t last = words_[at].last;
        made.parts.push_back(last > at + 1 ? add({Piece::Kind::bracket, at, last + 1, {expression(at + 1, last)}})
                                           : add({Piece::Kind::word, at, at + 1}));
    }
    if (lead < end)
        made.parts.push_back(expression(lead, end));
    return made.parts.size() == 1 ? made.parts[0] : add(std::move(made));
}

/// The parser bounds how deep brackets and conditionals nest, and so this recursion.
const Lines::Piece* Lines::expression(std::size_t begin, std::size_t end) {
    Joint loosest = Joint::none;
    for (std::size_t at = words_[begin].last + 1; at < end; at = words_[at].last + 1)
        loosest = std::min(loosest, words_[at].joint);
    const Word& first = words_[begin];
    if (first.sign == "for" && loosest != Joint::comprehension) {
        const auto in = std::ranges::find(words_.subspan(begin), "in", &Word::sign);
        return row(begin, &*in - words_.data() + 1, end);
    }
    if (loosest > Joint::comma && end > begin + 2 && words_[begin + 1].sign == "=")
        return row(begin, begin + 2, end);
    const bool is_led = first.joint >= Joint::fallback && first.joint != Joint::none;
    if (is_led || (loosest > Joint::then && (first.sign == "if" || first.sign == "then" || first.sign == "else")))
        return row(begin, begin + 1, end);
    if (loosest == Joint::none)
        return row(begin, end, end);
    Piece chain{Piece::Kind::chain, begin, end};
    for (std::size_t start = begin, at = begin; start < end;) {
        at = words_[at].last + 1;
        if (at == end || words_[at].joint == loosest)
            chain.parts.push_back(expression(std::exchange(start, at), at));
    }
    return add(std::move(chain));
}

void Lines::break_before(std::size_t word, std::size_t column, Result& result, bool commit) {
    result = {result.cost + line_cost, column};
    if (commit)
        words_[word].column = column;
}

Lines::Result Lines::lay(const Piece& piece, Place at, bool commit) {
    if (piece.kind == Piece::Kind::word || fits(piece.begin, piece.end, at.column + at.trail)) {
        const std::size_t end = at.column + width(piece.begin, piece.end);
        return {end > line_width ? overflow_cost * (end - std::max(line_width, at.column)) : 0, end};
    }
    if (piece.kind != Piece::Kind::bracket)
        return piece.kind == Piece::Kind::row ? lay_row(piece, at, commit) : lay_chain(piece, at, commit);
    if (words_[piece.begin + 1].starts_line || piece.height > tallest_choice ||
        piece.end - piece.begin > longest_choice || at.column >= line_width)
        return lay_bracket(piece, at, true, commit);
    const std::tuple key{&piece, at.column, at.indent};
    if (const auto found = known_.find(key); found != known_.end() && !commit)
        return found->second;
    const Result beside = lay_bracket(piece, at, false, false), below = lay_bracket(piece, at, true, false);
    if (commit)
        lay_bracket(piece, at, below.cost < beside.cost, true);
    return known_[key] = below.cost < beside.cost ? below : beside;
}

Lines::Result Lines::lay_row(const Piece& piece, Place at, bool commit) {
    Result result{0, at.column};
    for (auto next = piece.parts.begin(); next != piece.parts.end();) {
        const Piece& part = **next++;
        if (part.begin > piece.begin && words_[part.begin].starts_line)
            break_before(part.begin, std::min(at.indent + indent_width, deepest_indent), result, commit);
        else if (part.begin > piece.begin && words_[part.begin].is_spaced)
            ++result.column;
        std::size_t trail = widths_[piece.end] - widths_[part.end] + at.trail;
        if (part.kind != Piece::Kind::word && trail > longest_tail)
            if (const auto other = std::find_if(next, piece.parts.end(),
                                                [](const Piece* later) { return later->kind != Piece::Kind::word; });
                other != piece.parts.end())
                trail = widths_[(*other)->begin + 1] - widths_[part.end];
        const Result laid = lay(part, {result.column, at.indent, trail}, commit);
        result = {result.cost + laid.cost, laid.column};
    }
    return result;
}

Lines::Result Lines::lay_chain(const Piece& piece, Place at, bool commit) {
    Result result{0, at.column};
    bool was_whole = true;
    for (const Piece* part : piece.parts) {
        const Word& first = words_[part->begin];
        const std::size_t trail = part->end == piece.end ? at.trail : 0;
        if (part->begin > piece.begin) {
            ++result.column;
            if (!was_whole || first.starts_line || first.joint == Joint::otherwise ||
                !fits(part->begin, part->end, result.column + trail))
                break_before(part->begin, at.column, result, commit);
        }
        was_whole = fits(part->begin, part->end, result.column + trail);
        const Result laid = lay(*part, {result.column, at.column, trail}, commit);
        result = {result.cost + laid.cost, laid.column};
    }
    return result;
}

Lines::Result Lines::lay_bracket(const Piece& piece, Place at, bool hangs, bool commit) {
    const std::size_t last = piece.end - 1;
    Result result{hangs ? hang_cost : 0, at.column + width(piece.begin, piece.begin + 1)};
    if (hangs)
        break_before(piece.begin + 1, std::min(at.indent + indent_width, deepest_indent), result, commit);
    const std::size_t closer = widths_[piece.end] - widths_[last];
    const std::size_t trail = words_[last].starts_line ? 0 : closer + at.trail;
    const Result laid = lay(*piece.parts[0], {result.column, hangs ? result.column : at.indent, trail}, commit);
    result = {result.cost + laid.cost, laid.column};
    if (words_[last].starts_line)
        break_before(last, at.indent, result, commit);
    result.column += closer;
    return {result.cost + (result.column > line_width ? overflow_cost : 0), result.column};
}

} // namespace reweave::compiler::formatting
