#include "tools/lsp/faults.hpp"

#include <algorithm>
#include <array>

namespace reweave::lsp {
namespace {

/// A hint that says what to write in place of one token.
struct Habit {
    std::string_view hint, found, wanted;
};
constexpr std::array<Habit, 7> habits{{
    {"to compare, write", "=", "=="},
    {"write '&&'", "and", "&&"},
    {"write '&&'", "or", "||"},
    {"a guard begins with", "if", "where"},
    {"comments begin with", "#", "//"},
    {"a rule is written", "->", "=>"},
    {"a rule is written", "<=>", "=>"},
}};

/// What stands between `lead` and the next quote, if `text` starts with `lead`.
std::optional<std::string> quoted_after(std::string_view text, std::string_view lead) {
    if (!text.starts_with(lead))
        return std::nullopt;
    return std::string(text.substr(lead.size(), text.find('\'', lead.size()) - lead.size()));
}

std::optional<Fix> fix_of(const compiler::Diagnostic& diagnostic) {
    const Span span = diagnostic.span;
    const auto change = [&](const std::string& text) { return Fix{cat("Change to ", text), span, text}; };
    if (const std::optional<std::string> name = quoted_after(diagnostic.hint, "did you mean '"))
        return change(span.text().starts_with('"') ? cat('"', *name, '"') : *name);
    for (const auto& [hint, found, wanted] : habits)
        if (diagnostic.hint.starts_with(hint) && span.text() == found)
            return change(std::string(wanted));
    if (const std::optional<std::string> sign = quoted_after(diagnostic.message, "expected '");
        sign && (*sign == ";" || *sign == ")" || *sign == "]") &&
        (span.begin == span.end || span.text() == ";" || span.text() == "=>")) {
        const std::size_t end =
            span.begin == span.end ? span.begin : span.source->text().find_last_not_of(' ', span.begin - 1) + 1;
        return Fix{cat("Insert ", *sign), {span.source, end, end}, *sign};
    }
    return std::nullopt;
}

} // namespace

std::vector<Fault> faults_of(const Snapshot& snapshot) {
    const compiler::File& main = snapshot.analysis.unit.files.front();
    std::vector<Fault> faults;
    for (const compiler::Diagnostic& one : snapshot.analysis.diagnostics.sorted()) {
        const std::string message = one.hint.empty() ? one.message : cat(one.message, "\nhint: ", one.hint);
        if (one.span.source == &main.source) {
            faults.push_back({one.span, one.is_error, message, {}, fix_of(one)});
        } else if (one.is_error) {
            const auto import = std::ranges::find_if(main.imports, [&](const auto& entry) {
                return std::ranges::any_of(entry.second->visible, [&](const compiler::File* file) {
                    return &file->source == one.span.source;
                });
            });
            faults.push_back({import != main.imports.end() ? import->first : Span{&main.source}, true,
                              cat(one.span.location(), ": ", message), one.span});
        }
    }
    return faults;
}

} // namespace reweave::lsp
