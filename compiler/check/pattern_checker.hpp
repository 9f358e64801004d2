// The walk over one pattern. patterns.cpp has values, variables and connectives; pattern_nodes.cpp has
// all that is applied to arguments.
#pragma once

#include "compiler/check/operators.hpp"
#include "compiler/check/patterns.hpp"

namespace reweave::compiler {

class PatternChecker {
  public:
    using ElementClass = ElementClasses::Id;

    PatternChecker(Scope& scope, std::span<const Syntax> roots);
    /// `value` is the class of the matched value. `at_root`: every match of the definition matches this too.
    core::Pattern check(const Syntax& syntax, ElementClass value, bool at_root = false);
    /// A root for which `is_region`.
    core::Pattern region(const Syntax& syntax, ElementClass value);
    /// A root, or an input of a node.
    core::Input check_input(const Syntax& syntax, ElementClass value, bool at_root = false);

  private:
    ElementClasses& classes() { return scope_.element_classes; }

    core::Pattern dispatch(const Syntax& syntax, ElementClass value, bool at_root);
    /// Stands in for what has an error. Its variables are declared, so that their uses are not reported too.
    core::Pattern give_up(const Syntax& syntax);
    core::Pattern reject(const Syntax& syntax, Span span, std::string message, std::string hint = {});
    core::Pattern not_a_pattern(const Syntax& syntax);
    /// Reports that the value at `span`, whose type is in `own`, cannot have that of `needed`.
    void disagree(Span span, TypeSet own, ElementClass needed);
    void narrow(ElementClass value, TypeSet elements, Span span);
    void join(ElementClass value, ElementClass own, Span span);
    /// The slot of a variable that stands here for one thing of `type`.
    Slot bind(const Syntax& syntax, core::Type type);
    void check_each(const Syntax& syntax);
    core::Pattern variable(const Syntax& syntax, ElementClass value);
    core::Pattern literal(const Syntax& syntax, ElementClass value);
    /// An attribute or a dimension: `_`, a variable or a literal.
    core::Operand operand(const Syntax& syntax, core::Type type);
    core::Pattern constrained(const Syntax& syntax, ElementClass value, bool at_root);
    core::Pattern both(const Syntax& syntax, ElementClass value, bool at_root);
    core::Pattern either(const Syntax& syntax, ElementClass value);
    core::Pattern arithmetic(const Syntax& syntax, ElementClass value);
    /// A pattern whose variables are its own at each value: under `!`, or in `region`.
    core::Pattern enclosed(const Syntax& syntax, const std::string& stem);
    core::Pattern negation(const Syntax& syntax);
    /// The tuple before `@`.
    core::Pattern outputs(const Syntax& syntax);

    /// A name with or without arguments; `output` is what follows its `#`.
    core::Pattern applied(const Syntax& syntax, ElementClass value, bool at_root, const Syntax* output);
    /// A name, or `(Add | Mul)`, which is a class without one.
    std::optional<Operators> operators_of(const Syntax& callee);
    /// The element classes of one node, by the schema's type variable.
    using Variables = std::map<std::string, ElementClass>;

    ElementClass class_for(const schema::Parameter* formal, Variables& variables);
    core::Pattern node(const Operators& operators, const Arguments& arguments, Span span, ElementClass value,
                       std::uint32_t output);
    core::Input node_input(const Syntax& syntax, ElementClass value, bool always_there);
    core::Operand node_attribute(const Operators& operators, const Syntax& attribute);
    /// The arguments of a named pattern or a special form; false if one is an attribute, `..` or `...`.
    bool plain_arguments(const Syntax& syntax, const std::string& name, std::size_t least, std::size_t most,
                         const std::string& hint);
    core::Pattern call(const Syntax& syntax, const Symbol& symbol);
    core::Input call_argument(const Syntax& syntax, core::Type type);
    core::Pattern special_form(const Syntax& syntax, ElementClass value, bool at_root);
    core::Pattern dominates(const Syntax& syntax, ElementClass value, bool at_root);
    core::Pattern any_order(const Syntax& syntax, ElementClass value);
    core::Pattern any_grouping(const Syntax& syntax, ElementClass value);

    Scope& scope_;
    Context& context_;
    /// Those written with `?` anywhere in the definition.
    std::set<std::string> optional_names_;
    /// Those written anywhere but under `!`.
    std::set<std::string> outer_names_;
    /// For each enclosing `...`, outermost first: its `each` variables.
    std::vector<std::set<Slot>> collecting_;
    /// How many `|` enclose this place.
    std::size_t alternatives_ = 0;
};

} // namespace reweave::compiler
