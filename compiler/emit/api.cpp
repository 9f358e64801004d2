#include "api/access.hpp"
#include "compiler/compiler.hpp"

#include <reweave/compiler.hpp>

namespace reweave {
namespace {

RuleSet publish(compiler::Rules rules, std::string* warnings) {
    if (warnings != nullptr)
        *warnings = std::move(rules.warnings);
    return detail::Access::rule_set(std::make_shared<const matching::Compiled>(std::move(rules.compiled)));
}

} // namespace

RuleSet compile(std::string_view text, const std::string& path, std::string* warnings) {
    return publish(finish(compiler::compile_text(text, path)), warnings);
}

RuleSet compile_file(const std::string& path, std::string* warnings) {
    return publish(finish(compiler::compile_file(path)), warnings);
}

} // namespace reweave
