#include "compiler/check/expressions.hpp"

#include "compiler/check/functions.hpp"
#include "compiler/check/nodes.hpp"

#include <bit>

namespace reweave::compiler {
namespace {

using core::Expression;
using core::Fn;
using core::Term;
using Kind = Syntax::Kind;

Typed make(Expression::Kind kind, std::vector<Typed> operands, StaticType type) {
    Typed out{{.kind = kind}, std::move(type)};
    for (Typed& operand : operands)
        out.expression.operands.push_back(std::move(operand.expression));
    return out;
}

template <class... Parts> std::vector<Typed> all_of(Parts... parts) {
    std::vector<Typed> out;
    (out.push_back(std::move(parts)), ...);
    return out;
}

/// The first built-in spelled `sign`; for "-" that is subtraction.
Fn infix(const std::string& sign) {
    for (const core::Builtin& builtin : core::builtins())
        if (builtin.spelling == sign)
            return builtin.fn;
    fail<InternalError>("no built-in for the operator ", sign);
}

Typed variable(Scope& scope, const Syntax& syntax) {
    if (const std::optional<Slot> slot = scope.find(syntax.name)) {
        scope.require(*slot, syntax.span);
        return {{.kind = Expression::Kind::variable, .index = *slot}, scope.locals[*slot].type};
    }
    if (const Symbol* param = scope.context.find(Space::param, syntax.name, scope.file)) {
        if (param->declaration->broken)
            return {};
        return {{.kind = Expression::Kind::parameter, .index = param->index},
                scope.context.program.parameters[param->index].type};
    }
    std::vector<std::string> names;
    names.reserve(scope.names.size());
    for (const auto& entry : scope.names)
        names.push_back(entry.first);
    std::string hint = scope.context.hint(Space::param, syntax.name, scope.file, names);
    if (hint.empty() && scope.in_example)
        hint = cat("an input is written with its type and shape: '", syntax.name, ": f32[2, 3]'");
    else if (hint.empty() && !names.empty())
        hint = cat("the variables here are ", join(std::span(names).first(std::min<std::size_t>(names.size(), 12))));
    scope.error(syntax.span, cat("the variable ", quote(syntax.name), " is unbound"), hint);
    return {};
}

/// `float` and `int` are lists of element types, for `x.dtype in float`.
Typed family(const Syntax& syntax) {
    Term::List items;
    for (TypeSet set = element_set(syntax.name); set != 0; set &= set - 1)
        items.push_back(Term::dtype(static_cast<DType>(std::countr_zero(set))));
    return literal_expression(Term::list(std::move(items)));
}

/// An operator is a value, and a class the list of its members.
Typed operator_name(Scope& scope, const Syntax& syntax) {
    if (scope.find(syntax.name) && !find_operators(scope.context, scope.file, syntax.name))
        return variable(scope, syntax); // a capitalised attribute, in the body of its operator
    const std::optional<Operators> operators = resolve_operators(scope.context, scope.file, {syntax.name, syntax.span});
    if (!operators)
        return {};
    if (operators->schema != nullptr)
        return literal_expression(Term::op(operators->schema->op));
    Term::List items;
    for (const schema::Schema* schema : members(scope.context, operators->set))
        items.push_back(Term::op(schema->op));
    return literal_expression(Term::list(std::move(items)));
}

/// The type of a choice between `a` and `b`, of which one may be a tensor and the other a number.
StaticType choice_type(Scope& scope, const StaticType& a, const StaticType& b, Span span, std::string_view what) {
    if (const std::optional<StaticType> type = common_type(a, b))
        return *type;
    if ((a.is(Base::tensor) && b.makes_constant()) || (b.is(Base::tensor) && a.makes_constant()))
        return Base::tensor;
    scope.error(span, cat(what, " differ in type: ", describe(a), " and ", describe(b)));
    return {};
}

Typed arithmetic(Scope& scope, const Syntax& syntax, std::vector<Typed> operands) {
    const Fn fn = syntax.is(Kind::prefix) ? Fn::negate : infix(syntax.name);
    bool tensor = false, unknown = false;
    for (const Typed& operand : operands) {
        tensor |= operand.type.is(Base::tensor);
        unknown |= operand.type.is_unknown();
    }
    if (tensor && fn == Fn::remainder) {
        scope.error(syntax.mark, "'%' takes numbers, not tensors", "write Mod(a, b)");
        return {};
    }
    if (tensor) {
        StaticType type = check_tensor_arithmetic(scope, syntax, operands);
        return builtin_expression(fn, std::move(operands), std::move(type));
    }
    if (fn == Fn::add && operands[0].type.is(Base::string) && fits(operands[1].type, {Base::string}))
        return builtin_expression(fn, std::move(operands), Base::string);
    StaticType type = Base::integer;
    for (std::size_t i = 0; i < operands.size(); ++i) {
        const StaticType& own = operands[i].type;
        if (!own.is_number() && !own.is_unknown()) {
            scope.error(syntax[i].span,
                        cat(quote(syntax.name), " takes numbers or tensors, but this is ", describe(own)),
                        own.lists > 0 ? "concat(a, b) joins lists, and [v + 1 for v in a] maps one" : "");
            return {};
        }
        type = common_type(type, own).value_or(type);
    }
    return builtin_expression(fn, std::move(operands), unknown ? StaticType() : type);
}

Typed equality(Scope& scope, const Syntax& syntax) {
    Typed left = check_expression(scope, syntax[0]), right = check_expression(scope, syntax[1]);
    const bool membership = syntax.name == "in";
    if (membership && right.type.is(Base::string)) {
        if (!fits(left.type, {Base::string}))
            scope.error(syntax[0].span, cat("only a string can be in a string, but this is ", describe(left.type)));
    } else if (membership && !right.type.may_be_list())
        scope.error(syntax[1].span, cat("'in' needs a list, but this is ", describe(right.type)));
    else if (const StaticType other = membership ? right.type.item() : right.type; !common_type(left.type, other))
        scope.error(syntax.mark, cat("cannot compare ", describe(left.type), " with ", describe(other)),
                    syntax[1].is(Kind::family) && !membership ? cat("test for a family with 'in ", syntax[1].name, "'")
                                                              : tensor_hint(left.type) + tensor_hint(other));
    return builtin_expression(infix(syntax.name), all_of(std::move(left), std::move(right)), Base::boolean);
}

Typed binary(Scope& scope, const Syntax& syntax) {
    const std::string& sign = syntax.name;
    const std::string what = cat("an operand of ", quote(sign));
    if (sign == "==" || sign == "!=" || sign == "in")
        return equality(scope, syntax);
    if (sign == "&&" || sign == "||") {
        std::vector<Typed> parts = all_of(check_as(scope, syntax[0], {Base::boolean}, what));
        parts.push_back(check_as(scope, syntax[1], {Base::boolean}, what));
        parts.insert(sign == "&&" ? parts.end() : parts.begin() + 1, literal_expression(Term::boolean(sign == "||")));
        return make(Expression::Kind::conditional, std::move(parts), Base::boolean);
    }
    const bool ordering = sign[0] == '<' || sign[0] == '>';
    std::vector<Typed> parts;
    parts.reserve(2);
    for (const Syntax& part : syntax.children)
        parts.push_back(ordering       ? check_as(scope, part, {Base::real}, what)
                        : sign == "??" ? check_or_absent(scope, part)
                                       : check_expression(scope, part));
    if (ordering)
        return builtin_expression(infix(sign), std::move(parts), Base::boolean);
    if (sign != "??")
        return arithmetic(scope, syntax, std::move(parts));
    StaticType type = choice_type(scope, parts[0].type, parts[1].type, syntax.mark, "the two sides of '?\?'");
    return make(Expression::Kind::otherwise, std::move(parts), std::move(type));
}

Typed prefix(Scope& scope, const Syntax& syntax) {
    if (syntax.name == "-")
        return arithmetic(scope, syntax, all_of(check_expression(scope, syntax[0])));
    return builtin_expression(Fn::logical_not,
                              all_of(check_as(scope, syntax[0], {Base::boolean}, "the operand of '!'")), Base::boolean);
}

Typed conditional(Scope& scope, const Syntax& syntax) {
    std::vector<Typed> parts = all_of(check_as(scope, syntax[0], {Base::boolean}, "a condition"));
    parts.push_back(check_or_absent(scope, syntax[1]));
    parts.push_back(check_or_absent(scope, syntax[2]));
    StaticType type = choice_type(scope, parts[1].type, parts[2].type, syntax.span, "the two branches");
    return make(Expression::Kind::conditional, std::move(parts), std::move(type));
}

Typed check_list(Scope& scope, const Syntax& syntax, const std::string& what, bool or_string = false) {
    Typed out = check_expression(scope, syntax);
    if (!out.type.may_be_list() && !(or_string && out.type.is(Base::string))) {
        scope.error(syntax.span, cat(what, " needs a list, but this is ", describe(out.type)),
                    out.type.is(Base::tensor) ? "x.shape and ints(c) are lists" : "");
        out.type = {};
    }
    return out;
}

Typed index(Scope& scope, const Syntax& syntax) {
    Typed subject = check_expression(scope, syntax[0]);
    StaticType type = subject.type.item();
    Typed key;
    if (subject.type.is(Base::table) || subject.type.is_unknown()) {
        key = check_expression(scope, syntax[1]);
        if (subject.type.is(Base::table) && !fits(key.type, {Base::tensor}) && !fits(key.type, {Base::string}))
            scope.error(syntax[1].span,
                        cat("the key of a table is a tensor or a string, but this is ", describe(key.type)));
        type = {};
        type.entry = subject.type.entry || subject.type.is(Base::table);
    } else if (subject.type.lists == 0 && !subject.type.is(Base::string)) {
        scope.error(syntax[0].span,
                    cat("only a list, a string or a table has items, but this is ", describe(subject.type)),
                    subject.type.is(Base::tensor) ? "x.shape and ints(c) are lists" : "");
        return {};
    } else {
        key = check_as(scope, syntax[1], {Base::integer}, "an index");
    }
    return builtin_expression(Fn::index, all_of(std::move(subject), std::move(key)), std::move(type));
}

Typed slice(Scope& scope, const Syntax& syntax) {
    std::vector<Typed> parts = all_of(check_list(scope, syntax[0], "a slice", true));
    for (const Syntax& bound : std::span(syntax.children).subspan(1))
        parts.push_back(bound.is(Kind::omitted) ? Typed{}
                                                : check_as(scope, bound, {Base::integer}, "the bound of a slice"));
    StaticType type = parts[0].type;
    type.members.clear();
    return builtin_expression(Fn::slice, std::move(parts), std::move(type));
}

Typed rebuild(Scope& scope, const Syntax& syntax) {
    std::vector<Typed> parts;
    parts.reserve(3);
    for (const Syntax& part : syntax.children)
        parts.push_back(check_as(scope, part, {Base::tensor}, "each part of 'out[t := x]'"));
    return builtin_expression(Fn::rebuild, std::move(parts), Base::tensor);
}

Typed output(Scope& scope, const Syntax& syntax) {
    std::vector<Typed> parts = all_of(check_as(scope, syntax[0], {Base::tensor}, "what stands before '#'"));
    parts.push_back(check_as(scope, syntax[1], {Base::integer}, "the number of an output"));
    return builtin_expression(Fn::output, std::move(parts), Base::tensor);
}

Typed list(Scope& scope, const Syntax& syntax) {
    std::vector<Typed> items;
    StaticType type;
    for (const Syntax& child : syntax.children) {
        const bool spread = child.is(Kind::spread);
        Typed& item = items.emplace_back(spread ? check_list(scope, child[0], "'...'") : check_or_absent(scope, child));
        item.expression.spread = spread;
        type = choice_type(scope, type, spread ? item.type.item() : item.type, child.span, "the items of this list");
    }
    if (const std::optional<Term> literal = literal_of(syntax))
        return literal_expression(*literal);
    return make(Expression::Kind::list, std::move(items), type.list());
}

Typed comprehension(Scope& scope, const Syntax& syntax) {
    const std::vector<Syntax>& variables = syntax[0].children;
    std::vector<Typed> parts = all_of(check_list(scope, syntax[1], "'for'"));
    const StaticType item = parts[0].type.item();
    const bool tuples = variables.size() > 1 && item.lists == 1 && !item.members.empty();
    if (variables.size() > 1 && (tuples ? item.members.size() != variables.size() : !item.may_be_list()))
        scope.error(syntax[1].span, cat("each item of this list would need ", variables.size(), " members"),
                    "zip(a, b) pairs the items of two lists");
    const std::map<std::string, Slot> outside = scope.names;
    std::vector<Slot> slots;
    for (const Syntax& name : variables) {
        StaticType type = variables.size() == 1 ? item : item.item();
        if (tuples && slots.size() < item.members.size()) {
            type = item.members[slots.size()];
            type.whole = true;
        }
        slots.push_back(scope.generate(name.name, type));
        scope.name(slots.back(), {name.name, name.span});
    }
    parts.push_back(check_expression(scope, syntax[2]));
    if (syntax.children.size() > 3)
        parts.push_back(check_as(scope, syntax[3], {Base::boolean}, "a filter"));
    scope.names = outside;
    StaticType type = parts[1].type.list();
    Typed out = make(Expression::Kind::comprehension, std::move(parts), std::move(type));
    out.expression.slots = std::move(slots);
    return out;
}

Typed call(Scope& scope, const Syntax& syntax) {
    const Syntax& callee = syntax[0];
    if (callee.literal.is(Term::Kind::dtype) || callee.is(Kind::family))
        return check_constant(scope, syntax);
    const std::optional<Slot> slot = callee.is(Kind::variable) ? scope.find(callee.name) : std::nullopt;
    if (callee.is(Kind::variable) && !(slot && scope.locals[*slot].type.is(Base::op)))
        return check_function(scope, syntax);
    return check_node(scope, syntax);
}

Typed misplaced(Scope& scope, const Syntax& syntax) {
    const auto reject = [&](Span span, std::string_view what, std::string hint) {
        scope.error(span, cat(what, " belongs in a pattern"), std::move(hint));
        return Typed{};
    };
    switch (syntax.kind) {
    case Kind::wildcard: return reject(syntax.span, "'_'", "here it can only leave out an input of a new node");
    case Kind::each: return reject(syntax.span, "'each'", cat("'", syntax.name, "...' spreads the list"));
    case Kind::optional:
        return reject(syntax.mark, "'?'", "pass the variable on as it is, or give it a default with '?\?'");
    case Kind::constrained: return reject(syntax.span, "a constraint", "");
    case Kind::bind: return reject(syntax.mark, "'@'", "name a value with 'let'");
    case Kind::both: return reject(syntax.mark, "'&'", "conditions are joined with '&&'");
    case Kind::either: return reject(syntax.mark, "'|'", "conditions are joined with '||'");
    case Kind::tuple: return reject(syntax.span, "a tuple of outputs", "a list is written [a, b]");
    case Kind::spread: scope.error(syntax.mark, "'...' spreads a list among inputs or the items of a list"); return {};
    default: scope.error(syntax.span, "only an operator takes attributes and '..'"); return {};
    }
}

} // namespace

Typed literal_expression(const Term& literal) {
    return {{.literal = literal}, type_of(literal)};
}

Typed builtin_expression(Fn fn, std::vector<Typed> operands, StaticType type) {
    Typed out = make(Expression::Kind::builtin, std::move(operands), std::move(type));
    out.expression.fn = fn;
    return out;
}

std::string tensor_hint(const StaticType& actual) {
    return actual.is(Base::tensor)
               ? "value(c) is the number of a scalar constant, and ints(c) the list of an integer one"
               : "";
}

Typed check_expression(Scope& scope, const Syntax& syntax) {
    switch (syntax.kind) {
    case Kind::literal: return literal_expression(syntax.literal);
    case Kind::family: return family(syntax);
    case Kind::variable: return variable(scope, syntax);
    case Kind::capitalised: return operator_name(scope, syntax);
    case Kind::prefix: return prefix(scope, syntax);
    case Kind::binary: return binary(scope, syntax);
    case Kind::conditional: return conditional(scope, syntax);
    case Kind::call: return call(scope, syntax);
    case Kind::field: return check_field(scope, syntax);
    case Kind::index: return index(scope, syntax);
    case Kind::slice: return slice(scope, syntax);
    case Kind::rebuild: return rebuild(scope, syntax);
    case Kind::output: return output(scope, syntax);
    case Kind::list: return list(scope, syntax);
    case Kind::comprehension: return comprehension(scope, syntax);
    case Kind::constrained:
        if (scope.in_example && syntax[0].is(Kind::variable))
            return variable(scope, syntax[0]);
        return misplaced(scope, syntax);
    default: return misplaced(scope, syntax);
    }
}

Typed check_or_absent(Scope& scope, const Syntax& syntax) {
    return syntax.is(Kind::wildcard) ? Typed{} : check_expression(scope, syntax);
}

Typed check_as(Scope& scope, const Syntax& syntax, core::Type expected, const std::string& what) {
    Typed out = check_expression(scope, syntax);
    if (!fits(out.type, expected))
        scope.error(syntax.span,
                    cat(what, " must be ", expected.base == Base::real ? "a number" : describe(expected),
                        ", but this is ", describe(out.type)),
                    expected.base != Base::boolean ? tensor_hint(out.type)
                    : out.type.lists > 0           ? "all(list) and any(list) give one bool"
                                                   : "");
    return out;
}

void check_clauses(Scope& scope, const std::vector<Clause>& clauses) {
    for (const Clause& clause : clauses) {
        const bool guard = clause.name.text.empty();
        Typed value =
            guard ? check_as(scope, clause.value, {Base::boolean}, "a guard") : check_expression(scope, clause.value);
        if (!guard && scope.find(clause.name.text))
            scope.error(clause.name.span, cat("duplicate name ", quote(clause.name.text)),
                        "'let' needs a variable that is not bound yet");
        const Slot slot = guard ? core::no_slot : scope.declare(clause.name, value.type);
        scope.definition.steps.push_back({slot, std::move(value.expression), clause.span.summary(200)});
    }
}

} // namespace reweave::compiler
