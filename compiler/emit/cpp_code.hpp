// Patterns and expressions as C++ functions. Each takes the steps that the interpreter would.
#pragma once

#include "match/compiled.hpp"

#include <map>

namespace reweave::compiler {

/// An expression that makes the term.
std::string term_code(const core::Term& term);
/// "{0, 2}".
std::string slots_code(std::span<const core::Slot> slots);
std::string arity_code(detail::Arity arity);
std::string level_code(Numerics level);
/// What the program calls an `extern fn`.
std::string extern_name(std::string_view name);

class CodeWriter {
  public:
    /// `extern fn`s are called in the namespace `space`.
    CodeWriter(const core::Program& program, std::string space) : program_(program), space_(std::move(space)) {}

    // Each writes a function, after those that it needs, and gives its name.
    std::string pattern(const core::Pattern& pattern, const core::Definition& definition);
    /// "nullptr" if there are no steps.
    std::string steps(const core::Definition& definition);
    std::string results(const core::Rule& rule);
    std::string body(const core::CustomOp& op);
    /// What the interpreter calls an `extern fn` through.
    std::string external(const core::Extern& callee);

    [[nodiscard]] const std::string& text() const { return text_; }

  private:
    std::string function(std::string_view result, std::string_view stem, std::string_view parameters,
                         const std::string& body, std::string_view doc);
    [[nodiscard]] std::string slot(core::Slot slot) const;
    std::string constant(const core::Term& term);
    std::string part(const core::Input& input);
    std::string pattern_body(const core::Pattern& pattern);
    std::string narrow(const core::Input& input, const std::string& rows, const std::string& value);
    std::string operand(const core::Operand& operand, const std::string& term);
    std::string constraint(const core::Pattern& pattern);
    std::string node(const core::Pattern& pattern);
    /// Declares the array `inputs`.
    std::string inputs(const core::Pattern& pattern);
    std::string call(const core::Pattern& pattern);
    std::string expression(const core::Expression& expression);
    std::string new_node(const core::Expression& expression);
    std::string parts(std::span<const core::Expression> expressions);

    const core::Program& program_;
    std::string space_, text_;
    /// The definition being written, for the names of its slots.
    const core::Definition* definition_ = nullptr;
    /// Function names by their code, so that equal ones are written once.
    std::map<std::string, std::string> functions_;
};

} // namespace reweave::compiler
