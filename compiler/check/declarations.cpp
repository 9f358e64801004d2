#include "compiler/check/declarations.hpp"

#include "compiler/check/core_patterns.hpp"
#include "compiler/check/examples.hpp"
#include "compiler/check/expressions.hpp"
#include "compiler/check/graph.hpp"
#include "compiler/check/laws.hpp"
#include "compiler/check/patterns.hpp"
#include "compiler/check/routines.hpp"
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
    if (is_region(declaration.roots[0]) && !declaration.formals.empty())
        scope.error(declaration.name.span, "a pattern that is a region has no parameters");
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

bool is_outline(const Syntax& syntax) {
    return syntax.is(Syntax::Kind::call) && syntax[0].is(Syntax::Kind::variable) && syntax[0].name == "outline";
}

/// Reports replacements that cannot stand for the outputs of a whole node, one by one.
void check_output_count(Scope& scope, const Syntax& outputs, const std::vector<Syntax>& results) {
    const auto is_spread = [](const Syntax& item) { return item.is(Syntax::Kind::spread); };
    if (std::ranges::any_of(results, is_spread) || (results.size() == 1 && is_outline(results[0])))
        return;
    if (std::ranges::any_of(outputs.children, is_spread))
        scope.error(results.back().span, "the replacement of any number of outputs ends in '...'",
                    "as in '(each parts...) @ Split(..) => [Relu(p) for p in outputs(..)]...'");
    else if (results.size() != outputs.children.size())
        scope.error(results.back().span, cat("this rule binds ", counted(outputs.children.size(), "output"),
                                             ", but has ", counted(results.size(), "replacement")));
}

Expression check_result(Scope& scope, const Syntax& syntax, bool group, TypeSet root_elements) {
    const bool spread = syntax.is(Syntax::Kind::spread);
    if (scope.definition.extent == core::Extent::node && syntax.is(Syntax::Kind::wildcard))
        return {}; // for an output that must be absent
    if (spread != group && scope.definition.extent == core::Extent::values)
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
                    .definition = index,
                    .copies = flags.copies,
                    .phase = declaration.phase};

    const std::vector<Syntax>& roots = declaration.roots;
    const std::vector<TypeSet> elements = check_roots(scope, roots);
    for (const Syntax& root : roots) {
        const bool is_group = root.is(Syntax::Kind::spread);
        if (is_group && roots.size() > 1)
            scope.error(root.span, "a group of roots cannot stand beside other roots");
        else if (bound_outputs(is_group ? root[0] : root) != nullptr && (is_group || roots.size() > 1))
            scope.error(root.span, "a whole node is the only root of its rule");
    }
    const Syntax* outputs = roots.size() == 1 ? bound_outputs(roots[0]) : nullptr;
    if (outputs != nullptr)
        scope.definition.extent = core::Extent::node;
    if (scope.in_law && scope.definition.extent != core::Extent::values)
        scope.error(roots[0].span, "only a rule can replace a region or a whole node");
    if (roots.size() > 1)
        check_joined(scope, roots);
    check_clauses(scope, declaration.clauses);
    const bool paired = outputs == nullptr && declaration.results.size() == roots.size();
    if (outputs != nullptr)
        check_output_count(scope, *outputs, declaration.results);
    else if (!paired && !(declaration.results.size() == 1 && is_outline(declaration.results[0])))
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

void check_declaration(Context& context, const Symbol& symbol, bool own) {
    const Declaration& declaration = *symbol.declaration;
    switch (declaration.kind) {
    case Kind::pattern: check_pattern(context, symbol, own); break;
    case Kind::rule: check_rule(context, *symbol.file, declaration, own); break;
    case Kind::op: check_op(context, symbol); break;
    case Kind::function: check_fn(context, symbol); break;
    case Kind::example: check_example(context, symbol); break;
    case Kind::test: check_test(context, symbol, own); break;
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
