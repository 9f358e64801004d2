#include "compiler/check/symbols.hpp"

#include "compiler/check/graph.hpp"
#include "compiler/check/operators.hpp"
#include "compiler/check/parameters.hpp"

#include <algorithm>

namespace reweave::compiler {
namespace {

using Kind = Declaration::Kind;

core::Type read_type(Context& context, const TypeSyntax& syntax) {
    std::vector<std::string> names;
    for (unsigned base = 1; base <= static_cast<unsigned>(Base::table); ++base) {
        names.push_back(to_string(core::Type{static_cast<Base>(base)}));
        if (names.back() == syntax.base.text)
            return {static_cast<Base>(base), syntax.lists};
    }
    context.diagnostics.error(
        syntax.base.span, cat("unknown type ", quote(syntax.base.text)),
        suggest(syntax.base.text, names, cat("the types are ", join(names), ", and lists such as [int]")));
    return {};
}

/// `name: type = fallback`.
core::Parameter read_parameter(Context& context, const Formal& formal) {
    core::Parameter out{formal.name.text};
    if (!formal.type) {
        context.diagnostics.error(formal.name.span, cat(quote(out.name), " needs a type"),
                                  cat("as in '", out.name, ": int'"));
        return out;
    }
    out.type = read_type(context, *formal.type);
    if (!formal.fallback)
        return out;
    const std::optional<core::Term> literal = literal_of(*formal.fallback);
    if (!literal)
        context.diagnostics.error(formal.fallback->span, "a default must be a literal");
    else if (!fits(type_of(*literal), out.type))
        context.diagnostics.error(formal.fallback->span, cat(quote(out.name), " is ", describe(out.type),
                                                             ", but this is ", describe(type_of(*literal))));
    else
        out.fallback = convert_literal(*literal, out.type);
    return out;
}

/// What the grammar allows any declaration's formals, but only some kinds mean.
void check_formals(Context& context, const Declaration& declaration) {
    const Kind kind = declaration.kind;
    std::set<std::string> seen;
    for (const Formal& formal : declaration.formals) {
        const Name& name = formal.name;
        if (!seen.insert(name.text).second)
            context.diagnostics.error(name.span, cat("duplicate name ", quote(name.text)));
        if (formal.reserved && !(kind == Kind::op && formal.type))
            context.diagnostics.error(name.span, cat(quote(name.text), " cannot name a variable"),
                                      "a variable is lower_case, and no reserved word");
        if (formal.optional && kind != Kind::pattern)
            context.diagnostics.error(name.span, "only a pattern's parameters can be optional");
        if (formal.type && kind == Kind::pattern)
            context.diagnostics.error(formal.type->base.span, "a pattern's parameters take no type",
                                      "write the constraint in its body");
        if (formal.fallback && kind == Kind::external)
            context.diagnostics.error(formal.fallback->span, "the arguments of a function have no defaults");
    }
}

void add_op(Context& context, const Declaration& declaration) {
    core::CustomOp& op = context.program.ops.emplace_back();
    std::string domain = declaration.domain.text;
    if (domain.empty() || domain == "ai.onnx") {
        context.diagnostics.error(declaration.domain.span, "a declared operator needs a domain of its own",
                                  "such as \"com.example\"");
        domain = "unnamed";
    }
    op.op = ir::Op(declaration.name.text, domain);
    schema::Schema schema{.op = op.op, .outputs = {{"output"}}, .min_outputs = 1, .max_outputs = 1};
    for (const Formal& formal : declaration.formals) {
        if (!formal.type) {
            if (!op.attributes.empty())
                context.diagnostics.error(formal.name.span, "inputs come before attributes",
                                          "an attribute has a type, as in 'beta: float'");
            op.inputs.push_back(formal.name.text);
            schema.inputs.push_back({formal.name.text});
            continue;
        }
        const core::Type type = op.attributes.emplace_back(read_parameter(context, formal)).type;
        const bool storable = type.base == Base::integer || type.base == Base::real || type.base == Base::string;
        if (type.base != Base::unknown && !(storable && type.lists <= 1) && !StaticType(type).is(Base::dtype))
            context.diagnostics.error(
                formal.type->base.span, cat("an attribute cannot be ", describe(type)),
                "it is an int, a float, a string, a list of those, or a dtype; an input has no type");
        schema.attributes.push_back({.name = formal.name.text, .required = !formal.fallback});
    }
    schema.min_inputs = schema.max_inputs = op.inputs.size();
    context.custom_schemas.push_back(std::move(schema));
}

void add_extern(Context& context, const Declaration& declaration) {
    core::Extern function{declaration.name.text, declaration.doc, {}, read_type(context, declaration.returns)};
    for (const Formal& formal : declaration.formals)
        function.arguments.push_back(read_parameter(context, formal));
    context.program.externs.push_back(std::move(function));
}

void add_param(Context& context, const Declaration& declaration) {
    const core::Type type =
        context.program.parameters.emplace_back(read_parameter(context, declaration.formals[0])).type;
    if (type.base == Base::tensor || type.base == Base::op)
        context.diagnostics.error(declaration.formals[0].type->base.span, cat("a param cannot be ", describe(type)));
}

/// Gives false for a duplicate.
bool declare(Context& context, Symbol& symbol) {
    const Declaration& declaration = *symbol.declaration;
    const core::Program& program = context.program;
    const auto in = [&](Space space, std::size_t index) {
        symbol.index = index;
        return context.declare(space, declaration.name, symbol);
    };
    switch (declaration.kind) {
    case Kind::op_class: return in(Space::capitalised, context.classes.size());
    case Kind::pattern: return in(Space::capitalised, program.definitions.size());
    case Kind::op: return in(Space::capitalised, program.ops.size());
    case Kind::external: return in(Space::function, program.externs.size());
    case Kind::param: return in(Space::param, program.parameters.size());
    case Kind::rule: return in(Space::rule, 0);
    case Kind::law: return declaration.roots.empty() || in(Space::rule, 0);
    default: return true;
    }
}

/// Members before the classes that hold them.
void resolve_classes(Context& context, const std::vector<Symbol>& classes) {
    const auto class_named = [&](const Name& name, const Symbol& from) -> const Symbol* {
        const Symbol* symbol = context.find(Space::capitalised, name.text, *from.file);
        return symbol != nullptr && symbol->is(Kind::op_class) && !symbol->declaration->broken ? symbol : nullptr;
    };
    Edges edges(classes.size());
    for (const Symbol& symbol : classes)
        for (const Name& member : symbol.declaration->members)
            if (const Symbol* inner = class_named(member, symbol))
                edges[symbol.index].push_back(inner->index);
    const std::vector<std::uint32_t> component = components(edges);
    std::multimap<std::uint32_t, const Symbol*> ordered;
    for (const Symbol& symbol : classes)
        ordered.emplace(component[symbol.index], &symbol);
    for (const auto& [number, symbol] : ordered)
        for (const Name& member : symbol->declaration->members) {
            if (const Symbol* inner = class_named(member, *symbol);
                inner != nullptr && component[inner->index] == number)
                context.diagnostics.error(member.span,
                                          cat("the class ", quote(symbol->declaration->name.text), " contains itself"));
            else if (const std::optional<Operators> operators = resolve_operators(context, *symbol->file, member))
                add_to(context.classes[symbol->index], operators->set);
        }
}

void add_operator_laws(Context& context, const Symbol& symbol) {
    const Declaration& law = *symbol.declaration;
    const std::string& property = law.name.text;
    if (property != "commutative" && property != "associative") {
        context.diagnostics.error(
            law.name.span, cat("unknown kind of law ", quote(property)),
            suggest(property, {"commutative", "associative"}, "any other law is an equation: 'law name: a <=> b;'"));
        return;
    }
    const Numerics level = read_flags(context, law).level;
    if (property == "commutative" && level != Numerics::exact)
        context.diagnostics.error(law.flags[0].span, "a commutative law is exact",
                                  "write it as an equation to give it a level");
    for (const Name& member : law.members) {
        const Operators operators = resolve_operators(context, *symbol.file, member).value_or(Operators{});
        for (const schema::Schema* schema : members(context, operators.set)) {
            const OperatorLaw added{symbol.file, schema->op, property == "associative", level, &law, member.span};
            const auto implies = [&](const OperatorLaw& other) {
                return other.file == added.file && other.op == added.op && other.associative == added.associative &&
                       other.level <= level;
            };
            if (schema->min_inputs > 2 || schema->max_inputs < 2 || !schema->attributes.empty())
                context.diagnostics.error(member.span, cat(schema->op.name(), " cannot be ", property),
                                          "that needs an operator with two inputs and no attributes");
            else if (std::none_of(context.laws.begin(), context.laws.end(), implies))
                context.laws.push_back(added);
        }
    }
}

} // namespace

std::vector<Symbol> declare_symbols(Context& context, const Unit& unit) {
    std::vector<Symbol> symbols, classes, patterns;
    for (const auto& [file, declaration] : unit.entries) {
        Symbol symbol{file, &declaration};
        if (declaration.broken && declaration.kind == Kind::law)
            continue;
        if (declaration.kind > Kind::example || declaration.is_extern ||
            std::ranges::any_of(declaration.formals, &Formal::variadic)) {
            context.diagnostics.error(declaration.name.span, "this kind of declaration is parsed, but not supported");
            continue;
        }
        if (!declare(context, symbol) || declaration.broken)
            continue;
        symbols.push_back(symbol);
        check_formals(context, declaration);
        switch (declaration.kind) {
        case Kind::op_class:
            context.classes.emplace_back();
            classes.push_back(symbol);
            break;
        case Kind::pattern:
            context.reserve_definition(declaration.name.span);
            patterns.push_back(symbol);
            break;
        case Kind::op: add_op(context, declaration); break;
        case Kind::external: add_extern(context, declaration); break;
        case Kind::param: add_param(context, declaration); break;
        default: break;
        }
    }
    resolve_classes(context, classes);
    infer_parameter_types(context, patterns);
    for (const Symbol& symbol : symbols)
        if (symbol.is(Kind::law) && !symbol.declaration->members.empty())
            add_operator_laws(context, symbol);
    return symbols;
}

Flags read_flags(Context& context, const Declaration& declaration) {
    Flags flags;
    bool has_level = false;
    for (const Name& flag : declaration.flags) {
        const std::optional<Numerics> level = parse_numerics(flag.text);
        if (level && has_level)
            context.diagnostics.error(flag.span, "only one level may be given");
        else if (flag.text == "once" && declaration.kind == Kind::law)
            context.diagnostics.error(flag.span, "only a rule can be 'once'");
        else if (!level && flag.text != "once")
            context.diagnostics.error(flag.span, cat("unknown flag ", quote(flag.text)),
                                      suggest(flag.text, {"exact", "rounding", "fast", "lossy", "once"},
                                              "the flags are exact, rounding, fast, lossy and once"));
        has_level |= level.has_value();
        flags.level = level.value_or(flags.level);
        flags.once |= flag.text == "once";
    }
    return flags;
}

} // namespace reweave::compiler
