#include "compiler/check/routines.hpp"

#include "compiler/check/expressions.hpp"
#include "compiler/check/graph.hpp"

#include <algorithm>

namespace reweave::compiler {
namespace {

using core::Expression;
using Kind = Declaration::Kind;

/// One output after `=` or `->`.
Expression check_output(Scope& scope, const Syntax& syntax) {
    if (syntax.is(Syntax::Kind::wildcard))
        return {};
    if (syntax.is(Syntax::Kind::like))
        return check_as(scope, syntax[0], {Base::tensor}, "what follows 'like'").expression;
    if (!syntax.is(Syntax::Kind::typed))
        return check_as(scope, syntax, {Base::tensor}, "the meaning of an output").expression;
    std::vector<Typed> parts;
    parts.push_back(check_as(scope, syntax[0], {Base::dtype}, "an element type"));
    parts.push_back(check_as(scope, syntax[1], {Base::integer, 1}, "a shape"));
    return builtin_expression(core::Fn::typed, std::move(parts), Base::tensor).expression;
}

/// Which operators and `fn`s refer to which. The operators are the first vertices.
class References {
  public:
    explicit References(const Context& context)
        : edges(context.program.ops.size() + context.program.functions.size()), context_(context) {
        const core::Program& program = context.program;
        for (std::size_t i = 0; i < edges.size(); ++i) {
            const auto note = [&](const Expression& part) { add(part, edges[i]); };
            if (i >= program.ops.size())
                core::for_each_part_of(program.functions[i - program.ops.size()].body, note);
            else if (const core::CustomOp& op = program.ops[i]; op.foreign)
                core::for_each_part_of(op.foreign->meaning, note);
            else if (op.body)
                core::for_each_part(*op.body, note);
        }
    }

    void add(ir::Op op, std::vector<std::uint32_t>& out) const {
        if (const auto at = context_.custom_indexes.find(op.index()); at != context_.custom_indexes.end())
            out.push_back(at->second);
    }

    /// Only what the part itself names.
    void add(const Expression& part, std::vector<std::uint32_t>& out) const {
        if (part.kind == Expression::Kind::function)
            out.push_back(context_.program.ops.size() + part.index);
        if (part.literal.is(core::Term::Kind::op))
            add(part.literal.as_op(), out);
    }

    void add(const core::Pattern& pattern, std::vector<std::uint32_t>& out) const {
        for (const ir::Op op : pattern.ops.ops)
            add(op, out);
        for (const core::Input& input : pattern.inputs)
            add(input.pattern, out);
    }

    Edges edges;

