#include "compiler/check/operators.hpp"

#include "schema/words.hpp"

#include <algorithm>
#include <limits>

namespace reweave::compiler {
namespace {

using core::Term;
using Kind = Syntax::Kind;

constexpr unsigned class_count = static_cast<unsigned>(core::OpClass::many_to_many) + 1;

core::Type standard_type(const schema::AttributeSchema& attribute) {
    const std::string& name = attribute.name;
    switch (attribute.kind) {
    case ir::AttributeKind::integer:
        return {name == "to" || name == "dtype" || name == "output_dtype" ? Base::dtype : Base::integer};
    case ir::AttributeKind::real: return {Base::real};
    case ir::AttributeKind::string: return {Base::string};
    case ir::AttributeKind::ints: return {Base::integer, 1};
    case ir::AttributeKind::floats: return {Base::real, 1};
    case ir::AttributeKind::strings: return {Base::string, 1};
    case ir::AttributeKind::graph: return {Base::graph};
    default: return {};
    }
}

std::optional<core::Type> attribute_of(const Context& context, const schema::Schema& schema, const std::string& name) {
    const schema::AttributeSchema* attribute = schema.attribute(name);
    if (attribute == nullptr)
        return std::nullopt;
    if (schema::find(schema.op) != &schema)
        for (const core::Parameter& declared : context.program.ops[&schema - context.custom_schemas.data()].attributes)
            if (declared.name == name)
                return declared.type;
    return standard_type(*attribute);
}

std::string describe_arity(const schema::Schema& schema) {
    if (schema.max_inputs >= static_cast<std::size_t>(std::numeric_limits<int>::max()))
        return cat("at least ", counted(schema.min_inputs, "input"));
    if (schema.min_inputs == schema.max_inputs)
        return counted(schema.min_inputs, "input");
    return cat(schema.min_inputs, " to ", schema.max_inputs, " inputs");
}

/// "Conv(X, W, B?)".
std::string describe_inputs(const schema::Schema& schema) {
    using Arity = schema::Parameter::Arity;
    const std::string inputs = join(schema.inputs, ", ", [](const schema::Parameter& input) {
        return cat(input.name, input.arity == Arity::optional ? "?" : input.arity == Arity::variadic ? "..." : "");
    });
    return cat(schema.op.name(), '(', inputs, ')');
}

} // namespace

std::vector<std::string> standard_names() {
    std::vector<std::string> names;
    for (const schema::Schema* schema : schema::all())
        names.push_back(schema->op.name());
    for (unsigned i = 0; i < class_count; ++i)
        names.emplace_back(to_string(static_cast<core::OpClass>(i)));
    return names;
}

std::optional<Operators> find_operators(const Context& context, const File& file, const std::string& name) {
    if (const Symbol* symbol = context.find(Space::capitalised, name, file)) {
        if (symbol->declaration->broken || symbol->is(Declaration::Kind::pattern))
            return std::nullopt;
        if (symbol->is(Declaration::Kind::op_class))
            return Operators{context.classes[symbol->index], nullptr, name};
        const schema::Schema& schema = context.custom_schemas[symbol->index];
        return Operators{{{schema.op}}, &schema, name};
    }
    for (unsigned i = 0; i < class_count; ++i)
        if (to_string(static_cast<core::OpClass>(i)) == name)
            return Operators{{{}, {static_cast<core::OpClass>(i)}}, nullptr, name};
    if (const schema::Schema* schema = schema::find(ir::Op(name)))
        return Operators{{{schema->op}}, schema, name};
    return std::nullopt;
}

std::optional<Operators> resolve_operators(Context& context, const File& file, const Name& name) {
    std::optional<Operators> found = find_operators(context, file, name.text);
    if (found)
        return found;
    const Symbol* symbol = context.find(Space::capitalised, name.text, file);
    if (symbol == nullptr) {
        const std::string hint = context.hint(Space::capitalised, name.text, file, standard_names());
        context.diagnostics.error(name.span, cat("unknown operator or pattern ", quote(name.text)),
                                  hint.empty() ? "an operator of another domain is declared with 'op'" : hint);
    } else if (!symbol->declaration->broken) {
        context.diagnostics.error(name.span, cat(quote(name.text), " is a pattern, but an operator is needed here"));
    }
    return std::nullopt;
}

Operators arithmetic_operator(const Syntax& syntax) {
    const std::string& sign = syntax.name;
    const ir::Op op(syntax.is(Kind::prefix) ? "Neg"
                    : sign == "+"           ? "Add"
                    : sign == "-"           ? "Sub"
                    : sign == "*"           ? "Mul"
                                            : "Div");
    return {{{op}}, schema::find(op), op.name()};
}

void add_to(core::OpSet& set, const core::OpSet& more) {
    for (const ir::Op op : more.ops)
        if (std::find(set.ops.begin(), set.ops.end(), op) == set.ops.end())
            set.ops.push_back(op);
    for (const core::OpClass op_class : more.classes)
        if (std::find(set.classes.begin(), set.classes.end(), op_class) == set.classes.end())
            set.classes.push_back(op_class);
}

std::vector<const schema::Schema*> members(const Context& context, const core::OpSet& set) {
    std::vector<const schema::Schema*> out;
    if (set.classes.empty()) {
        for (const ir::Op op : set.ops)
            out.push_back(context.schema_of(op));
        return out;
    }
    for (const schema::Schema* schema : schema::all())
        if (set.contains(schema->op))
            out.push_back(schema);
    for (const schema::Schema& schema : context.custom_schemas)
        if (set.contains(schema.op))
            out.push_back(&schema);
    return out;
}

std::optional<core::Type> find_attribute(const Context& context, const Operators& operators, const std::string& name) {
    std::optional<core::Type> found;
    for (const schema::Schema* schema : members(context, operators.set))
        if (const std::optional<core::Type> type = attribute_of(context, *schema, name)) {
            if (found && (found->base != type->base || found->lists != type->lists))
                return core::Type{};
            found = type;
        }
    return found;
}

core::Type resolve_attribute(Context& context, const Operators& operators, const Syntax& use,
                             std::vector<std::string> other_names) {
    if (const std::optional<core::Type> type = find_attribute(context, operators, use.name))
        return *type;
    std::vector<std::string> attributes;
    std::string fallback;
    for (const schema::Schema* schema : members(context, operators.set)) {
        for (const schema::AttributeSchema& attribute : schema->attributes)
            attributes.push_back(attribute.name);
        for (const schema::Parameter& input : schema->inputs)
            if (input.name == use.name && fallback.empty())
                fallback = cat(quote(use.name), " is an input, in every opset: ", describe_inputs(*schema));
    }
    if (fallback.empty() && operators.schema != nullptr)
        fallback = attributes.empty() ? cat(operators.name, " has no attributes")
                                      : cat("its attributes are ", join(attributes));
    other_names.insert(other_names.begin(), attributes.begin(), attributes.end());
    context.diagnostics.error(use.mark, cat(operators.name, " has no attribute ", quote(use.name)),
                              fallback.starts_with('\'') ? fallback : suggest(use.name, other_names, fallback));
    return {};
}

void check_attribute_type(Context& context, const Syntax& argument, const StaticType& actual, core::Type expected) {
    if (fits(actual, expected))
        return;
    const char* hint = "";
    if (expected.base == Base::dtype)
        hint = "write an element type, such as f32 or i64";
    else if (actual.is(Base::tensor))
        hint = expected.lists > 0 ? "ints(c) gives the numbers of a constant"
                                  : "value(c) gives the number of a scalar constant";
    else if (actual.is(Base::boolean))
        hint = "ONNX writes true and false as 1 and 0";
    context.diagnostics.error(
        argument[0].span,
        cat("the attribute ", quote(argument.name), " is ", describe(expected), ", but this is ", describe(actual)),
        hint);
}

void check_attribute_word(Context& context, const Operators& operators, const Syntax& argument, bool in_pattern) {
    const Term& literal = argument[0].literal;
    if (operators.schema == nullptr || !literal.is(Term::Kind::string) || literal.as_string().empty() ||
        operators.schema->attribute(argument.name) == nullptr)
        return;
    const std::vector<std::string> words = schema::words(operators.schema->op, argument.name);
    if (words.empty() || std::ranges::count(words, literal.as_string()) > 0)
        return;
    std::string message = cat("the ", argument.name, " of ", operators.name, " is never ", quote(literal.as_string()));
    std::string hint = suggest(literal.as_string(), words, cat("it is one of ", join(words)));
    if (in_pattern)
        context.diagnostics.warning(argument[0].span, std::move(message), std::move(hint));
    else
        context.diagnostics.error(argument[0].span, std::move(message), std::move(hint));
}

Arguments sort_arguments(Context& context, const Syntax& call) {
    Arguments out;
    std::set<std::string> names;
    for (std::size_t i = 1; i < call.children.size(); ++i) {
        const Syntax& argument = call[i];
        if (argument.is(Kind::rest)) {
            if (out.rest != nullptr)
                context.diagnostics.error(argument.span, "'..' stands only once in a node");
            out.rest = &argument;
        } else if (argument.is(Kind::attribute)) {
            if (names.insert(argument.name).second)
                out.attributes.push_back(&argument);
            else
                context.diagnostics.error(argument.mark,
                                          cat("the attribute ", quote(argument.name), " is given twice"));
        } else {
            if (out.rest != nullptr || !out.attributes.empty())
                context.diagnostics.error(argument.span, "inputs come before attributes and '..'",
                                          out.rest != nullptr ? "'_...' skips any number of inputs" : "");
            out.inputs.push_back(&argument);
            out.any_spread |= argument.is(Kind::spread);
        }
    }
    return out;
}

void check_arguments(Context& context, const schema::Schema& schema, const Arguments& arguments, Span span,
                     bool in_pattern) {
    std::size_t single = 0;
    for (const Syntax* input : arguments.inputs)
        single += input->is(Kind::spread) ? 0 : 1;
    const bool open = arguments.rest != nullptr;
    const bool too_few = single < schema.min_inputs && !open && !arguments.any_spread;
    if (too_few || single > schema.max_inputs)
        context.diagnostics.error(
            span, cat(schema.op.name(), " takes ", describe_arity(schema), ", but has ", single, " here"),
            cat("it is ", describe_inputs(schema), too_few && in_pattern ? "; '..' allows the rest" : ""));
    if (open)
        return;
    for (const schema::AttributeSchema& attribute : schema.attributes) {
        const auto names_it = [&](const Syntax* given) { return given->name == attribute.name; };
        if (attribute.required && std::none_of(arguments.attributes.begin(), arguments.attributes.end(), names_it))
            context.diagnostics.error(span, cat(schema.op.name(), " needs the attribute ", quote(attribute.name)),
                                      in_pattern ? cat("write '", attribute.name, " = _' or '..' to allow any")
                                                 : "give it, or copy it from a matched node 'c' with '..c'");
    }
}

const schema::Parameter* formal_at(const std::vector<schema::Parameter>& formals, std::size_t position) {
    if (position < formals.size())
        return &formals[position];
    return !formals.empty() && formals.back().arity == schema::Parameter::Arity::variadic ? &formals.back() : nullptr;
}

std::optional<Term> literal_of(const Syntax& syntax) {
    if (syntax.is(Kind::literal))
        return syntax.literal;
    if (!syntax.is(Kind::list))
        return std::nullopt;
    Term::List items;
    StaticType type;
    for (const Syntax& child : syntax.children) {
        const std::optional<Term> item = literal_of(child);
        const std::optional<StaticType> common = item ? common_type(type, type_of(*item)) : std::nullopt;
        if (!common)
            return std::nullopt;
        type = *common;
        items.push_back(*item);
    }
    return Term::list(std::move(items));
}

Term convert_literal(const Term& literal, core::Type type) {
    if (type.base != Base::real)
        return literal;
    if (!literal.is(Term::Kind::list))
        return literal.is_number() ? Term::real(literal.as_real()) : literal;
    Term::List items;
    for (const Term& item : literal.as_list())
        items.push_back(convert_literal(item, type));
    return Term::list(std::move(items));
}

} // namespace reweave::compiler
