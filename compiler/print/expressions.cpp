#include "compiler/print/expressions.hpp"

#include "match/attributes.hpp"
#include "support/text.hpp"

namespace reweave::compiler {
namespace {

using core::Expression;
using core::Fn;
using core::Term;
using Kind = Expression::Kind;

/// How tightly a form binds, as in the grammar.
enum class Level : std::uint8_t {
    otherwise,
    conditional,
    disjunction,
    conjunction,
    comparison,
    sum,
    product,
    prefix,
    postfix
};

struct Text {
    std::string text;
    Level level = Level::postfix;
};

bool is_absent(const Expression& expression) {
    return expression.kind == Kind::literal && expression.literal.is(Term::Kind::absent);
}

class Printer {
  public:
    Printer(const core::Program& program, const std::function<std::string(core::Slot)>& variable)
        : program_(program), variable_(variable) {}

    /// In brackets if it binds less tightly than `least`.
    std::string print(const Expression& expression, Level least = Level::otherwise) {
        const Text out = form(expression);
        return (out.level < least ? cat('(', out.text, ')') : out.text) + (expression.spread ? "..." : "");
    }

  private:
    std::string all(std::span<const Expression> expressions) {
        return join(expressions, ", ", [&](const Expression& one) { return print(one); });
    }

    [[nodiscard]] std::string literal(const Term& term) const {
        if (term.is(Term::Kind::list))
            return cat('[', join(term.as_list(), ", ", [&](const Term& item) { return literal(item); }), ']');
        return term.is(Term::Kind::op) ? op_name(program_, term.as_op()) : to_string(term);
    }

    Text form(const Expression& expression) {
        const std::vector<Expression>& operands = expression.operands;
        switch (expression.kind) {
        case Kind::literal: {
            const std::string text = is_absent(expression) ? "_" : literal(expression.literal);
            return {text, text.starts_with('-') ? Level::prefix : Level::postfix};
        }
        case Kind::variable: return {variable_(expression.index)};
        case Kind::parameter: return {program_.parameters[expression.index].name};
        case Kind::builtin: return builtin(expression);
        case Kind::external: return {cat(program_.externs[expression.index].name, '(', all(operands), ')')};
        case Kind::function: return {cat(program_.functions[expression.index].name, '(', all(operands), ')')};
        case Kind::conditional: return conditional(operands);
        case Kind::otherwise:
            return {cat(print(operands[0], Level::disjunction), " ?? ", print(operands[1])), Level::otherwise};
        case Kind::provable: return {cat("provable(", all(operands), ')')};
        case Kind::list: return {cat('[', all(operands), ']')};
        case Kind::comprehension:
            return {cat('[', print(operands[1]), " for ", join(expression.slots, ", ", std::cref(variable_)), " in ",
                        print(operands[0], Level::disjunction), operands.size() > 2 ? " if " + print(operands[2]) : "",
                        ']')};
        case Kind::node: return node(expression);
        }
        return {};
    }

    Text infix(const Expression& left, std::string_view sign, const Expression& right, Level level) {
        const auto tighter = static_cast<Level>(static_cast<int>(level) + 1);
        const std::string first = print(left, level);
        return {cat(first, ' ', sign, ' ', print(right, tighter)), level};
    }

    Text conditional(const std::vector<Expression>& operands) {
        if (operands[2].literal == Term::boolean(false) && !is_absent(operands[1]))
            return infix(operands[0], "&&", operands[1], Level::conjunction);
        if (operands[1].literal == Term::boolean(true) && !is_absent(operands[2]))
            return infix(operands[0], "||", operands[2], Level::disjunction);
        return {cat("if ", print(operands[0]), " then ", print(operands[1]), " else ",
                    print(operands[2], Level::conditional)),
                Level::conditional};
    }

    /// `i:[` would begin a constraint.
    std::string bound(const Expression& expression) {
        const std::string text = is_absent(expression) ? "" : print(expression);
        return text.starts_with('[') ? cat('(', text, ')') : text;
    }

    Text builtin(const Expression& expression) {
        const std::vector<Expression>& operands = expression.operands;
        const std::string_view spelling = core::builtins()[static_cast<std::size_t>(expression.fn)].spelling;
        const auto subject = [&] { return print(operands[0], Level::postfix); };
        switch (expression.fn) {
        case Fn::equal:
        case Fn::not_equal:
        case Fn::less:
        case Fn::less_equal:
        case Fn::greater:
        case Fn::greater_equal:
        case Fn::contains: return infix(operands[0], spelling, operands[1], Level::comparison);
        case Fn::add:
        case Fn::subtract: return infix(operands[0], spelling, operands[1], Level::sum);
        case Fn::multiply:
        case Fn::divide:
        case Fn::remainder: return infix(operands[0], spelling, operands[1], Level::product);
        case Fn::negate:
        case Fn::logical_not: return {cat(spelling, print(operands[0], Level::prefix)), Level::prefix};
        case Fn::index: return {cat(subject(), '[', print(operands[1]), ']')};
        case Fn::slice: return {cat(subject(), '[', bound(operands[1]), ':', bound(operands[2]), ']')};
        case Fn::rebuild: return {cat(subject(), '[', print(operands[1]), " := ", print(operands[2]), ']')};
        case Fn::field: return {cat(subject(), '.', operands[1].literal.as_string())};
        case Fn::typed: return {subject() + print(operands[1])};
        case Fn::outline:
            return {cat("outline(", all(std::span(operands).first(2)),
                        operands.size() > 2 ? ", constants = " + print(operands[2]) : "", ')')};
        case Fn::output: {
            const bool plain = operands[1].literal.is(Term::Kind::integer) && operands[1].literal.as_int() >= 0;
            return {cat(subject(), plain ? "#" : "#(", print(operands[1]), plain ? "" : ")")};
        }
        default: break;
        }
        if (expression.fn == Fn::constant && operands[0].literal.is(Term::Kind::dtype))
            return {cat(operands[0].literal, '(', print(operands[1]), ')')};
        return {spelling.starts_with('.') ? cat(subject(), spelling) : cat(spelling, '(', all(operands), ')')};
    }

    Text node(const Expression& expression) {
        const std::vector<Expression>& operands = expression.operands;
        const std::size_t first_attribute = operands.size() - expression.names.size();
        std::vector<std::string> arguments;
        for (std::size_t i = 2; i < operands.size(); ++i)
            arguments.push_back((i < first_attribute ? "" : expression.names[i - first_attribute] + " = ") +
                                print(operands[i]));
        if (!is_absent(operands[1]))
            arguments.push_back(".." + print(operands[1]));
        return {cat(print(operands[0], Level::postfix), '(', join(arguments), ')')};
    }

    const core::Program& program_;
    const std::function<std::string(core::Slot)>& variable_;
};

} // namespace

const std::string& op_name(const core::Program& program, ir::Op op) {
    const core::CustomOp* custom = matching::find_custom(program, op);
    return custom != nullptr ? custom->name() : op.name();
}

std::string print_expression(const core::Program& program, const Expression& expression,
                             const std::function<std::string(core::Slot)>& variable) {
    return Printer(program, variable).print(expression);
}

} // namespace reweave::compiler
