#include "tools/driver/findings.hpp"

#include "compiler/analysis.hpp"

#include <algorithm>

namespace reweave::driver {
namespace {

void add_findings(Findings& findings, const RuleSource& given) {
    try {
        const compiler::Analysis analysis(given.text ? *given.text : compiler::read_rule_file(given.path), given.path);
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
        findings.diagnostics.push_back({.file = given.path, .message = error.what()});
    }
}

} // namespace

bool Findings::ok() const {
    return std::ranges::none_of(diagnostics, &Finding::is_error);
}

Findings check_rules(std::span<const RuleSource> sources) {
    Findings findings;
    for (const RuleSource& source : sources)
        add_findings(findings, source);
    return findings;
}

} // namespace reweave::driver
