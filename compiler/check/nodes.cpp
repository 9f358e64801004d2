#include "compiler/check/nodes.hpp"

#include "compiler/check/core_patterns.hpp"

namespace reweave::compiler {
namespace {

using core::Expression;
using core::Term;
using Kind = Syntax::Kind;

/// What each type variable of one new node may still be.
class NodeTypes {
  public:
    NodeTypes(Scope& scope, const schema::Schema* schema) : scope_(scope), schema_(schema) {}

    /// `position` is empty where it depends on the length of a list.
    void add_input(const StaticType& type, std::optional<std::size_t> position, Span span) {
        if (!type.is(Base::tensor) && !type.makes_constant())
            scope_.error(span, cat("an input must be a tensor or a number, but this is ", describe(type)),
                         type.base == Base::tensor ? "spread a list with '...'"
                         : type.is(Base::op)       ? "an operator is applied with its inputs in brackets"
                                                   : "");
        const schema::Parameter* formal =
            schema_ != nullptr && position ? formal_at(schema_->inputs, *position) : nullptr;
        if (formal == nullptr || !type.is(Base::tensor))
            return;
        const TypeSet needed = allowed(*formal);
        if ((needed & type.elements) == 0)
            scope_.error(span, cat("element types cannot agree: this is ", describe_elements(type.elements),
                                   ", but has to be ", describe_elements(needed)));
        else if (!formal->type_variable.empty())
            variables_[formal->type_variable] = needed & type.elements;
    }

    [[nodiscard]] StaticType result() const {
        StaticType type = Base::tensor;
        if (schema_ != nullptr && !schema_->outputs.empty())
            type.elements = allowed(schema_->outputs[0]);
        return type;
    }

  private:
    [[nodiscard]] TypeSet allowed(const schema::Parameter& formal) const {
        const auto at = variables_.find(formal.type_variable);
        return at != variables_.end() ? at->second : element_set(formal);
    }

    Scope& scope_;
    const schema::Schema* schema_;
    std::map<std::string, TypeSet> variables_;
};

Operators any_operator() {
    return {{{}, {core::OpClass::any}}, nullptr, "a tensor"};
}

/// Appends the operand that gives the operator, and tells which it may be.
std::optional<Operators> check_callee(Scope& scope, const Syntax& callee, Expression& node) {
    if (!callee.is(Kind::capitalised)) {
        node.operands.push_back(check_as(scope, callee, {Base::op}, "what is applied to inputs").expression);
        return callee.is(Kind::field) ? makers(scope, callee[0]) : any_operator();
    }
    std::optional<Operators> operators = resolve_operators(scope.context, scope.file, {callee.name, callee.span});
    if (operators && operators->schema == nullptr)
        scope.error(callee.span, cat(quote(callee.name), " is a class, but a new node needs one operator"),
                    cat("match 'r @ ", callee.name, "(..)', and write 'r.op(...)' here"));
    node.operands.push_back(
        {.literal = operators && operators->schema != nullptr ? Term::op(operators->schema->op) : Term()});
    return operators;
}

Expression check_rest(Scope& scope, const Syntax* rest) {
    if (rest == nullptr)
        return {};
    if (!rest->children.empty())
        return check_as(scope, (*rest)[0], {Base::tensor}, "what follows '..'").expression;
    scope.error(rest->span, "'..' needs a matched node to copy from", "match 'c @ Op(x, ..)', and write '..c' here");
    return {};
}

} // namespace

Typed check_node(Scope& scope, const Syntax& call) {
    Context& context = scope.context;
    Expression node{.kind = Expression::Kind::node};
    const std::optional<Operators> operators = check_callee(scope, call[0], node);
    const schema::Schema* schema = operators ? operators->schema : nullptr;
    const Arguments arguments = sort_arguments(context, call);
    if (schema != nullptr)
        check_arguments(context, *schema, arguments, call[0].span, false);
    node.operands.push_back(check_rest(scope, arguments.rest));

    NodeTypes types(scope, schema);
    std::optional<std::size_t> position = 0;
    for (const Syntax* syntax : arguments.inputs) {
        const bool spread = syntax->is(Kind::spread);
        Typed input = spread ? check_expression(scope, (*syntax)[0]) : check_or_absent(scope, *syntax);
        if (spread && !input.type.may_be_list())
            scope.error(syntax->span, cat("'...' needs a list, but this is ", describe(input.type)),
                        "'each xs' in the pattern collects a list");
        if (spread)
            position.reset();
        types.add_input(spread ? input.type.item() : input.type, position, syntax->span);
        if (position)
            ++*position;
        input.expression.spread = spread;
        node.operands.push_back(std::move(input.expression));
    }

    StaticType result = types.result();
    for (const Syntax* attribute : arguments.attributes) {
        const core::Type type = operators ? resolve_attribute(context, *operators, *attribute) : core::Type{};
        Typed value = check_or_absent(scope, (*attribute)[0]);
        check_attribute_type(context, *attribute, value.type, type);
        if (operators)
            check_attribute_word(context, *operators, *attribute, false);
        Term& literal = value.expression.literal;
        literal = convert_literal(literal, type);
        if (schema != nullptr && schema->op.is("Cast") && literal.is(Term::Kind::dtype))
            result.elements = schema::type_bit(literal.as_dtype());
        node.names.push_back(attribute->name);
        node.operands.push_back(std::move(value.expression));
    }
    return {std::move(node), std::move(result)};
}

StaticType check_tensor_arithmetic(Scope& scope, const Syntax& syntax, const std::vector<Typed>& operands) {
    NodeTypes types(scope, arithmetic_operator(syntax).schema);
    for (std::size_t i = 0; i < operands.size(); ++i)
        types.add_input(operands[i].type, i, syntax[i].span);
    return types.result();
}

Operators makers(const Scope& scope, const Syntax& syntax) {
    const std::optional<Slot> slot = syntax.is(Kind::variable) ? scope.find(syntax.name) : std::nullopt;
    for (const core::Input& root : scope.definition.roots)
        if (const std::optional<core::OpSet> set = slot ? makers_of(root.pattern, *slot) : std::nullopt) {
            if (set->ops.size() == 1 && set->classes.empty())
                return {*set, scope.context.schema_of(set->ops[0]), set->ops[0].name()};
            return {*set, nullptr, cat("the node of ", quote(syntax.name))};
        }
    return any_operator();
}

} // namespace reweave::compiler
