// Operators and classes by name, and what their schemas say of inputs and attributes. Patterns and
// replacements share these checks.
#pragma once

#include "compiler/check/context.hpp"
#include "compiler/check/types.hpp"

namespace reweave::compiler {

/// What a capitalised name stands for, if it is no pattern.
struct Operators {
    core::OpSet set;
    /// Null for a class.
    const schema::Schema* schema = nullptr;
    std::string name;
};

/// ONNX's operators, and the built-in classes.
std::vector<std::string> standard_names();
/// A declared name hides a built-in class, and that a standard operator.
std::optional<Operators> find_operators(const Context& context, const File& file, const std::string& name);
/// The same, but reports why there is none.
std::optional<Operators> resolve_operators(Context& context, const File& file, const Name& name);
/// The standard operator that `+`, `-`, `*` or `/` stands for, whatever names the file declares.
Operators arithmetic_operator(const Syntax& syntax);
void add_to(core::OpSet& set, const core::OpSet& more);
/// With the built-in classes spelled out.
std::vector<const schema::Schema*> members(const Context& context, const core::OpSet& set);

/// Nothing if no member has the attribute; unknown if they differ, or it holds a tensor.
std::optional<core::Type> find_attribute(const Context& context, const Operators& operators, const std::string& name);
/// The same for the name in `use`, but reports an unknown one and gives the unknown type.
core::Type resolve_attribute(Context& context, const Operators& operators, const Syntax& use,
                             std::vector<std::string> other_names = {});
/// Reports a value of the wrong type for the attribute in `argument`.
void check_attribute_type(Context& context, const Syntax& argument, const StaticType& actual, core::Type expected);
/// Reports text that the attribute cannot hold: a warning in a pattern, where it only never matches.
void check_attribute_word(Context& context, const Operators& operators, const Syntax& argument, bool in_pattern);

/// The arguments of a node, sorted by kind.
struct Arguments {
    std::vector<const Syntax*> inputs, attributes;
    /// `..` or `..c`.
    const Syntax* rest = nullptr;
    bool any_spread = false;
};
/// Reports an attribute that is given twice, and an argument out of order.
Arguments sort_arguments(Context& context, const Syntax& call);
/// Reports a wrong number of inputs and, unless there is a `rest`, a required attribute left out.
void check_arguments(Context& context, const schema::Schema& schema, const Arguments& arguments, Span span,
                     bool in_pattern);
/// The formal parameter that takes the input or output at `position`; null if there is none.
const schema::Parameter* formal_at(const std::vector<schema::Parameter>& formals, std::size_t position);

/// A literal, or a list of them; nothing for anything else.
std::optional<core::Term> literal_of(const Syntax& syntax);
/// `literal` with its integers as reals if `type` is one of reals.
core::Term convert_literal(const core::Term& literal, core::Type type);

} // namespace reweave::compiler
