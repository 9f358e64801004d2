#include "api/access.hpp"
#include "compiler/automaton/build.hpp"
#include "compiler/compiler.hpp"

#include <reweave/compiler.hpp>

namespace reweave {
namespace {

RuleSet finish(const compiler::Compilation& compilation, std::string* warnings) {
    if (warnings != nullptr)
        *warnings = compilation.warnings;
    return detail::Access::rule_set(
        std::make_shared<const matching::Compiled>(compiler::build_automaton(compilation.program)));
}

} // namespace

RuleSet compile(std::string_view text, const std::string& path, std::string* warnings) {
    return finish(compiler::compile_text(text, path), warnings);
}

RuleSet compile_file(const std::string& path, std::string* warnings) {
    return finish(compiler::compile_file(path), warnings);
}

} // namespace reweave
