#include "compiler/syntax/diagnostics.hpp"

#include "compiler/syntax/limits.hpp"
#include "support/text.hpp"

#include <algorithm>
#include <cctype>
#include <map>
#include <tuple>

namespace reweave::compiler {
namespace {

std::size_t characters(std::string_view text) {
    return text.size() - std::count_if(text.begin(), text.end(), is_continuation);
}

/// Safe for a terminal, with a tab as four spaces.
std::string printable(std::string_view text) {
    std::string out;
    while (!text.empty()) {
        const std::size_t length = utf8_length(text);
        const auto first = static_cast<unsigned char>(text[0]);
        const bool control = first < ' ' || first == 0x7F || (first == 0xC2 && length == 2 && text[1] < '\xA0');
        out += first == '\t' ? "    " : length == 0 || control ? "?" : text.substr(0, length);
        text.remove_prefix(std::max<std::size_t>(length, 1));
    }
    return out;
}

struct Excerpt {
    std::string line;
    std::size_t indent, width;
};

/// The line on which `span` begins; of a very long one, the part around it.
Excerpt excerpt(Span span) {
    constexpr std::size_t reach = 120;
    const std::string_view text = span.source->text();
    const std::size_t line_begin = span.source->line_start(span.begin);
    const std::size_t line_end = std::min(text.find('\n', span.begin), text.size());
    const std::size_t from = span.begin - std::min(span.begin - line_begin, reach);
    const std::size_t to = std::min(line_end, span.begin + reach);
    const std::size_t end = std::min(span.end, to);
    const std::string before = cat(from > line_begin ? "… " : "", printable(text.substr(from, span.begin - from)));
    const std::string marked = printable(text.substr(span.begin, end - span.begin));
    return {cat(before, marked, printable(text.substr(end, to - end)), to < line_end ? " …" : ""), characters(before),
            std::max<std::size_t>(characters(marked), 1)};
}

/// Edits between two names, ignoring case; two neighbours swapped are one edit.
std::size_t distance(std::string_view a, std::string_view b) {
    const auto same = [&](std::size_t i, std::size_t j) {
        return std::tolower(static_cast<unsigned char>(a[i - 1])) == std::tolower(static_cast<unsigned char>(b[j - 1]));
    };
    const std::size_t width = b.size() + 1;
    std::vector<std::size_t> table((a.size() + 1) * width);
    for (std::size_t i = 0; i <= a.size(); ++i)
        for (std::size_t j = 0; j <= b.size(); ++j) {
            const std::size_t at = i * width + j;
            if (i == 0 || j == 0) {
                table[at] = i + j;
                continue;
            }
            table[at] =
                std::min({table[at - width] + 1, table[at - 1] + 1, table[at - width - 1] + (same(i, j) ? 0 : 1)});
            if (i > 1 && j > 1 && same(i, j - 1) && same(i - 1, j))
                table[at] = std::min(table[at], table[at - 2 * width - 2] + 1);
        }
    return table.back();
}

} // namespace

void Diagnostics::error(Span span, std::string message, std::string hint) {
    ++error_count_;
    add({span, true, std::move(message), std::move(hint)});
}

void Diagnostics::warning(Span span, std::string message, std::string hint) {
    add({span, false, std::move(message), std::move(hint)});
}

void Diagnostics::add(Entry entry) {
    if (full_)
        return;
    // Each side of a law is checked twice.
    for (const Entry& earlier : entries_)
        if (earlier.span.source == entry.span.source && earlier.span.begin == entry.span.begin &&
            earlier.message == entry.message)
            return;
    full_ = entries_.size() == limits::diagnostics;
    if (!full_)
        entries_.push_back(std::move(entry));
}

std::string Diagnostics::render(const Entry& entry, bool colour) {
    const auto paint = [&](std::string_view code, const std::string& text) {
        return colour ? cat("\x1b[", code, 'm', text, "\x1b[0m") : text;
    };
    const Source& source = *entry.span.source;
    const std::size_t start = source.line_start(entry.span.begin);
    const std::size_t column = characters(source.text().substr(start, entry.span.begin - start)) + 1;
    const Excerpt shown = excerpt(entry.span);
    std::string out = paint("1", cat(printable(entry.span.location()), ':', column, ": "));
    out += entry.is_error ? paint("1;31", "error: ") : paint("1;35", "warning: ");
    out += paint("1", printable(entry.message));
    out += cat("\n    ", shown.line, "\n    ", std::string(shown.indent, ' '));
    out += paint("1;32", '^' + std::string(shown.width - 1, '~'));
    if (!entry.hint.empty())
        out += cat("\n    ", paint("1;36", "hint: "), printable(entry.hint));
    return out;
}

std::string Diagnostics::render(bool colour) const {
    std::map<std::tuple<std::string, std::size_t, std::size_t>, std::string> ordered;
    for (const Entry& entry : entries_)
        ordered[{entry.span.source->path(), entry.span.begin, ordered.size()}] = render(entry, colour);
    const std::string out = join(ordered, "\n", [](const auto& item) { return item.second; });
    return full_ ? cat(out, "\nnote: only the first ", limits::diagnostics, " are shown") : out;
}

std::string suggest(std::string_view name, const std::vector<std::string>& candidates, std::string fallback) {
    constexpr std::size_t longest = 64;
    std::size_t best = (name.size() + 1) / 3 + 1;
    if (name.size() <= longest)
        for (const std::string& candidate : candidates) {
            if (candidate == name ||
                std::max(name.size(), candidate.size()) - std::min(name.size(), candidate.size()) >= best)
                continue;
            if (const std::size_t edits = distance(name, candidate); edits < best) {
                best = edits;
                fallback = cat("did you mean ", quote(candidate), '?');
            }
        }
    return fallback;
}

std::string counted(std::size_t count, std::string_view noun) {
    return cat(count, ' ', noun, count == 1 ? "" : "s");
}

} // namespace reweave::compiler
