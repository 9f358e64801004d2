// Operators, classes, named patterns and the special forms, applied to their arguments.
#include "compiler/check/core_patterns.hpp"
#include "compiler/check/dominators.hpp"
#include "compiler/check/pattern_checker.hpp"
#include "compiler/check/widen.hpp"

#include <algorithm>

namespace reweave::compiler {

using core::Input;
using core::Pattern;
using core::Term;
using Kind = Syntax::Kind;

Pattern PatternChecker::arithmetic(const Syntax& syntax, ElementClass value) {
    if (syntax.name != "+" && syntax.name != "-" && syntax.name != "*" && syntax.name != "/")
        return reject(syntax, syntax.mark, cat(quote(syntax.name), " does not belong in a pattern"),
                      syntax.name == "||" || syntax.name == "&&"
                          ? "patterns are joined with '|' and '&'"
                          : "a pattern's operators are + - * /; name any other, as in Less(a, b)");
    Arguments arguments;
    for (const Syntax& operand : syntax.children)
        arguments.inputs.push_back(&operand);
    return node(arithmetic_operator(syntax), arguments, syntax.span, value, 0);
}

Pattern PatternChecker::applied(const Syntax& syntax, ElementClass value, bool at_root, const Syntax* output) {
    const Syntax& callee = syntax.is(Kind::call) ? syntax[0] : syntax;
    const Symbol* symbol =
        callee.is(Kind::capitalised) ? context_.find(Space::capitalised, callee.name, scope_.file) : nullptr;
    const bool named = symbol != nullptr && symbol->is(Declaration::Kind::pattern) && !symbol->declaration->broken;
    if (output != nullptr && (named || !(callee.is(Kind::capitalised) || callee.is(Kind::either))))
        return reject(syntax, syntax.span, "in a pattern, '#' follows an operator", "as in 'Split(x, ..)#1'");
    if (output != nullptr && (!output->literal.is(Term::Kind::integer) || output->literal.as_int() < 0 ||
                              output->literal.as_int() >= Pattern::any_output))
        return reject(syntax, output->span, "in a pattern, '#' is followed by the number of an output");
    if (named)
        return call(syntax, *symbol);
    if (callee.is(Kind::variable))
        return special_form(syntax, value, at_root);
    const std::optional<Operators> operators = operators_of(callee);
    if (!operators)
        return give_up(syntax);
    const Syntax rest{Kind::rest};
    const Arguments arguments = syntax.is(Kind::call) ? sort_arguments(context_, syntax) : Arguments{.rest = &rest};
    const std::vector<core::OpClass>& included = operators->set.classes;
    const bool any = std::find(included.begin(), included.end(), core::OpClass::any) != included.end();
    const std::uint32_t which = output != nullptr ? output->literal.as_int() : any ? Pattern::any_output : 0;
    if (output != nullptr && operators->schema != nullptr && which >= operators->schema->max_outputs)
        scope_.error(output->span,
                     cat(operators->name, " has only ", counted(operators->schema->max_outputs, "output")),
                     "outputs are numbered from 0");
    return node(*operators, arguments, callee.span, value, which);
}

std::optional<Operators> PatternChecker::operators_of(const Syntax& callee) {
    if (callee.is(Kind::capitalised))
        return resolve_operators(context_, scope_.file, {callee.name, callee.span});
    if (!callee.is(Kind::either)) {
        not_a_pattern(callee);
        return std::nullopt;
    }
    Operators out{.name = callee.span.summary(40)};
    for (const Syntax& member : callee.children) {
        const std::optional<Operators> some = operators_of(member);
        if (!some)
            return std::nullopt;
        add_to(out.set, some->set);
    }
    return out;
}

ElementClasses::Id PatternChecker::class_for(const schema::Parameter* formal, Variables& variables) {
    if (formal != nullptr && variables.contains(formal->type_variable))
        return variables[formal->type_variable];
    const ElementClass id = classes().fresh();
    if (formal != nullptr)
        classes().narrow(id, element_set(*formal));
    if (formal != nullptr && !formal->type_variable.empty())
        variables[formal->type_variable] = id;
    return id;
}

Pattern PatternChecker::node(const Operators& operators, const Arguments& arguments, Span span, ElementClass value,
                             std::uint32_t output) {
    const schema::Schema* schema = operators.schema;
    const bool open = arguments.rest != nullptr;
    if (open && !arguments.rest->children.empty())
        scope_.error(arguments.rest->span, "only a replacement copies from a node", "in a pattern, write '..' alone");
    Pattern out{.kind = Pattern::Kind::node,
                .ops = operators.set,
                .output = output,
                .open_inputs = open && !arguments.any_spread &&
                               (schema == nullptr || arguments.inputs.size() < schema->max_inputs),
                .open_attributes = open || schema == nullptr};
    Variables variables;
    if (schema != nullptr) {
        check_arguments(context_, *schema, arguments, span, true);
        join(value, class_for(formal_at(schema->outputs, output), variables), span);
    }
    for (std::size_t i = 0; i < arguments.inputs.size(); ++i) {
        // With a `...` among them, only a variadic parameter tells which one an input meets.
        const bool placed = schema != nullptr && (!arguments.any_spread || schema->inputs.size() == 1);
        const schema::Parameter* formal = placed ? formal_at(schema->inputs, i) : nullptr;
        const bool always_there = placed && !arguments.any_spread && i < schema->min_inputs && formal != nullptr &&
                                  formal->arity != schema::Parameter::Arity::optional;
        out.inputs.push_back(node_input(*arguments.inputs[i], class_for(formal, variables), always_there));
    }
    for (const Syntax* attribute : arguments.attributes) {
        out.attributes.push_back({attribute->name, node_attribute(operators, *attribute)});
        const Term& given = out.attributes.back().operand.literal;
        if (schema != nullptr && schema->op.is("Cast") && given.is(Term::Kind::dtype))
            narrow(value, schema::type_bit(given.as_dtype()), attribute->span);
    }
    return out;
}

Input PatternChecker::node_input(const Syntax& syntax, ElementClass value, bool always_there) {
    Input out = check_input(syntax, value);
    if (always_there || !is_optional(syntax))
        return out;
    out.arity = Input::Arity::optional;
    for (const Syntax* subject : subjects_of(syntax))
        if (const std::optional<Slot> slot = scope_.find(subject->name))
            out.collects.push_back(*slot);
    return out;
}

core::Operand PatternChecker::node_attribute(const Operators& operators, const Syntax& attribute) {
    const core::Type type = resolve_attribute(context_, operators, attribute);
    if (const std::optional<Term> term = literal_of(attribute[0])) {
        check_attribute_type(context_, attribute, type_of(*term), type);
        check_attribute_word(context_, operators, attribute, true);
    }
    return operand(attribute[0], type);
}

bool PatternChecker::plain_arguments(const Syntax& syntax, const std::string& name, std::size_t least, std::size_t most,
                                     const std::string& hint) {
    const std::size_t count = syntax.is(Kind::call) ? syntax.children.size() - 1 : 0;
    for (std::size_t i = 1; i <= count; ++i)
        if (syntax[i].is(Kind::attribute) || syntax[i].is(Kind::rest) || syntax[i].is(Kind::spread)) {
            scope_.error(syntax[i].span, cat(name, " is no operator, so it takes no attribute, '..' or '...'"), hint);
            return false;
        }
    if (count < least || count > most)
        scope_.error(syntax.span, cat(name, " takes ", counted(least, "argument"), ", but has ", count, " here"), hint);
    return count >= least && count <= most;
}

Pattern PatternChecker::call(const Syntax& syntax, const Symbol& symbol) {
    const Declaration& declaration = *symbol.declaration;
    const std::size_t count = declaration.formals.size();
    if (is_region(declaration.roots[0]))
        return reject(syntax, syntax.span,
                      cat(quote(declaration.name.text), " is a region, so it cannot stand in a pattern"),
                      "write 'region(..)' as the whole pattern here");
    if (!plain_arguments(syntax, declaration.name.text, count, count,
                         cat("it is declared at ", declaration.name.span.location())))
        return give_up(syntax);
    Pattern out{.kind = Pattern::Kind::call,
                .definition = symbol.index,
                .item = static_cast<std::uint32_t>(context_.call_sites.size())};
    context_.call_sites.push_back(syntax.span);
    for (std::size_t i = 0; i < count; ++i)
        out.inputs.push_back(call_argument(syntax[i + 1], context_.parameter_types[symbol.index][i]));
    return out;
}

Input PatternChecker::call_argument(const Syntax& syntax, core::Type type) {
    const Syntax& plain = syntax.is(Kind::optional) ? syntax[0] : syntax;
    Input out;
    if (StaticType(type).is(Base::tensor) || plain.is(Kind::wildcard))
        out.pattern = check(syntax, classes().fresh());
    else if (is_name(plain))
        out.pattern = variable_pattern(bind(plain, type), plain.name);
    else
        reject(syntax, syntax.span,
               cat("this parameter stands for ", describe(type), ", so its argument is a variable or '_'"),
               "bind a variable here, and test it in a 'where' clause");
    const bool optional_variable =
        out.pattern.kind == Pattern::Kind::variable && scope_.definition.variables[out.pattern.slot].optional;
    if (optional_variable || syntax.is(Kind::wildcard) || is_optional(syntax))
        out.arity = Input::Arity::optional;
    return out;
}

Pattern PatternChecker::special_form(const Syntax& syntax, ElementClass value, bool at_root) {
    const std::string& name = syntax[0].name;
    if (name == "dominates")
        return dominates(syntax, value, at_root);
    if (name == "any_order")
        return any_order(syntax, value);
    if (name == "any_grouping")
        return any_grouping(syntax, value);
    if (name == "region")
        return reject(syntax, syntax.span, "a region stands as the whole pattern", "as in 'r @ region(Npu)'");
    std::vector<std::string> names{"dominates", "any_order", "any_grouping", "region"};
    for (const schema::Schema* schema : schema::all())
        names.push_back(schema->op.name());
    const std::string hint = context_.hint(Space::capitalised, name, scope_.file, std::move(names));
    return reject(syntax, syntax[0].span, cat("unknown operator or pattern ", quote(name)),
                  hint.empty() ? "operators and patterns are Capitalised; functions belong in 'where'" : hint);
}

Pattern PatternChecker::dominates(const Syntax& syntax, ElementClass value, bool at_root) {
    if (!plain_arguments(syntax, "dominates", 3, 3, "it is dominates(top, path, bottom)"))
        return give_up(syntax);
    Dominator dominator{syntax.span, check(syntax[1], classes().fresh()), check(syntax[3], value), at_root};
    return lower_dominator(scope_, std::move(dominator), [&](Scope& inner) {
        return PatternChecker(inner, {&syntax[2], 1}).check(syntax[2], inner.element_classes.fresh());
    });
}

Pattern PatternChecker::any_order(const Syntax& syntax, ElementClass value) {
    const std::string hint = "it is any_order(Op(p, q)), or any_order(Class(p, q), Op, Op) for some of a class";
    if (!plain_arguments(syntax, "any_order", 1, syntax.children.size(), hint))
        return give_up(syntax);
    Pattern out = check(syntax[1], value);
    if (out.kind != Pattern::Kind::node || out.inputs.size() != 2 || out.inputs[0].arity != Input::Arity::one ||
        out.inputs[1].arity != Input::Arity::one)
        return reject(syntax, syntax[1].span, "any_order needs a node with two inputs", hint);
    core::OpSet swappable = syntax.children.size() == 2 ? out.ops : core::OpSet{};
    for (std::size_t i = 2; i < syntax.children.size(); ++i)
        add_to(swappable, operators_of(syntax[i]).value_or(Operators{}).set);
    out.swappable.clear();
    for (const schema::Schema* schema : members(context_, swappable))
        out.swappable.push_back(schema->op);
    return out;
}

Pattern PatternChecker::any_grouping(const Syntax& syntax, ElementClass value) {
    const std::string hint = "as in any_grouping(a + b + c, rounding)";
    if (!plain_arguments(syntax, "any_grouping", 2, 2, hint))
        return give_up(syntax);
    Pattern out = check(syntax[1], value);
    const std::optional<Numerics> level = syntax[2].is(Kind::variable) ? parse_numerics(syntax[2].name) : std::nullopt;
    if (!level || !may_regroup(operand_count(out)))
        return reject(syntax, syntax.span, "any_grouping needs three to six operands of one operator, and a level",
                      hint);
    if (!regroup(out, *level, context_))
        return reject(syntax, syntax.span, "this pattern grows too large when it may regroup");
    return out;
}

} // namespace reweave::compiler
