#include "compiler/check/patterns.hpp"

#include "compiler/check/core_patterns.hpp"
#include "compiler/check/pattern_checker.hpp"

#include <algorithm>
#include <cmath>

namespace reweave::compiler {
namespace {

using core::Input;
using core::Pattern;
using core::Term;
using Kind = Syntax::Kind;
using ElementClass = ElementClasses::Id;

void find_optional_names(const Syntax& syntax, std::set<std::string>& names) {
    if (is_optional(syntax))
        for (const Syntax* subject : subjects_of(syntax))
            names.insert(subject->name);
    for (const Syntax& child : syntax.children)
        find_optional_names(child, names);
}

bool is_negation(const Syntax& syntax) {
    return syntax.is(Kind::prefix) && syntax.name == "!";
}

/// The variables, but not those under a `!`.
void find_names(const Syntax& syntax, std::vector<const Syntax*>& names) {
    if (is_name(syntax))
        names.push_back(&syntax);
    for (const Syntax& child : syntax.children)
        if (!is_negation(syntax) && !(syntax.is(Kind::call) && &child == &syntax[0]))
            find_names(child, names);
}

/// A `...` may need a hidden one.
bool has_variables(const Syntax& syntax) {
    return is_name(syntax) || syntax.is(Kind::spread) || std::ranges::any_of(syntax.children, has_variables);
}

/// A node holds a float attribute in 32 bits, so `epsilon = 0.00001` has to mean the nearest of those.
Term as_stored(const Term& literal) {
    if (literal.is(Term::Kind::real) && std::abs(literal.as_real()) <= std::numeric_limits<float>::max())
        return Term::real(static_cast<float>(literal.as_real()));
    if (!literal.is(Term::Kind::list))
        return literal;
    Term::List items;
    for (const Term& item : literal.as_list())
        items.push_back(as_stored(item));
    return Term::list(std::move(items));
}

} // namespace

PatternChecker::PatternChecker(Scope& scope, std::span<const Syntax> roots) : scope_(scope), context_(scope.context) {
    std::vector<const Syntax*> names;
    for (const Syntax& root : roots) {
        find_optional_names(root, optional_names_);
        find_names(root, names);
    }
    for (const Syntax* name : names)
        outer_names_.insert(name->name);
}

Pattern PatternChecker::check(const Syntax& syntax, ElementClass value, bool at_root) {
    Pattern out = dispatch(syntax, value, at_root);
    if (out.text.empty())
        out.text = syntax.span.summary();
    return out;
}

Input PatternChecker::check_input(const Syntax& syntax, ElementClass value, bool at_root) {
    if (!syntax.is(Kind::spread))
        return {check(syntax, value, at_root)};
    collecting_.emplace_back();
    Input out{check(syntax[0], value), Input::Arity::repeated};
    out.collects.assign(collecting_.back().begin(), collecting_.back().end());
    collecting_.pop_back();
    return out;
}

Pattern PatternChecker::dispatch(const Syntax& syntax, ElementClass value, bool at_root) {
    switch (syntax.kind) {
    case Kind::wildcard: return {};
    case Kind::variable:
    case Kind::each: return variable(syntax, value);
    case Kind::optional: return check(syntax[0], value, at_root);
    case Kind::literal:
    case Kind::list: return literal(syntax, value);
    case Kind::constrained: return constrained(syntax, value, at_root);
    case Kind::bind:
    case Kind::both: return both(syntax, value, at_root);
    case Kind::either: return either(syntax, value);
    case Kind::capitalised:
    case Kind::call: return applied(syntax, value, at_root, nullptr);
    case Kind::output: return applied(syntax[0], value, false, &syntax[1]);
    case Kind::prefix:
    case Kind::binary: return is_negation(syntax) ? negation(syntax) : arithmetic(syntax, value);
    case Kind::tuple:
        return reject(syntax, syntax.span, "a tuple names the outputs of a node", "as in '(y, h?) @ LSTM(..)'");
    default: return not_a_pattern(syntax);
    }
}

Pattern PatternChecker::give_up(const Syntax& syntax) {
    scope_.incomplete = true;
    if (is_name(syntax) && !scope_.find(syntax.name))
        scope_.declare({syntax.name, syntax.span}, {});
    for (const Syntax& child : syntax.children)
        give_up(child);
    return {};
}

Pattern PatternChecker::reject(const Syntax& syntax, Span span, std::string message, std::string hint) {
    scope_.error(span, std::move(message), std::move(hint));
    return give_up(syntax);
}

Pattern PatternChecker::not_a_pattern(const Syntax& syntax) {
    if (syntax.is(Kind::family) || syntax.literal.is(Term::Kind::dtype))
        return reject(syntax, syntax.span, cat(quote(syntax.name), " is a reserved word, so it cannot name a variable"),
                      cat("'_: ", syntax.name, "' matches any value of that type"));
    return reject(syntax, syntax.span, cat(quote(syntax.span.summary(40)), " is not a pattern"),
                  syntax.is(Kind::spread) ? "'...' follows an input of an operator"
                                          : "bind a variable here, and test it in a 'where' clause");
}

void PatternChecker::disagree(Span span, TypeSet own, ElementClass needed) {
    scope_.error(span, cat("element types cannot agree: this is ", describe_elements(own), ", but has to be ",
                           describe_elements(classes().elements(needed))));
}

void PatternChecker::narrow(ElementClass value, TypeSet elements, Span span) {
    if (!classes().narrow(value, elements))
        disagree(span, elements, value);
}

void PatternChecker::join(ElementClass value, ElementClass own, Span span) {
    if (!classes().join(value, own))
        disagree(span, classes().elements(own), value);
}

Slot PatternChecker::bind(const Syntax& syntax, core::Type type) {
    const bool each = syntax.is(Kind::each);
    if (each)
        check_each(syntax);
    type.lists += each ? collecting_.size() : 0;
    const std::optional<Slot> known = scope_.find(syntax.name);
    const Slot slot = known ? *known : scope_.declare({syntax.name, syntax.span}, type);
    Scope::Local& local = scope_.locals[slot];
    if (!fits(local.type, type) || !fits(type, local.type))
        scope_.error(syntax.span,
                     cat(quote(syntax.name), " is ", describe(type), " here, but ", describe(local.type), " elsewhere"),
                     "a variable written twice stands for the same thing");
    local.collected |= each;
    scope_.definition.variables[slot].optional |= optional_names_.contains(syntax.name);
    if (each)
        for (std::set<Slot>& collected : collecting_)
            collected.insert(slot);
    return slot;
}

void PatternChecker::check_each(const Syntax& syntax) {
    scope_.first_each = scope_.first_each.value_or(syntax.span);
    if (collecting_.empty())
        scope_.error(syntax.span, "'each' needs a '...' after the input that it is in",
                     cat("as in 'Concat(Relu(each ", syntax.name, ")..., axis = a)'"));
    else if (alternatives_ > 0)
        scope_.error(syntax.span, "'each' may not stand under '|'",
                     cat("collect around the alternatives: '(each ", syntax.name, " @ (p | q))...'"));
    scope_.incomplete |= collecting_.empty();
}

Pattern PatternChecker::variable(const Syntax& syntax, ElementClass value) {
    const Slot slot = bind(syntax, {Base::tensor});
    if (syntax.is(Kind::variable))
        join(value, scope_.locals[slot].element_class, syntax.span);
    return variable_pattern(slot, {});
}

Pattern PatternChecker::literal(const Syntax& syntax, ElementClass value) {
    const std::optional<Term> term = literal_of(syntax);
    if (!term || !type_of(*term).makes_constant())
        return not_a_pattern(syntax);
    if (term->is(Term::Kind::boolean)) {
        narrow(value, schema::type_bit(DType::boolean), syntax.span);
        return {.kind = Pattern::Kind::literal, .literal = Term::integer(term->as_bool() ? 1 : 0)};
    }
    const bool fraction = term->is(Term::Kind::real) && term->as_real() != std::floor(term->as_real());
    if (fraction && !classes().narrow(value, ~(element_set("int") | element_set("bool"))))
        disagree(syntax.span, element_set("float"), value);
    return {.kind = Pattern::Kind::literal, .literal = *term};
}

core::Operand PatternChecker::operand(const Syntax& syntax, core::Type type) {
    const Syntax& plain = syntax.is(Kind::optional) ? syntax[0] : syntax;
    if (const std::optional<Term> term = literal_of(plain))
        return {.literal = as_stored(convert_literal(*term, type))};
    if (is_name(plain)) {
        const Symbol* param = context_.find(Space::param, plain.name, scope_.file);
        if (param != nullptr && param->file == &scope_.file && !scope_.find(plain.name))
            scope_.error(plain.span, cat("this would bind a new variable that hides the param ", quote(plain.name)),
                         cat("bind another name, and compare: 'where v == ", plain.name, "'"));
        return {bind(plain, type)};
    }
    if (!plain.is(Kind::wildcard))
        reject(plain, plain.span, "in a pattern, an attribute or a dimension is a literal, a variable or '_'",
               "bind a variable here, and test it in a 'where' clause");
    return {};
}

Pattern PatternChecker::constrained(const Syntax& syntax, ElementClass value, bool at_root) {
    std::vector<Pattern> parts;
    parts.push_back(check(syntax[0], value, at_root));
    Pattern& constraint = parts.emplace_back(Pattern{.kind = Pattern::Kind::constraint,
                                                     .constant = syntax.constant,
                                                     .scalar = syntax.scalar,
                                                     .text = syntax.span.summary()});
    if (!syntax.name.empty()) {
        constraint.types = element_set(syntax.name);
        narrow(value, constraint.types, syntax.span);
    }
    if (syntax.children.size() > 1) {
        constraint.dims.emplace();
        for (const Syntax& dim : syntax[1].children) {
            const Term size = constraint.dims->emplace_back(operand(dim, {Base::integer})).literal;
            if (!size.is(Term::Kind::absent) && (!size.is(Term::Kind::integer) || size.as_int() < 0))
                scope_.error(dim.span, "a dimension is a whole number, a variable or '_'", "'_' matches any size");
        }
    }
    return combine(Pattern::Kind::both, std::move(parts), {});
}

Pattern PatternChecker::enclosed(const Syntax& syntax, const std::string& stem) {
    if (!has_variables(syntax))
        return check(syntax, classes().fresh());
    const std::uint32_t index = context_.reserve_definition(syntax.span);
    Scope inner(context_, scope_.file, syntax.span);
    inner.in_law = scope_.in_law;
    inner.definition.name = context_.helper_name(stem);
    PatternChecker checker(inner, {&syntax, 1});
    checker.outer_names_.insert(outer_names_.begin(), outer_names_.end());
    inner.definition.roots.push_back({checker.check(syntax, inner.element_classes.fresh(), true)});
    inner.close_patterns();
    inner.finish(index);
    context_.call_sites.push_back(syntax.span);
    return {.kind = Pattern::Kind::call,
            .definition = index,
            .text = syntax.span.summary(),
            .item = static_cast<std::uint32_t>(context_.call_sites.size() - 1)};
}

Pattern PatternChecker::negation(const Syntax& syntax) {
    std::vector<const Syntax*> names;
    find_names(syntax[0], names);
    for (const Syntax* name : names)
        if (outer_names_.contains(name->name) || scope_.find(name->name))
            scope_.error(name->span, cat(quote(name->name), " stands both under '!' and outside it"),
                         "'!' binds nothing; bind another variable, and compare the two in a 'where' clause");
    Pattern out{.kind = Pattern::Kind::negation};
    out.inputs.push_back({enclosed(syntax[0], "Negated")});
    return out;
}

Pattern PatternChecker::region(const Syntax& syntax, ElementClass value) {
    if (syntax.is(Kind::bind)) {
        std::vector<Pattern> parts;
        parts.push_back(check(syntax[0], value));
        parts.push_back(region(syntax[1], value));
        return combine(Pattern::Kind::both, std::move(parts), syntax.span.summary());
    }
    if (!plain_arguments(syntax, "region", 1, 1, "it is region(p), where p says which nodes may join"))
        return give_up(syntax);
    return enclosed(syntax[1], "Member");
}

Pattern PatternChecker::outputs(const Syntax& syntax) {
    Pattern out{.kind = Pattern::Kind::outputs, .text = syntax.span.summary()};
    for (const Syntax& item : syntax.children) {
        const Syntax* plain = item.is(Kind::spread) ? &item[0] : &item;
        while (plain->is(Kind::optional) || plain->is(Kind::constrained))
            plain = &(*plain)[0];
        if (!is_name(*plain) && !plain->is(Kind::wildcard))
            return reject(syntax, item.span, "an output is a variable or '_', perhaps with '?' and a constraint");
        if (item.is(Kind::spread) && &item != &syntax.children.back())
            return reject(syntax, item.span, "only the last output can repeat");
        out.inputs.push_back(node_input(item, classes().fresh(), false));
    }
    return out;
}

Pattern PatternChecker::both(const Syntax& syntax, ElementClass value, bool at_root) {
    if (syntax.is(Kind::bind) && syntax[0].is(Kind::tuple)) {
        Pattern named = outputs(syntax[0]);
        Pattern out{.kind = Pattern::Kind::both};
        out.inputs.push_back({check(syntax[1], value, at_root)});
        out.inputs.push_back({std::move(named)});
        return out;
    }
    if (syntax.is(Kind::bind) && subjects_of(syntax[0]).empty())
        scope_.error(syntax[0].span, "only a variable may stand before '@'", "'&' joins any two patterns");
    std::vector<Pattern> parts;
    parts.reserve(2);
    for (const Syntax& part : syntax.children)
        parts.push_back(check(part, value, at_root));
    return combine(Pattern::Kind::both, std::move(parts), {});
}

Pattern PatternChecker::either(const Syntax& syntax, ElementClass value) {
    std::vector<Pattern> parts;
    TypeSet elements = 0;
    ++alternatives_;
    for (const Syntax& part : syntax.children) {
        const std::size_t checkpoint = classes().checkpoint();
        parts.push_back(check(part, value));
        elements |= classes().elements(value);
        classes().rewind(checkpoint);
    }
    --alternatives_;
    classes().narrow(value, elements);
    return combine(Pattern::Kind::either, std::move(parts), {});
}

std::vector<TypeSet> check_roots(Scope& scope, const std::vector<Syntax>& roots) {
    PatternChecker checker(scope, roots);
    std::vector<ElementClass> values;
    for (const Syntax& root : roots) {
        values.push_back(scope.element_classes.fresh());
        if (roots.size() == 1 && is_region(root))
            scope.definition.extent = core::Extent::region;
        scope.definition.roots.push_back(scope.definition.extent == core::Extent::region
                                             ? Input{checker.region(root, values.back())}
                                             : checker.check_input(root, values.back(), true));
    }
    scope.close_patterns();
    std::vector<TypeSet> elements;
    elements.reserve(values.size());
    for (const ElementClass value : values)
        elements.push_back(scope.element_classes.elements(value));
    return elements;
}

bool is_region(const Syntax& syntax) {
    if (syntax.is(Kind::bind))
        return syntax[0].is(Kind::variable) && is_region(syntax[1]);
    return syntax.is(Kind::call) && syntax[0].is(Kind::variable) && syntax[0].name == "region";
}

const Syntax* bound_outputs(const Syntax& syntax) {
    return !syntax.is(Kind::bind) ? nullptr : syntax[0].is(Kind::tuple) ? &syntax[0] : bound_outputs(syntax[1]);
}

bool is_name(const Syntax& syntax) {
    return syntax.is(Kind::variable) || syntax.is(Kind::each);
}

std::vector<const Syntax*> subjects_of(const Syntax& syntax) {
    if (is_name(syntax))
        return {&syntax};
    if (syntax.is(Kind::optional) || syntax.is(Kind::constrained))
        return subjects_of(syntax[0]);
    std::vector<const Syntax*> out;
    if (syntax.is(Kind::bind) || syntax.is(Kind::both))
        for (const Syntax& part : syntax.children)
            for (const Syntax* subject : subjects_of(part))
                out.push_back(subject);
    return out;
}

bool is_optional(const Syntax& syntax) {
    if (syntax.is(Kind::bind) || syntax.is(Kind::both))
        return std::any_of(syntax.children.begin(), syntax.children.end(), is_optional);
    return syntax.is(Kind::optional) || (syntax.is(Kind::constrained) && is_optional(syntax[0]));
}

} // namespace reweave::compiler