  private:
    const Context& context_;
};

/// Every part of every expression outside operators and `fn`s.
template <class Visit> void for_each_outer_part(core::Program& program, const Visit& visit) {
    const auto visit_all = [&](std::vector<Expression>& expressions) {
        for (Expression& expression : expressions)
            core::for_each_part(expression, visit);
    };
    for (core::Definition& definition : program.definitions)
        for (core::Step& step : definition.steps)
            core::for_each_part(step.expression, visit);
    for (core::Rule& rule : program.rules)
        visit_all(rule.results);
    for (core::Example& example : program.examples)
        visit_all(example.results);
    for (core::Test& test : program.tests) {
        visit_all(test.given.results);
        visit_all(test.expected);
    }
}

/// By vertex of `References`.
std::vector<bool> find_used(Context& context, const Unit& unit) {
    core::Program& program = context.program;
    const References references(context);
    std::vector<std::uint32_t> pending;
    for (const auto& [file, declaration] : unit.entries) {
        const bool is_op = declaration.kind == Kind::op;
        if ((is_op || declaration.kind == Kind::function) && (!file->shipped || (is_op && !declaration.is_extern)))
            pending.push_back(
                (is_op ? 0 : program.ops.size()) +
                context.find(is_op ? Space::capitalised : Space::function, declaration.name.text, *file)->index);
    }
    for (const core::Definition& definition : program.definitions)
        for (const core::Input& root : definition.roots)
            references.add(root.pattern, pending);
    for_each_outer_part(program, [&](const Expression& part) {
        references.add(part, pending);
        for (const core::Term& item :
             part.literal.is(core::Term::Kind::list) ? part.literal.as_list() : core::Term::List())
            references.add(Expression{.literal = item}, pending); // a class
    });
    std::vector<bool> used(references.edges.size());
    while (!pending.empty()) {
        const std::uint32_t next = pending.back();
        pending.pop_back();
        if (!used[next])
            pending.insert(pending.end(), references.edges[next].begin(), references.edges[next].end());
        used[next] = true;
    }
    return used;
}

} // namespace

void check_op(Context& context, const Symbol& symbol) {
    const Declaration& declaration = *symbol.declaration;
    core::CustomOp& op = context.program.ops[symbol.index];
    Scope scope(context, *symbol.file, declaration.name.span);
    for (const Formal& formal : declaration.formals)
        if (!formal.type)
            scope.declare(formal.name, {Base::tensor, formal.variadic ? 1U : 0U});
    auto attribute = op.attributes.begin();
    for (const Formal& formal : declaration.formals)
        if (formal.type)
            scope.declare(formal.name, attribute++->type);
    if (op.foreign) {
        check_clauses(scope, declaration.clauses);
        std::vector<Expression> results;
        results.reserve(declaration.results.size());
        for (const Syntax& result : declaration.results)
            results.push_back(check_output(scope, result));
        op.foreign->meaning = scope.finish(std::move(results));
        return;
    }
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

void check_fn(Context& context, const Symbol& symbol) {
    const Declaration& declaration = *symbol.declaration;
    core::Function& function = context.program.functions[symbol.index];
    Scope scope(context, *symbol.file, declaration.name.span);
    for (std::size_t i = 0; i < function.arguments.size(); ++i)
        scope.declare(declaration.formals[i].name, function.arguments[i].type);
    check_clauses(scope, declaration.clauses);
    function.body = scope.finish(std::vector{
        check_as(scope, declaration.results[0], function.result, cat("the result of ", function.name)).expression});
}

void check_op_cycles(Context& context, const std::vector<Symbol>& symbols) {
    const Edges edges = References(context).edges;
    const std::vector<std::uint32_t> component = components(edges);
    for (const Symbol& symbol : symbols)
        for (const std::uint32_t used : symbol.is(Kind::op) ? edges[symbol.index] : std::vector<std::uint32_t>())
            if (component[used] == component[symbol.index])
                context.diagnostics.error(
                    symbol.declaration->name.span,
                    cat("the operator ", quote(symbol.declaration->name.text), " is defined in terms of itself"),
                    "a declared name hides the standard operator of that name");
}

void drop_unused_shipped(Context& context, const Unit& unit) {
    core::Program& program = context.program;
    const std::vector<bool> used = find_used(context, unit);
    std::vector<core::CustomOp> ops;
    std::vector<core::Function> functions;
    std::vector<std::uint32_t> numbers;
    for (std::size_t i = 0; i < program.functions.size(); ++i) {
        numbers.push_back(functions.size());
        if (used[program.ops.size() + i])
            functions.push_back(std::move(program.functions[i]));
    }
    for (std::size_t i = 0; i < program.ops.size(); ++i)
        if (used[i] && context.custom_indexes.at(program.ops[i].op.index()) == i)
            ops.push_back(std::move(program.ops[i]));

    const auto renumber = [&](Expression& part) {
        if (part.kind == Expression::Kind::function)
            part.index = numbers[part.index];
    };
    for_each_outer_part(program, renumber);
    for (core::Function& function : functions)
        core::for_each_part_of(function.body, renumber);
    for (core::CustomOp& op : ops) {
        if (op.foreign)
            core::for_each_part_of(op.foreign->meaning, renumber);
        if (op.body)
            core::for_each_part(*op.body, renumber);
    }
    program.ops = std::move(ops);
    program.functions = std::move(functions);
}

} // namespace reweave::compiler
