#include "compiler/check/declarations.hpp"

#include "compiler/check/core_patterns.hpp"
#include "compiler/check/examples.hpp"
#include "compiler/check/expressions.hpp"
#include "compiler/check/graph.hpp"
#include "compiler/check/laws.hpp"
#include "compiler/check/patterns.hpp"
#include "compiler/check/symbols.hpp"

#include <algorithm>

namespace reweave::compiler {
namespace {

using core::Expression;
using Kind = Declaration::Kind;

void check_pattern(Context& context, const Symbol& symbol, bool own) {
    const Declaration& declaration = *symbol.declaration;
    Scope scope(context, *symbol.file, declaration.name.span);
    scope.definition = {.name = declaration.name.text,
                        .doc = declaration.doc,
                        .parameter_count = static_cast<std::uint32_t>(declaration.formals.size()),
                        .reported = own && declaration.formals.empty() && !declaration.name.text.starts_with('_')};
    for (const Formal& formal : declaration.formals) {
        const Slot slot = scope.declare(formal.name, context.parameter_types[symbol.index][scope.locals.size()]);
        scope.definition.variables[slot].optional = formal.optional;
    }
    check_roots(scope, declaration.roots);
    check_clauses(scope, declaration.clauses);
    scope.finish(symbol.index);
}

/// Without a shared value, every combination of matches in the graph would have to be tried.
void check_joined(Scope& scope, const std::vector<Syntax>& syntax) {
    std::vector<std::set<Slot>> bound;
    for (const core::Input& root : scope.definition.roots) {
        bound.push_back(bound_by(root.pattern, false));
        std::erase_if(bound.back(), [&](Slot slot) {
            return scope.locals[slot].type.lists > 0 || !fits(scope.locals[slot].type, {Base::tensor});
        });
    }
    // Roots and variables are the vertices of one undirected graph.
    Edges edges(bound.size() + scope.locals.size());
    for (std::uint32_t root = 0; root < bound.size(); ++root)
        for (const Slot slot : bound[root]) {
            edges[root].push_back(bound.size() + slot);
            edges[bound.size() + slot].push_back(root);
        }
    const std::vector<std::uint32_t> component = components(edges);
    for (std::size_t root = 1; root < bound.size(); ++root)
        if (component[root] != component[0] && !scope.incomplete)
            scope.error(syntax[root].span, "this root shares no value with the first",
                        "several roots are joined by a variable that stands in each");
}

Expression check_result(Scope& scope, const Syntax& syntax, bool group, TypeSet root_elements) {
    const bool spread = syntax.is(Syntax::Kind::spread);
    if (spread != group)
        scope.error(syntax.span,
                    group ? "the replacement of a group of roots ends in '...'" : "'...' here needs a group of roots",
                    "as in 'Relu(each xs)... => Split(...)...'");
    Typed result = check_expression(scope, spread ? syntax[0] : syntax);
    const StaticType type = spread && result.type.lists > 0 ? result.type.item() : result.type;
    if (!type.is(Base::tensor) && !type.makes_constant())
        scope.error(syntax.span, cat("a replacement must be a tensor, but this is ", describe(result.type)),
                    type.is(Base::op) ? "an operator is applied with its inputs in brackets" : "");
    else if (type.is(Base::tensor) && !spread && (type.elements & root_elements) == 0)
        scope.error(syntax.span, cat("element types cannot agree: this is ", describe_elements(type.elements),
                                     ", but what it replaces is ", describe_elements(root_elements)));
    result.expression.spread = spread;
    return std::move(result.expression);
}

/// A rule, or one direction of a law.
void check_rule(Context& context, const File& file, const Declaration& declaration, bool own) {
    const std::uint32_t index = context.reserve_definition(declaration.name.span);
    Scope scope(context, file, declaration.name.span);
    scope.definition = {.name = declaration.name.text, .doc = declaration.doc};
    scope.in_law = declaration.kind == Kind::law;
    const Flags flags = read_flags(context, declaration);
    core::Rule rule{.name = declaration.name.text,
                    .doc = declaration.doc,
                    .source = std::string(declaration.span.text()),
                    .location = declaration.span.location(),
                    .level = flags.level,
                    .once = flags.once,
                    .law = scope.in_law,
                    .own = own,
                    .definition = index};

    const std::vector<Syntax>& roots = declaration.roots;
    const std::vector<TypeSet> elements = check_roots(scope, roots);
    for (const Syntax& root : roots)
        if (root.is(Syntax::Kind::spread) && roots.size() > 1)
            scope.error(root.span, "a group of roots cannot stand beside other roots");
    if (roots.size() > 1)
        check_joined(scope, roots);
    check_clauses(scope, declaration.clauses);
    const bool paired = declaration.results.size() == roots.size();
    if (!paired)
        scope.error(declaration.results.back().span, cat("this rule has ", counted(roots.size(), "root"), ", but ",
                                                         counted(declaration.results.size(), "replacement")));
    for (const Syntax& result : declaration.results)
        rule.results.push_back(check_result(scope, result, roots[0].is(Syntax::Kind::spread),
                                            paired ? elements[rule.results.size()] : all_elements));
    scope.finish(index);
    context.program.rules.push_back(std::move(rule));
}

void check_equation(Context& context, const Symbol& symbol, bool own) {
    const Declaration& law = *symbol.declaration;
    const std::vector<Declaration> usable = directions(context, *symbol.file, law);
    for (const Declaration& direction : usable)
        check_rule(context, *symbol.file, direction, own);
    if (!usable.empty())
        return;
    // Checking it as written says why, unless that is only a source which is a bare variable.
    const std::size_t errors = context.diagnostics.error_count();
    check_rule(context, *symbol.file, law, own);
    if (context.diagnostics.error_count() == errors)
        context.diagnostics.error(
            law.name.span, cat("the law ", quote(law.name.text), " can be used in neither direction"),
            "a direction needs a source that is no bare variable, and binds every variable of its target");
}

/// The same law may be stated twice, by a file and by one that it imports; its lowest level counts.
void check_operator_laws(Context& context, const Symbol& symbol, bool own) {
    for (const OperatorLaw& law : context.laws) {
        if (law.declaration != symbol.declaration)
            continue;
        const auto overrides = [&](const OperatorLaw& other) {
            return other.op == law.op && other.associative == law.associative &&
                   std::pair(other.level, &other) < std::pair(law.level, &law);
        };
        if (std::any_of(context.laws.begin(), context.laws.end(), overrides))
            continue;
        const std::vector<Declaration> rules = operator_law_directions(*law.declaration, {law.op.name(), law.span});
        if (const Symbol* other = context.find(Space::rule, rules[0].name.text, *symbol.file))
            context.diagnostics.error(other->declaration->name.span, cat("duplicate name ", quote(rules[0].name.text)),
                                      cat("it names the law at ", law.span.location()));
        for (const Declaration& direction : rules)
            check_rule(context, *symbol.file, direction, own);
    }
}

void check_op(Context& context, const Symbol& symbol) {
    const Declaration& declaration = *symbol.declaration;
    core::CustomOp& op = context.program.ops[symbol.index];
    Scope scope(context, *symbol.file, declaration.name.span);
    for (const std::string& input : op.inputs)
        scope.declare({input, scope.span}, Base::tensor);
    for (const core::Parameter& attribute : op.attributes)
        scope.declare({attribute.name, scope.span}, attribute.type);
    if (!declaration.results.empty()) {
        op.body = check_as(scope, declaration.results[0], {Base::tensor}, "the body of an operator").expression;
    } else {
        op.like = std::find(op.inputs.begin(), op.inputs.end(), declaration.like.text) - op.inputs.begin();
        if (op.like == op.inputs.size())
            scope.error(declaration.like.span,
                        cat(declaration.name.text, " has no input ", quote(declaration.like.text)),
                        suggest(declaration.like.text, op.inputs));
    }
    op.slot_count = scope.locals.size();
}

void find_custom_ops(const Context& context, const Expression& expression, std::vector<std::uint32_t>& out) {
    if (expression.literal.is(core::Term::Kind::op) && !expression.literal.as_op().domain().empty())
        out.push_back(context.schema_of(expression.literal.as_op()) - context.custom_schemas.data());
    for (const Expression& operand : expression.operands)
        find_custom_ops(context, operand, out);
}

void check_op_cycles(Context& context, const std::vector<Symbol>& symbols) {
    Edges edges(context.program.ops.size());
    for (std::size_t i = 0; i < edges.size(); ++i)
        if (const std::optional<Expression>& body = context.program.ops[i].body)
            find_custom_ops(context, *body, edges[i]);
    const std::vector<std::uint32_t> component = components(edges);
    for (const Symbol& symbol : symbols)
        for (const std::uint32_t used : symbol.is(Kind::op) ? edges[symbol.index] : std::vector<std::uint32_t>())
            if (component[used] == component[symbol.index])
                context.diagnostics.error(
                    symbol.declaration->name.span,
                    cat("the operator ", quote(symbol.declaration->name.text), " is defined in terms of itself"),
                    "a declared name hides the standard operator of that name");
}

void check_declaration(Context& context, const Symbol& symbol, bool own) {
    const Declaration& declaration = *symbol.declaration;
    switch (declaration.kind) {
    case Kind::pattern: check_pattern(context, symbol, own); break;
    case Kind::rule: check_rule(context, *symbol.file, declaration, own); break;
    case Kind::op: check_op(context, symbol); break;
    case Kind::example: check_example(context, symbol); break;
    case Kind::law:
        if (declaration.members.empty())
            check_equation(context, symbol, own);
        else
            check_operator_laws(context, symbol, own);
        break;
    default: break;
    }
}

} // namespace

void check_declarations(Context& context, const std::vector<Symbol>& symbols, const File& main) {
    // Examples last, when the names of all laws are known.
    for (const bool examples : {false, true})
        for (const Symbol& symbol : symbols) {
            if (symbol.is(Kind::example) != examples || context.diagnostics.full())
                continue;
            try {
                check_declaration(context, symbol, symbol.file == &main);
            } catch (const Abandoned&) {
                continue; // it has been reported, and its definition stays empty
            }
        }
    check_op_cycles(context, symbols);
}

} // namespace reweave::compiler
