#include "compiler/check/patterns.hpp"

#include "compiler/check/operators.hpp"
#include "compiler/lower/dominators.hpp"
#include "compiler/lower/patterns.hpp"
#include "compiler/lower/widen.hpp"

#include <algorithm>
#include <cmath>

namespace reweave::compiler {
namespace {

using core::Input;
using core::Pattern;
using core::Term;
using Kind = Syntax::Kind;
using ElementClass = ElementClasses::Id;

bool is_name(const Syntax& syntax) {
    return syntax.is(Kind::variable) || syntax.is(Kind::each);
}

const Syntax& without_question_mark(const Syntax& syntax) {
    return syntax.is(Kind::optional) ? syntax[0] : syntax;
}

void find_optional_names(const Syntax& syntax, std::set<std::string>& names) {
    if (is_optional(syntax))
        for (const Syntax* subject : subjects_of(syntax))
            names.insert(subject->name);
    for (const Syntax& child : syntax.children)
        find_optional_names(child, names);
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

class PatternChecker {
  public:
    PatternChecker(Scope& scope, std::span<const Syntax> roots) : scope_(scope), context_(scope.context) {
        for (const Syntax& root : roots)
            find_optional_names(root, optional_names_);
    }

    /// `value` is the class of the matched value. `at_root`: every match of the definition matches this too.
    Pattern check(const Syntax& syntax, ElementClass value, bool at_root = false) {
        Pattern out = dispatch(syntax, value, at_root);
        if (out.text.empty())
            out.text = syntax.span.summary();
        return out;
    }

    /// A root, or an input of a node.
    Input check_input(const Syntax& syntax, ElementClass value, bool at_root = false) {
        if (!syntax.is(Kind::spread))
            return {check(syntax, value, at_root)};
        collecting_.emplace_back();
        Input out{check(syntax[0], value), Input::Arity::repeated};
        out.collects.assign(collecting_.back().begin(), collecting_.back().end());
        collecting_.pop_back();
        return out;
    }

  private:
    ElementClasses& classes() { return scope_.element_classes; }

    Pattern dispatch(const Syntax& syntax, ElementClass value, bool at_root) {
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
        case Kind::binary: return arithmetic(syntax, value);
        default: return not_a_pattern(syntax);
        }
    }

    /// Stands in for what has an error. Its variables are declared, so that their uses are not reported too.
    Pattern give_up(const Syntax& syntax) {
        scope_.incomplete = true;
        if (is_name(syntax) && !scope_.find(syntax.name))
            scope_.declare({syntax.name, syntax.span}, {});
        for (const Syntax& child : syntax.children)
            give_up(child);
        return {};
    }

    Pattern reject(const Syntax& syntax, Span span, std::string message, std::string hint = {}) {
        scope_.error(span, std::move(message), std::move(hint));
        return give_up(syntax);
    }

    Pattern not_a_pattern(const Syntax& syntax) {
        return reject(syntax, syntax.span, cat(quote(syntax.span.summary(40)), " is not a pattern"),
                      syntax.is(Kind::spread) ? "'...' follows an input of an operator"
                                              : "bind a variable here, and test it in a 'where' clause");
    }

    /// Reports that the value at `span`, whose type is in `own`, cannot have that of `needed`.
    void disagree(Span span, TypeSet own, ElementClass needed) {
        scope_.error(span, cat("element types cannot agree: this is ", describe_elements(own), ", but has to be ",
                               describe_elements(classes().elements(needed))));
    }

    void narrow(ElementClass value, TypeSet elements, Span span) {
        if (!classes().narrow(value, elements))
            disagree(span, elements, value);
    }

    void join(ElementClass value, ElementClass own, Span span) {
        if (!classes().join(value, own))
            disagree(span, classes().elements(own), value);
    }

    /// The slot of a variable that stands here for one thing of `type`.
    Slot bind(const Syntax& syntax, core::Type type) {
        const bool each = syntax.is(Kind::each);
        if (each)
            check_each(syntax);
        type.lists += each ? collecting_.size() : 0;
        const std::optional<Slot> known = scope_.find(syntax.name);
        const Slot slot = known ? *known : scope_.declare({syntax.name, syntax.span}, type);
        Scope::Local& local = scope_.locals[slot];
        if (!fits(local.type, type) || !fits(type, local.type))
            scope_.error(
                syntax.span,
                cat(quote(syntax.name), " is ", describe(type), " here, but ", describe(local.type), " elsewhere"),
                "a variable written twice stands for the same thing");
        local.collected |= each;
        scope_.definition.variables[slot].optional |= optional_names_.contains(syntax.name);
        if (each)
            for (std::set<Slot>& collected : collecting_)
                collected.insert(slot);
        return slot;
    }

    void check_each(const Syntax& syntax) {
        scope_.first_each = scope_.first_each.value_or(syntax.span);
        if (collecting_.empty())
            scope_.error(syntax.span, "'each' needs a '...' after the input that it is in",
                         cat("as in 'Concat(Relu(each ", syntax.name, ")..., axis = a)'"));
        else if (alternatives_ > 0)
            scope_.error(syntax.span, "'each' may not stand under '|'",
                         cat("collect around the alternatives: '(each ", syntax.name, " @ (p | q))...'"));
        scope_.incomplete |= collecting_.empty();
    }

    Pattern variable(const Syntax& syntax, ElementClass value) {
        const Slot slot = bind(syntax, {Base::tensor});
        if (syntax.is(Kind::variable))
            join(value, scope_.locals[slot].element_class, syntax.span);
        return variable_pattern(slot, {});
    }

    Pattern literal(const Syntax& syntax, ElementClass value) {
        const std::optional<Term> term = literal_of(syntax);
        if (!term || !type_of(*term).makes_constant())
            return not_a_pattern(syntax);
        if (term->is(Term::Kind::boolean)) {
            narrow(value, schema::type_bit(DType::boolean), syntax.span);
            return {.kind = Pattern::Kind::literal, .literal = Term::integer(term->as_bool() ? 1 : 0)};
        }
        if (term->is(Term::Kind::real) && term->as_real() != std::floor(term->as_real()))
            narrow(value, ~(element_set("int") | element_set("bool")), syntax.span);
        return {.kind = Pattern::Kind::literal, .literal = *term};
    }

    /// An attribute or a dimension: `_`, a variable or a literal.
    core::Operand operand(const Syntax& syntax, core::Type type) {
        const Syntax& plain = without_question_mark(syntax);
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

    Pattern constrained(const Syntax& syntax, ElementClass value, bool at_root) {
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

    Pattern both(const Syntax& syntax, ElementClass value, bool at_root) {
        if (syntax.is(Kind::bind) && subjects_of(syntax[0]).empty())
            scope_.error(syntax[0].span, "only a variable may stand before '@'", "'&' joins any two patterns");
        std::vector<Pattern> parts;
        parts.reserve(2);
        for (const Syntax& part : syntax.children)
            parts.push_back(check(part, value, at_root));
        return combine(Pattern::Kind::both, std::move(parts), {});
    }

    Pattern either(const Syntax& syntax, ElementClass value) {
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

    Pattern arithmetic(const Syntax& syntax, ElementClass value) {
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

    /// A name with or without arguments; `output` is what follows its `#`.
    Pattern applied(const Syntax& syntax, ElementClass value, bool at_root, const Syntax* output) {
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

    /// A name, or `(Add | Mul)`, which is a class without one.
    std::optional<Operators> operators_of(const Syntax& callee) {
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

    /// The element classes of one node, by the schema's type variable.
    using Variables = std::map<std::string, ElementClass>;

    ElementClass class_for(const schema::Parameter* formal, Variables& variables) {
        if (formal != nullptr && variables.contains(formal->type_variable))
            return variables[formal->type_variable];
        const ElementClass id = classes().fresh();
        if (formal != nullptr)
            classes().narrow(id, element_set(*formal));
        if (formal != nullptr && !formal->type_variable.empty())
            variables[formal->type_variable] = id;
        return id;
    }

    Pattern node(const Operators& operators, const Arguments& arguments, Span span, ElementClass value,
                 std::uint32_t output) {
        const schema::Schema* schema = operators.schema;
        const bool open = arguments.rest != nullptr;
        if (open && !arguments.rest->children.empty())
            scope_.error(arguments.rest->span, "only a replacement copies from a node",
                         "in a pattern, write '..' alone");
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

    Input node_input(const Syntax& syntax, ElementClass value, bool always_there) {
        Input out = check_input(syntax, value);
        if (always_there || !is_optional(syntax))
            return out;
        out.arity = Input::Arity::optional;
        for (const Syntax* subject : subjects_of(syntax))
            if (const std::optional<Slot> slot = scope_.find(subject->name))
                out.collects.push_back(*slot);
        return out;
    }

    core::Operand node_attribute(const Operators& operators, const Syntax& attribute) {
        const core::Type type = resolve_attribute(context_, operators, attribute);
        if (const std::optional<Term> term = literal_of(attribute[0]))
            check_attribute_type(context_, attribute, type_of(*term), type);
        return operand(attribute[0], type);
    }

    /// The arguments of a named pattern or a special form; false if one is an attribute, `..` or `...`.
    bool plain_arguments(const Syntax& syntax, const std::string& name, std::size_t least, std::size_t most,
                         const std::string& hint) {
        const std::size_t count = syntax.is(Kind::call) ? syntax.children.size() - 1 : 0;
        for (std::size_t i = 1; i <= count; ++i)
            if (syntax[i].is(Kind::attribute) || syntax[i].is(Kind::rest) || syntax[i].is(Kind::spread)) {
                scope_.error(syntax[i].span, cat(name, " is no operator, so it takes no attribute, '..' or '...'"),
                             hint);
                return false;
            }
        if (count < least || count > most)
            scope_.error(syntax.span, cat(name, " takes ", counted(least, "argument"), ", but has ", count, " here"),
                         hint);
        return count >= least && count <= most;
    }

    Pattern call(const Syntax& syntax, const Symbol& symbol) {
        const Declaration& declaration = *symbol.declaration;
        const std::size_t count = declaration.formals.size();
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

    Input call_argument(const Syntax& syntax, core::Type type) {
        const Syntax& plain = without_question_mark(syntax);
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

    Pattern special_form(const Syntax& syntax, ElementClass value, bool at_root) {
        const std::string& name = syntax[0].name;
        if (name == "dominates")
            return dominates(syntax, value, at_root);
        if (name == "any_order")
            return any_order(syntax, value);
        if (name == "any_grouping")
            return any_grouping(syntax, value);
        std::vector<std::string> names{"dominates", "any_order", "any_grouping"};
        for (const schema::Schema* schema : schema::all())
            names.push_back(schema->op.name());
        const std::string hint = context_.hint(Space::capitalised, name, scope_.file, std::move(names));
        return reject(syntax, syntax[0].span, cat("unknown operator or pattern ", quote(name)),
                      hint.empty() ? "operators and patterns are Capitalised; functions belong in 'where'" : hint);
    }

    Pattern dominates(const Syntax& syntax, ElementClass value, bool at_root) {
        if (!plain_arguments(syntax, "dominates", 3, 3, "it is dominates(top, path, bottom)"))
            return give_up(syntax);
        Dominator dominator{syntax.span, check(syntax[1], classes().fresh()), check(syntax[3], value), at_root,
                            static_cast<std::uint32_t>(collecting_.size())};
        return lower_dominator(scope_, std::move(dominator), [&](Scope& inner) {
            return PatternChecker(inner, {&syntax[2], 1}).check(syntax[2], inner.element_classes.fresh());
        });
    }

    Pattern any_order(const Syntax& syntax, ElementClass value) {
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

    Pattern any_grouping(const Syntax& syntax, ElementClass value) {
        const std::string hint = "as in any_grouping(a + b + c, rounding)";
        if (!plain_arguments(syntax, "any_grouping", 2, 2, hint))
            return give_up(syntax);
        Pattern out = check(syntax[1], value);
        const std::optional<Numerics> level =
            syntax[2].is(Kind::variable) ? parse_numerics(syntax[2].name) : std::nullopt;
        if (!level || !may_regroup(operand_count(out)))
            return reject(syntax, syntax.span, "any_grouping needs three to six operands of one operator, and a level",
                          hint);
        if (!regroup(out, *level, context_))
            return reject(syntax, syntax.span, "this pattern grows too large when it may regroup");
        return out;
    }

    Scope& scope_;
    Context& context_;
    /// Those written with `?` anywhere in the definition.
    std::set<std::string> optional_names_;
    /// For each enclosing `...`, outermost first: its `each` variables.
    std::vector<std::set<Slot>> collecting_;
    /// How many `|` enclose this place.
    std::size_t alternatives_ = 0;
};

} // namespace

std::vector<TypeSet> check_roots(Scope& scope, const std::vector<Syntax>& roots) {
    PatternChecker checker(scope, roots);
    std::vector<ElementClass> values;
    for (const Syntax& root : roots) {
        values.push_back(scope.element_classes.fresh());
        scope.definition.roots.push_back(checker.check_input(root, values.back(), true));
    }
    scope.close_patterns();
    std::vector<TypeSet> elements;
    elements.reserve(values.size());
    for (const ElementClass value : values)
        elements.push_back(scope.element_classes.elements(value));
    return elements;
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
