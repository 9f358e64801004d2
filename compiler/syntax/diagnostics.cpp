#include "compiler/syntax/diagnostics.hpp"

#include "compiler/syntax/limits.hpp"
#include "support/suggest.hpp"
#include "support/text.hpp"

#include <algorithm>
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

} // namespace

std::size_t Diagnostic::column() const {
    const std::size_t start = span.source->line_start(span.begin);
    return characters(span.source->text().substr(start, span.begin - start)) + 1;
}

void Diagnostics::error(Span span, std::string message, std::string hint) {
    ++error_count_;
    add({span, true, std::move(message), std::move(hint)});
}

void Diagnostics::warning(Span span, std::string message, std::string hint) {
    add({span, false, std::move(message), std::move(hint)});
}

void Diagnostics::add(Diagnostic entry) {
    if (full_)
        return;
    // Each side of a law is checked twice.
    for (const Diagnostic& earlier : entries_)
        if (earlier.span.source == entry.span.source && earlier.span.begin == entry.span.begin &&
            earlier.message == entry.message)
            return;
    full_ = entries_.size() == limits::diagnostics;
    if (!full_)
        entries_.push_back(std::move(entry));
}

std::string Diagnostics::render(const Diagnostic& entry, bool colour) {
    const auto paint = [&](std::string_view code, const std::string& text) {
        return colour ? cat("\x1b[", code, 'm', text, "\x1b[0m") : text;
    };
    const Excerpt shown = excerpt(entry.span);
    std::string out = paint("1", cat(printable(entry.span.location()), ':', entry.column(), ": "));
    out += entry.is_error ? paint("1;31", "error: ") : paint("1;35", "warning: ");
    out += paint("1", printable(entry.message));
    out += cat("\n    ", shown.line, "\n    ", std::string(shown.indent, ' '));
    out += paint("1;32", '^' + std::string(shown.width - 1, '~'));
    if (!entry.hint.empty())
        out += cat("\n    ", paint("1;36", "hint: "), printable(entry.hint));
    return out;
}

std::vector<Diagnostic> Diagnostics::sorted() const {
    std::vector<Diagnostic> ordered = entries_;
    std::ranges::stable_sort(ordered, {},
                             [](const Diagnostic& one) { return std::tie(one.span.source->path(), one.span.begin); });
    return ordered;
}

std::string Diagnostics::render(bool colour) const {
    const std::string out = join(sorted(), "\n", [&](const Diagnostic& entry) { return render(entry, colour); });
    return full_ ? cat(out, "\nnote: only the first ", limits::diagnostics, " are shown") : out;
}

std::string suggest(std::string_view name, const std::vector<std::string>& candidates, std::string fallback) {
    const std::optional<std::string> near = nearest_name(name, candidates);
    return near ? cat("did you mean ", quote(*near), '?') : std::move(fallback);
}

std::string counted(std::size_t count, std::string_view noun) {
    return cat(count, ' ', noun, count == 1 ? "" : "s");
}

} // namespace reweave::compiler
