#include "tools/driver/findings.hpp"

#include "compiler/analysis.hpp"

#include <algorithm>

namespace reweave::driver {
namespace {

template <class Read> void add_findings(Findings& findings, const std::string& path, Read read) {
    try {
        const compiler::Analysis analysis(read(), path);
        for (const compiler::Diagnostic& one : analysis.diagnostics.sorted()) {
            const compiler::Source& source = *one.span.source;
            Finding found{source.path(), source.line_of(one.span.begin), one.column(), one.is_error, one.message,
                          one.hint};
            if (std::ranges::count(findings.diagnostics, found) == 0)
                findings.diagnostics.push_back(std::move(found));
        }
    } catch (const InternalError&) {
        throw;
    } catch (const Error& error) {
        findings.diagnostics.push_back({.file = path, .message = error.what()});
    }
}

} // namespace

bool Findings::ok() const {
    return std::ranges::none_of(diagnostics, &Finding::is_error);
}

Findings check_files(std::span<const std::string> paths) {
    Findings findings;
    for (const std::string& path : paths)
        add_findings(findings, path, [&] { return compiler::read_rule_file(path); });
    return findings;
}

Findings check_text(std::string_view text, const std::string& path) {
    Findings findings;
    add_findings(findings, path, [&] { return text; });
    return findings;
}

} // namespace reweave::driver
