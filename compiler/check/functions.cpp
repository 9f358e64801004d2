#include "compiler/check/functions.hpp"

#include "compiler/check/nodes.hpp"

namespace reweave::compiler {
namespace {

using core::Expression;
using core::Fn;
using core::Term;

/// One of the alternatives that reweave/detail/builtins.hpp gives for a function.
struct Signature {
    struct Formal {
        /// 'T', 'N', or 0 for a plain type.
        char generic = 0;
        core::Type type;
    };

    std::vector<Formal> formals;
    bool repeats = false;
    Formal result;
};

std::vector<std::string_view> split(std::string_view text, std::string_view separator) {
    std::vector<std::string_view> parts;
    while (!text.empty()) {
        parts.push_back(text.substr(0, text.find(separator)));
        text.remove_prefix(std::min(text.size(), parts.back().size() + separator.size()));
    }
    return parts;
}

Signature::Formal read_formal(std::string_view text) {
    const auto lists = static_cast<std::uint32_t>(text.find_first_not_of('['));
    const std::string_view name = text.substr(lists, text.find_first_of("].") - lists);
    if (name == "T" || name == "N")
        return {name[0], {Base::unknown, lists}};
    for (unsigned base = 0; base <= static_cast<unsigned>(Base::last); ++base)
        if (to_string(core::Type{static_cast<Base>(base)}) == name)
            return {0, {static_cast<Base>(base), lists}};
    fail<InternalError>("a built-in has the unknown type ", quote(text));
}

Signature read_signature(std::string_view text) {
    const std::string_view formals = text.substr(1, text.find(')') - 1);
    Signature out{.repeats = formals.ends_with("..."), .result = read_formal(text.substr(text.find("-> ") + 3))};
    for (const std::string_view formal : split(formals, ", "))
        out.formals.push_back(read_formal(formal));
    return out;
}

/// The type of the result; nothing if the arguments do not fit.
std::optional<StaticType> result_type(const Signature& signature, const std::vector<Typed>& arguments) {
    const std::size_t count = signature.formals.size();
    if (signature.repeats ? arguments.size() < count : arguments.size() != count)
        return std::nullopt;
    std::optional<StaticType> any = StaticType(), number = StaticType(Base::integer);
    for (std::size_t i = 0; i < arguments.size(); ++i) {
        const Signature::Formal& formal = signature.formals[std::min(i, count - 1)];
        StaticType type = arguments[i].type;
        if (!fits(type, formal.generic == 'N' ? core::Type{Base::real, formal.type.lists} : formal.type))
            return std::nullopt;
        for (std::uint32_t level = 0; level < formal.type.lists; ++level)
            type = type.item();
        if (formal.generic == 'N' && type.is_unknown()) {
            type = Base::real;
            type.whole = true;
        }
        if (formal.generic == 'N')
            number = common_type(*number, type);
        if (formal.generic == 'T')
            any = common_type(*any, type);
        if (!any || !number)
            return std::nullopt;
    }
    const Signature::Formal& result = signature.result;
    StaticType out = result.generic == 'T' ? *any : result.generic == 'N' ? *number : StaticType(result.type.base);
    out.lists += result.type.lists;
    return out;
}

std::optional<StaticType> result_type(const core::Builtin& builtin, const std::vector<Typed>& arguments) {
    for (const std::string_view signature : split(builtin.signatures, "; "))
        if (std::optional<StaticType> type = result_type(read_signature(signature), arguments)) {
            type->whole |= builtin.fn == Fn::value;
            return type;
        }
    return std::nullopt;
}

const core::Builtin* find_builtin(std::string_view spelling) {
    for (const core::Builtin& builtin : core::builtins())
        if (builtin.spelling == spelling)
            return &builtin;
    return nullptr;
}

/// The names of the fields, or of the functions.
std::vector<std::string> builtin_names(bool fields) {
    std::vector<std::string> names;
    for (const core::Builtin& builtin : core::builtins())
        if ((!builtin.signatures.empty() || builtin.fn == Fn::zip) && builtin.spelling.starts_with('.') == fields)
            names.emplace_back(builtin.spelling.substr(fields ? 1 : 0));
    return names;
}

Typed mismatch(Scope& scope, const Syntax& call, const std::vector<Typed>& arguments, std::string_view signatures) {
    const std::string& name = call[0].name;
    scope.error(
        call.span,
        cat(name, " cannot take (", join(arguments, ", ", [](const Typed& one) { return to_string(one.type); }), ')'),
        cat("it is ", join(split(signatures, "; "), " or ", [&](std::string_view one) { return cat(name, one); })));
    return {};
}

Typed zip(Scope& scope, const Syntax& call, std::vector<Typed> arguments) {
    StaticType type(Base::unknown, 2);
    for (const Typed& argument : arguments)
        if (argument.type.may_be_list())
            type.members.push_back(argument.type.item());
    if (type.members.size() < std::max<std::size_t>(arguments.size(), 2))
        return mismatch(scope, call, arguments, "(list, list, ...)");
    return builtin_expression(Fn::zip, std::move(arguments), std::move(type));
}

/// A call that is no built-in, with a signature that needs no table.
Typed fixed_call(Scope& scope, const Syntax& call, std::vector<Typed> arguments, const core::Extern& callee,
                 Expression expression) {
    Signature signature{.result = {0, callee.result}};
    for (const core::Parameter& formal : callee.arguments)
        signature.formals.push_back({0, formal.type});
    const std::optional<StaticType> type = result_type(signature, arguments);
    if (!type)
        return mismatch(scope, call, arguments,
                        cat('(', join(callee.arguments, ", ", [](const core::Parameter& one) { return one.type; }),
                            ") -> ", callee.result));
    for (Typed& argument : arguments)
        expression.operands.push_back(std::move(argument.expression));
    return {std::move(expression), *type};
}

Typed unknown_function(Scope& scope, const Syntax& callee) {
    std::vector<std::string> names = builtin_names(false);
    names.emplace_back("provable");
    std::string hint = scope.context.hint(Space::function, callee.name, scope.file, std::move(names));
    for (const schema::Schema* schema : schema::all())
        if (hint.empty() && schema->op.name().size() == callee.name.size())
            hint = suggest(callee.name, {schema->op.name()});
    if (find_builtin("." + callee.name) != nullptr)
        hint = cat("it is a field: 'x.", callee.name, "'");
    scope.error(callee.span, cat("unknown function ", quote(callee.name)), hint);
    return {};
}

/// The inputs of `inline(body, inputs...)` as one list, which they may be already.
Typed inline_inputs(Scope& scope, const Syntax& call) {
    if (call.children.size() == 3 && call[2].is(Syntax::Kind::list))
        return check_expression(scope, call[2]);
    Syntax list{Syntax::Kind::list, call.span, call.span};
    list.children.assign(call.children.begin() + 2, call.children.end());
    Typed inputs = check_expression(scope, list);
    if (inputs.type.lists < 2 || inputs.expression.operands.size() != 1)
        return inputs;
    return {std::move(inputs.expression.operands[0]), inputs.type.item()};
}

/// `outline(domain, name, constants = "inside")`.
Typed outline_with_option(Scope& scope, const Syntax& call) {
    const Syntax& option = call.children.back();
    const Term& place = option[0].literal;
    if (option.name != "constants" || (place != Term::string("inside") && place != Term::string("outside")))
        scope.error(option.span, "outline has no such option", R"(it has constants = "inside", or "outside")");
    Syntax plain = call;
    plain.children.pop_back();
    Typed out = check_function(scope, plain);
    out.expression.operands.push_back({.literal = place});
    return out;
}

} // namespace

Typed check_function(Scope& scope, const Syntax& call) {
    const std::string& name = call[0].name;
    const Symbol* symbol = scope.context.find(Space::function, name, scope.file);
    if (symbol == nullptr && name == "outline" && call.children.size() == 4 && call[3].is(Syntax::Kind::attribute))
        return outline_with_option(scope, call);
    const bool is_fn = symbol != nullptr && symbol->is(Declaration::Kind::function);
    std::vector<Typed> arguments;
    for (const Syntax& argument : std::span(call.children).subspan(1)) {
        arguments.push_back(is_fn ? check_or_absent(scope, argument) : check_expression(scope, argument));
        if (symbol == nullptr && name == "inline") {
            arguments.push_back(inline_inputs(scope, call));
            break;
        }
    }
    if (symbol != nullptr) {
        if (symbol->declaration->broken)
            return {};
        if (is_fn) {
            const core::Function& function = scope.context.program.functions[symbol->index];
            return fixed_call(scope, call, std::move(arguments),
                              {.arguments = function.arguments, .result = function.result},
                              {.kind = Expression::Kind::function, .index = symbol->index});
        }
        return fixed_call(scope, call, std::move(arguments), scope.context.program.externs[symbol->index],
                          {.kind = Expression::Kind::external, .index = symbol->index});
    }
    if (name == "provable")
        return fixed_call(scope, call, std::move(arguments),
                          {.arguments = {{.type = {Base::boolean}}}, .result = {Base::boolean}},
                          {.kind = Expression::Kind::provable});
    const core::Builtin* builtin = find_builtin(name);
    if (builtin == nullptr)
        return unknown_function(scope, call[0]);
    if (builtin->fn == Fn::zip)
        return zip(scope, call, std::move(arguments));
    std::optional<StaticType> type = result_type(*builtin, arguments);
    if (!type)
        return mismatch(scope, call, arguments, builtin->signatures);
    return builtin_expression(builtin->fn, std::move(arguments), std::move(*type));
}

Typed check_constant(Scope& scope, const Syntax& call) {
    const Syntax& callee = call[0];
    if (callee.is(Syntax::Kind::family)) {
        scope.error(callee.span, cat(quote(callee.name), " is a family of element types, not one of them"),
                    callee.name == "int" ? "i64(n) makes a constant, and floor(v) an int"
                                         : "f32(v) makes a constant, and to_float(n) a float");
        return {};
    }
    std::vector<Typed> arguments;
    arguments.push_back(literal_expression(callee.literal));
    for (const Syntax& argument : std::span(call.children).subspan(1))
        arguments.push_back(check_expression(scope, argument));
    std::optional<StaticType> type = result_type(*find_builtin("constant"), arguments);
    if (!type) {
        scope.error(call.span, cat(callee.name, "(v) makes a constant from one number or one list of numbers"),
                    arguments.back().type.is(Base::tensor) ? cat("Cast(x, to = ", callee.name, ") converts a tensor")
                                                           : "");
        return {};
    }
    type->elements = schema::type_bit(callee.literal.as_dtype());
    return builtin_expression(Fn::constant, std::move(arguments), std::move(*type));
}

Typed check_field(Scope& scope, const Syntax& field) {
    std::vector<Typed> operands;
    operands.push_back(check_expression(scope, field[0]));
    const StaticType subject = operands[0].type;
    const bool entry = subject.is(Base::table) || (subject.is_unknown() && subject.entry);
    if (const core::Builtin* builtin = entry ? nullptr : find_builtin("." + field.name))
        if (std::optional<StaticType> type = result_type(*builtin, operands))
            return builtin_expression(builtin->fn, std::move(operands), std::move(*type));
    StaticType type;
    if (subject.is(Base::tensor)) {
        type = resolve_attribute(scope.context, makers(scope, field[0]), field, builtin_names(true));
    } else if (!entry && !subject.is_unknown()) {
        scope.error(field.mark, cat(describe(subject), " has no field ", quote(field.name)),
                    subject.lists > 0 ? "len(list) is the length of a list" : "");
        return {};
    }
    type.entry = entry;
    operands.push_back(literal_expression(Term::string(field.name)));
    return builtin_expression(Fn::field, std::move(operands), std::move(type));
}

} // namespace reweave::compiler
