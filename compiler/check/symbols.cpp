#include "compiler/check/symbols.hpp"

#include "compiler/check/graph.hpp"
#include "compiler/check/operators.hpp"
#include "compiler/check/parameters.hpp"

#include <algorithm>
#include <charconv>
#include <limits>

namespace reweave::compiler {
namespace {

using Kind = Declaration::Kind;

core::Type read_type(Context& context, const TypeSyntax& syntax) {
    std::vector<std::string> names;
    for (unsigned base = 1; base <= static_cast<unsigned>(Base::last); ++base) {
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
        const bool is_extern_input = declaration.is_extern && !formal.type;
        if (formal.optional && kind != Kind::pattern && !is_extern_input)
            context.diagnostics.error(name.span,
                                      "only a pattern's parameters, and the inputs of an extern op, can be optional");
        const bool is_last_input = &formal == &declaration.formals.back() || (&formal + 1)->type;
        if (formal.variadic && !(is_extern_input && is_last_input))
            context.diagnostics.error(name.span, "only the last input of an extern op can repeat");
        if (formal.type && kind == Kind::pattern)
            context.diagnostics.error(formal.type->base.span, "a pattern's parameters take no type",
                                      "write the constraint in its body");
        if (formal.fallback && (kind == Kind::external || kind == Kind::function))
            context.diagnostics.error(formal.fallback->span, "the arguments of a function have no defaults");
    }
}

/// Makes `schema`, which has the names, say what an `extern op` leaves optional.
core::Foreign read_foreign(Context& context, const Declaration& declaration, schema::Schema& schema) {
    using Arity = core::Input::Arity;
    constexpr std::uint32_t most_outputs = 1000;
    core::Foreign foreign{.name = declaration.name.text, .doc = declaration.doc, .types_only = declaration.types_only};
    schema.min_inputs = 0;
    for (const Formal& formal : declaration.formals) {
        if (formal.type)
            continue;
        foreign.arities.push_back(formal.variadic ? Arity::repeated : formal.optional ? Arity::optional : Arity::one);
        schema.inputs[foreign.arities.size() - 1].arity = formal.variadic   ? schema::Parameter::Arity::variadic
                                                          : formal.optional ? schema::Parameter::Arity::optional
                                                                            : schema::Parameter::Arity::single;
        if (formal.variadic)
            schema.max_inputs = std::numeric_limits<int>::max();
        else if (!formal.optional)
            schema.min_inputs = foreign.arities.size();
    }
    for (schema::AttributeSchema& attribute : schema.attributes)
        attribute.required = false;
    if (const std::string& text = declaration.least_outputs.text; !text.empty()) {
        foreign.least_outputs = 0;
        std::from_chars(text.data(), text.data() + text.size(), foreign.least_outputs);
        if (foreign.least_outputs < 1 || foreign.least_outputs > most_outputs)
            context.diagnostics.error(declaration.least_outputs.span,
                                      cat("the least number of outputs is from 1 to ", most_outputs));
    }
    schema.max_outputs = std::max<std::size_t>(declaration.results.size(), foreign.least_outputs);
    return foreign;
}

/// A user's declaration of an operator takes the place of a shipped one.
void index_op(Context& context, const Symbol& symbol, const std::vector<Symbol>& earlier) {
    const ir::Op op = context.program.ops[symbol.index].op;
    const auto [at, is_new] = context.custom_indexes.emplace(op.index(), symbol.index);
    if (is_new || symbol.file->shipped)
        return;
    const Symbol& other =
        *std::ranges::find_if(earlier, [&](const Symbol& one) { return one.is(Kind::op) && one.index == at->second; });
    if (!other.file->shipped)
        context.diagnostics.error(symbol.declaration->name.span, cat("duplicate operator ", quote(to_string(op))),
                                  cat("it is already declared at ", other.declaration->name.span.location()));
    at->second = symbol.index;
}

void add_op(Context& context, const Declaration& declaration) {
    core::CustomOp& op = context.program.ops.emplace_back();
    const std::string& name = declaration.alias.span.source != nullptr ? declaration.alias.text : declaration.name.text;
    std::string domain = declaration.domain.text;
    if (name.empty())
        context.diagnostics.error(declaration.alias.span, "an operator needs a name");
    if (declaration.is_extern && schema::find(ir::Op(name, domain)) != nullptr) {
        domain = core::early_domain;
    } else if (!declaration.is_extern && (domain.empty() || domain == "ai.onnx")) {
        context.diagnostics.error(declaration.domain.span, "a declared operator needs a domain of its own",
                                  "such as \"com.example\"");
        domain = "unnamed";
    }
    op.op = ir::Op(name, domain);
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
    if (declaration.is_extern)
        op.foreign = read_foreign(context, declaration, schema);
    context.custom_schemas.push_back(std::move(schema));
}

void add_function(Context& context, const Declaration& declaration) {
    core::Extern function{declaration.name.text, declaration.doc, {}, read_type(context, declaration.returns)};
    for (const Formal& formal : declaration.formals)
        function.arguments.push_back(read_parameter(context, formal));
    if (declaration.kind == Kind::function) {
        context.program.functions.push_back({function.name, function.doc, function.arguments, function.result});
        return;
    }
    const auto is_graph = [](const core::Parameter& argument) { return argument.type.base == Base::graph; };
    if (function.result.base == Base::graph || std::ranges::any_of(function.arguments, is_graph))
        context.diagnostics.error(declaration.name.span, "an extern fn cannot take or give a graph",
                                  "nodes(g) is a list of tensors");
    context.program.externs.push_back(std::move(function));
}

void add_phase(Context& context, const Declaration& declaration) {
    const Name& anchor = declaration.before;
    if (!anchor.text.empty() && anchor.text != "std")
        context.diagnostics.error(anchor.span, "a phase can only stand 'before std'",
                                  "phases run in the order written");
    context.program.phases.push_back(
        {declaration.name.text, declaration.doc, !anchor.text.empty(), read_flags(context, declaration).largest_first});
}

void add_param(Context& context, const Declaration& declaration) {
    const core::Type type =
        context.program.parameters.emplace_back(read_parameter(context, declaration.formals[0])).type;
    if (StaticType(type).base == Base::tensor || type.base == Base::op || type.base == Base::graph)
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
    case Kind::function: return in(Space::function, program.functions.size());
    case Kind::phase: return in(Space::phase, 0);
    case Kind::test: return in(Space::test, 0);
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
        if (!declare(context, symbol) || declaration.broken)
            continue;
        symbols.push_back(symbol);
        check_formals(context, declaration);
        if (declaration.kind == Kind::law && !declaration.phase.empty())
            context.diagnostics.error(declaration.name.span, "a law cannot stand inside a phase",
                                      "laws are searched once, after the standard rules");
        switch (declaration.kind) {
        case Kind::op_class:
            context.classes.emplace_back();
            classes.push_back(symbol);
            break;
        case Kind::pattern:
            context.reserve_definition(declaration.name.span);
            patterns.push_back(symbol);
            break;
        case Kind::op:
            add_op(context, declaration);
            index_op(context, symbol, symbols);
            break;
        case Kind::function:
        case Kind::external: add_function(context, declaration); break;
        case Kind::phase: add_phase(context, declaration); break;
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
    const bool is_phase = declaration.kind == Kind::phase;
    std::vector<std::string> known{"exact", "rounding", "fast", "lossy", "once", "copies"};
    if (is_phase)
        known = {"largest_first"};
    Flags flags;
    bool has_level = false;
    for (const Name& flag : declaration.flags) {
        const std::optional<Numerics> level = parse_numerics(flag.text);
        if (std::ranges::count(known, flag.text) == 0)
            context.diagnostics.error(flag.span, cat("unknown flag ", quote(flag.text)),
                                      suggest(flag.text, known,
                                              is_phase
                                                  ? "a phase's only flag is largest_first"
                                                  : "the flags are exact, rounding, fast, lossy, once and copies"));
        else if (level && has_level)
            context.diagnostics.error(flag.span, "only one level may be given");
        else if (!level && !is_phase && declaration.kind != Kind::rule)
            context.diagnostics.error(flag.span, cat("only a rule can be ", quote(flag.text)));
        has_level |= level.has_value();
        flags.level = level.value_or(flags.level);
        flags.once |= flag.text == "once";
        flags.copies |= flag.text == "copies";
        flags.largest_first |= flag.text == "largest_first";
    }
    return flags;
}

} // namespace reweave::compiler
