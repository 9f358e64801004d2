#include "compiler/check/examples.hpp"

#include "compiler/check/expressions.hpp"
#include "compiler/check/symbols.hpp"

namespace reweave::compiler {
namespace {

using core::Term;
using Kind = Syntax::Kind;

core::Example::TypedInput read_input(Scope& scope, const Syntax& syntax) {
    core::Example::TypedInput input{.name = syntax[0].name, .constant = syntax.constant};
    input.dtype = parse_dtype(syntax.name).value_or(syntax.name == "int" ? DType::i64 : DType::f32);
    if (syntax.children.size() == 1) {
        if (!syntax.scalar)
            scope.error(syntax.span, cat("the input ", quote(input.name), " needs a shape"),
                        "as in 'f32[2, 3]', or 'f32[]' for rank 0");
        return input;
    }
    for (const Syntax& dim : syntax[1].children) {
        if (dim.is(Kind::variable))
            input.dims.push_back(Term::string(dim.name));
        else if (dim.literal.is(Term::Kind::integer) && dim.literal.as_int() >= 0)
            input.dims.push_back(dim.literal);
        else
            scope.error(dim.span, "a dimension of an example is a whole number or a name");
    }
    return input;
}

/// They take the first slots, in order of appearance.
void declare_inputs(Scope& scope, const Syntax& syntax, core::Example& example) {
    if (!syntax.is(Kind::constrained) || !syntax[0].is(Kind::variable)) {
        for (const Syntax& child : syntax.children)
            declare_inputs(scope, child, example);
        return;
    }
    core::Example::TypedInput input = read_input(scope, syntax);
    if (const std::optional<Slot> slot = scope.find(input.name)) {
        const core::Example::TypedInput& first = example.inputs[*slot];
        if (first.dtype != input.dtype || first.dims != input.dims || first.constant != input.constant)
            scope.error(syntax.span, cat("the input ", quote(input.name), " already has another type"));
        return;
    }
    StaticType type = Base::tensor;
    type.elements = schema::type_bit(input.dtype);
    scope.declare({input.name, syntax.span}, type);
    example.inputs.push_back(std::move(input));
}

/// The rules of `law commutative` and `law associative` have names but no declarations.
void check_rule_name(Scope& scope, const Name& name) {
    if (scope.context.find(Space::rule, name.text, scope.file) != nullptr)
        return;
    for (const core::Rule& rule : scope.context.program.rules)
        if (rule.law && rule.name == name.text)
            return;
    scope.error(name.span, cat("unknown rule ", quote(name.text)),
                scope.context.hint(Space::rule, name.text, scope.file));
}

} // namespace

void check_example(Context& context, const Symbol& symbol) {
    const Declaration& declaration = *symbol.declaration;
    Scope scope(context, *symbol.file, declaration.name.span);
    scope.in_example = true;
    check_rule_name(scope, declaration.name);
    core::Example example{declaration.name.text, declaration.span.location()};
    for (const Syntax& result : declaration.results)
        declare_inputs(scope, result, example);
    for (const Syntax& result : declaration.results)
        example.results.push_back(check_as(scope, result, {Base::tensor}, "an example").expression);
    example.slot_count = scope.locals.size();
    context.program.examples.push_back(std::move(example));
}

void check_test(Context& context, const Symbol& symbol, bool own) {
    const Declaration& declaration = *symbol.declaration;
    Scope scope(context, *symbol.file, declaration.name.span);
    scope.in_example = true;
    core::Test test{{declaration.name.text, declaration.span.location()}};
    if (!declaration.flags.empty())
        test.level = read_flags(context, declaration).level;
    for (const Syntax& root : declaration.roots)
        declare_inputs(scope, root, test.given);
    for (const Syntax& root : declaration.roots)
        test.given.results.push_back(check_as(scope, root, {Base::tensor}, "a graph").expression);
    for (const Syntax& result : declaration.results)
        test.expected.push_back(check_as(scope, result, {Base::tensor}, "a graph").expression);
    if (test.expected.size() != test.given.results.size())
        scope.error(declaration.results.back().span, cat("this test has ", counted(test.given.results.size(), "output"),
                                                         " on the left, but ", test.expected.size(), " on the right"));
    test.given.slot_count = scope.locals.size();
    if (own)
        context.program.tests.push_back(std::move(test));
}

} // namespace reweave::compiler
