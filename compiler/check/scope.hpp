// The variables of one declaration while it is checked, and the definition that it becomes.
//
// First the patterns bind variables; `close_patterns` fixes the row; then steps and results read
// them and add their own; `finish` hands the definition to the program.
#pragma once

#include "compiler/check/context.hpp"
#include "compiler/check/types.hpp"

namespace reweave::compiler {

using core::Slot;

/// Thrown when a declaration passes a limit; the error has been reported.
struct Abandoned {};

class Scope {
  public:
    struct Local {
        StaticType type;
        /// Where it first appears.
        Span span;
        ElementClasses::Id element_class = 0;
        /// Written with `each`.
        bool collected = false;
        /// Its name is only a wish, which `finish` makes unique.
        bool generated = false;
        /// Only some alternatives of a dominator's top bind it. It may be read; the others then do not match.
        bool may_stay_unbound = false;
    };

    Scope(Context& context, const File& file, Span span) : context(context), file(file), span(span) {}
    /// Leaves its variables, with their final types, in `Context::variables`.
    ~Scope();
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;

    /// Adds a variable that `find` knows by its name.
    Slot declare(const Name& name, const StaticType& type);
    /// Adds a hidden one that it does not.
    Slot generate(const std::string& name, const StaticType& type);
    /// Makes `find` know the variable by this name.
    void name(Slot slot, const Name& name);
    [[nodiscard]] std::optional<Slot> find(const std::string& name) const;
    /// Marks the variable as needed, and reports it if only some alternatives bind it.
    void require(Slot slot, Span use);

    /// Widens the roots by the laws in force, and works out what they bind.
    void close_patterns();
    void finish(std::uint32_t index);
    /// In place of those two, for a body that has no patterns.
    core::Routine finish(std::vector<core::Expression> results);

    void error(Span where, std::string message, std::string hint = {}) {
        context.diagnostics.error(where, std::move(message), std::move(hint));
    }

    Context& context;
    const File& file;
    /// The declaration's name.
    Span span;
    core::Definition definition;
    /// One for each of `definition.variables`.
    std::vector<Local> locals;
    std::map<std::string, Slot> names;
    ElementClasses element_classes;
    std::optional<Span> first_each;
    /// The patterns of a law are not widened.
    bool in_law = false;
    /// In an example, `x: f32[2]` is an expression.
    bool in_example = false;
    /// A part of a pattern could not be lowered, so what the whole binds is not known.
    bool incomplete = false;

  private:
    Slot add(const std::string& name, Local local);
    void count_repeats(core::Input& input, bool followed, std::vector<core::Input*>& enclosing);
    void make_names_unique();
    void rank_variables();

    std::set<Slot> always_bound_, bound_if_present_;
    std::vector<Slot> counts_;
    std::vector<std::pair<Slot, Variable>> declared_;
};

} // namespace reweave::compiler
