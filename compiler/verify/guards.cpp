#include "compiler/verify/guards.hpp"

#include "match/interpreter.hpp"
#include "match/refusal.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

namespace reweave::verify {
namespace {

using core::Expression;
using core::Fn;
using Kind = Expression::Kind;

constexpr std::int64_t large_size = 100, longest = 1 << 24;

template <class T> void add_once(std::vector<T>& items, const T& item) {
    if (std::ranges::find(items, item) == items.end())
        items.push_back(item);
}

bool is_call(const Expression& expression, Fn fn) {
    return expression.kind == Kind::builtin && expression.fn == fn;
}

/// What a sum or a product of integer literals, such as `1024 * 1024`, comes to.
std::optional<double> literal_size(const Expression& expression) {
    if (expression.kind == Kind::literal)
        return expression.literal.is_number() ? std::optional(expression.literal.as_real()) : std::nullopt;
    if (!is_call(expression, Fn::multiply) && !is_call(expression, Fn::add))
        return std::nullopt;
    const std::optional<double> a = literal_size(expression.operands[0]), b = literal_size(expression.operands[1]);
    return a && b ? std::optional(expression.fn == Fn::add ? *a + *b : *a * *b) : std::nullopt;
}

class Miner {
  public:
    explicit Miner(const core::Program& program) : program_(program) {}

    Hints mine(const core::Rule& rule) && {
        definitions_.push_back(rule.definition);
        for (std::size_t next = 0; next < definitions_.size(); ++next) { // each is added once
            const core::Definition& definition = program_.definitions[definitions_[next]];
            current_ = &definition;
            for (const core::Input& root : definition.roots)
                visit(root.pattern);
            for (const core::Step& step : definition.steps)
                visit(step.expression, false);
        }
        current_ = &program_.definitions[rule.definition];
        for (const Expression& result : rule.results)
            visit(result, false);
        hints_.needs_room |= std::ranges::any_of(hints_.sizes, [](std::int64_t size) { return size >= large_size; });
        return std::move(hints_);
    }

  private:
    /// An integer variable may be a dimension, or be computed from some.
    [[nodiscard]] bool reads_shape(const Expression& expression) const {
        if (expression.kind == Kind::variable)
            return current_->variables[expression.index].type.base == core::Type::Base::integer;
        return is_call(expression, Fn::shape) ||
               std::ranges::any_of(expression.operands, [&](const Expression& part) { return reads_shape(part); });
    }

    void add_length(double size) {
        if (size >= large_size && size <= longest)
            add_once(hints_.lengths, static_cast<std::int64_t>(size));
    }

    void visit(const Term& term, bool is_size) {
        if (is_size && term.is_number())
            add_length(term.as_real());
        if (term.is_number())
            add_once(hints_.numbers, term.as_real());
        if (is_size && term.is(Term::Kind::integer) && term.as_int() >= 4 && term.as_int() <= 65536)
            add_once(hints_.sizes, term.as_int());
        if (term.is(Term::Kind::dtype) && is_plain(term.as_dtype()))
            add_once(hints_.types, term.as_dtype());
        if (term.is(Term::Kind::string))
            add_once(hints_.words, term.as_string());
        if (term.is(Term::Kind::list))
            for (const Term& item : term.as_list())
                visit(item, is_size);
    }

    void visit(const core::Pattern& pattern) {
        visit(pattern.literal, false);
        if (std::has_single_bit(pattern.types))
            visit(Term::dtype(static_cast<DType>(std::countr_zero(pattern.types))), false);
        for (const core::Operand& dim : pattern.dims.value_or(std::vector<core::Operand>()))
            hints_.needs_room |= dim.literal.is(Term::Kind::integer) && dim.literal.as_int() >= large_size;
        if (pattern.kind == core::Pattern::Kind::call)
            add_once(definitions_, pattern.definition);
        for (const core::Pattern::Attribute& attribute : pattern.attributes)
            visit(attribute.operand.literal, false);
        for (const core::Input& input : pattern.inputs)
            visit(input.pattern);
    }

    void visit(const Expression& expression, bool is_size) {
        visit(expression.kind == Kind::parameter ? program_.parameters[expression.index].fallback : expression.literal,
              is_size);
        hints_.reads_ranges |=
            is_call(expression, Fn::lowest) || is_call(expression, Fn::highest) || is_call(expression, Fn::lossless);
        hints_.reads_uses |= is_call(expression, Fn::uses) || is_call(expression, Fn::is_output);
        hints_.reads_rank |= is_call(expression, Fn::rank) || is_call(expression, Fn::len);
        if (is_size)
            add_length(literal_size(expression).value_or(0));
        hints_.reads_constancy |= is_call(expression, Fn::is_const);
        hints_.reads_opset |= is_call(expression, Fn::opset);
        hints_.reads_table |= expression.kind == Kind::parameter &&
                              program_.parameters[expression.index].type.base == core::Type::Base::table;
        if (is_call(expression, Fn::equal) && expression.operands[1].literal.is(Term::Kind::op))
            add_once(hints_.ops, expression.operands[1].literal.as_op());
        const bool is_test = expression.kind == Kind::builtin && expression.fn <= Fn::greater_equal;
        const bool of_sizes = is_call(expression, Fn::remainder) || (is_test && reads_shape(expression));
        for (const Expression& operand : expression.operands)
            visit(operand, of_sizes);
    }

    const core::Program& program_;
    std::vector<std::uint32_t> definitions_;
    const core::Definition* current_ = nullptr;
    Hints hints_;
};

class Assessor {
  public:
    Assessor(const core::Definition& definition, matching::Scope& scope, Random& random)
        : definition_(definition), scope_(scope), random_(random) {}

    Assessment run() && {
        for (const core::Step& step : definition_.steps) {
            result_.failed = &step;
            try {
                if (!(step.slot == core::no_slot ? holds(step.expression) : matching::run_step(step, scope_)))
                    return std::move(result_);
            } catch (const matching::Refusal&) {
                return std::move(result_);
            }
        }
        result_.failed = nullptr;
        return std::move(result_);
    }

  private:
    Term value(const Expression& expression) { return matching::evaluate(expression, scope_); }

    static bool is_truth(const Expression& expression, bool truth) {
        return expression.kind == Kind::literal && expression.literal == Term::boolean(truth);
    }

    /// Through `let`; each names only earlier ones.
    [[nodiscard]] const Expression& unfolded(const Expression& expression) const {
        for (const core::Step& step : definition_.steps)
            if (expression.kind == Kind::variable && step.slot == expression.index)
                return unfolded(step.expression);
        return expression; // NOLINT(bugprone-return-const-ref-from-parameter): all belong to the program
    }

    bool holds(const Expression& written) {
        const Expression& condition = unfolded(written);
        const auto& parts = condition.operands;
        if (condition.kind == Kind::conditional && is_truth(parts[2], false))
            return holds(parts[0]) && holds(parts[1]);
        if (value(written).as_bool()) {
            ++result_.passed;
            return true;
        }
        if (condition.kind == Kind::conditional)
            holds(parts[is_truth(parts[1], true) ? random_.pick({0, 2}) : value(parts[0]).as_bool() ? 1 : 2]);
        else if (condition.kind == Kind::provable)
            holds(parts[0]);
        else if (condition.kind == Kind::builtin && parts.size() == 2)
            mend(condition.fn, parts[0], parts[1]);
        return false;
    }

    /// `limit`, or just past it in `direction`.
    static Term past(const Term& limit, int direction) {
        if (direction == 0 || !limit.is_number())
            return limit;
        if (!limit.is(Term::Kind::real))
            return Term::dim(limit.as_dim() + direction);
        // Near enough to show a bound that is slightly wrong, and far enough to survive rounding to f32.
        return Term::real(limit.as_real() + direction * std::max(0x1p-6, std::abs(limit.as_real()) * 0x1p-12));
    }

    void mend(Fn fn, const Expression& left, const Expression& right) {
        if (fn == Fn::contains) {
            if (const Term options = value(right); options.is(Term::Kind::list) && !options.as_list().empty())
                pin(left, options.as_list()[random_.below(options.as_list().size())]);
            return;
        }
        if (fn != Fn::equal && fn != Fn::same && fn != Fn::near && fn != Fn::less && fn != Fn::less_equal &&
            fn != Fn::greater && fn != Fn::greater_equal)
            return;
        // `abs(e) < tolerance` holds best at 0.
        if (is_call(unfolded(left), Fn::abs) && (fn == Fn::less || (fn == Fn::less_equal && random_.below(2) == 0)))
            return pin(left, Term::integer(0));
        const int direction = fn == Fn::less ? -1 : fn == Fn::greater ? 1 : 0;
        const bool right_first = random_.below(2) == 0;
        for (const bool at_right : {right_first, !right_first})
            if (!result_.repair)
                pin(at_right ? right : left, past(value(at_right ? left : right), at_right ? -direction : direction));
    }

    void pin_variable(const Expression& written, Pin::Aspect aspect, const Term& term, std::string attribute = {}) {
        const Expression& variable = unfolded(written);
        if (variable.kind == Kind::variable && variable.index < definition_.row_width && !term.is(Term::Kind::value))
            result_.repair = Pin{variable.index, 0, aspect, term, std::move(attribute)};
    }

    /// Works inwards to a variable that would make `written` equal `term`.
    void pin(const Expression& written, const Term& term) {
        const Expression& target = unfolded(written);
        if (target.kind != Kind::builtin || target.operands.empty())
            return pin_variable(target, Pin::Aspect::value, term);
        const Expression& subject = target.operands[0];
        switch (target.fn) {
        case Fn::value:
        case Fn::ints:
        case Fn::floats:
        case Fn::sort:
        case Fn::to_float:
        case Fn::abs:
        case Fn::axes: return pin(subject, term);
        case Fn::shape: return pin_variable(subject, Pin::Aspect::shape, term);
        case Fn::dtype: return pin_variable(subject, Pin::Aspect::dtype, term);
        case Fn::field:
            return pin_variable(subject, Pin::Aspect::attribute, term, value(target.operands[1]).as_string());
        case Fn::index: return pin_item(subject, value(target.operands[1]).as_int(), term);
        case Fn::slice: return pin_slice(target, term);
        case Fn::multiply:
        case Fn::divide:
        case Fn::subtract:
        case Fn::add: return pin_operand(target, term);
        case Fn::negate: return pin(subject, Term::real(-term.as_real()));
        case Fn::lowest:
        case Fn::highest: return pin(subject, term);
        default: return;
        }
    }

    void pin_item(const Expression& list, std::int64_t index, const Term& term) {
        Term::List items = value(list).as_list();
        items[index < 0 ? index + std::ssize(items) : index] = term; // in range: the guard has just read it
        pin(list, Term::list(std::move(items)));
    }

    void pin_slice(const Expression& slice, const Term& term) {
        Term::List items = value(slice.operands[0]).as_list();
        const Term from = value(slice.operands[1]);
        std::int64_t start = from.is(Term::Kind::absent) ? 0 : from.as_int();
        start += start < 0 ? std::ssize(items) : 0;
        if (start < 0 || start > std::ssize(items) - std::ssize(term.as_list()))
            return;
        std::ranges::copy(term.as_list(), items.begin() + start);
        pin(slice.operands[0], Term::list(std::move(items)));
    }

    void pin_operand(const Expression& operation, const Term& term) {
        const auto& parts = operation.operands;
        const std::size_t side = parts[0].kind == Kind::literal   ? 1
                                 : parts[1].kind == Kind::literal ? 0
                                                                  : random_.below(2);
        const double other = value(parts[1 - side]).as_real(), result = term.as_real();
        double solution = operation.fn == Fn::add ? result - other : result / other;
        if (operation.fn == Fn::subtract)
            solution = side == 0 ? result + other : other - result;
        else if (operation.fn == Fn::divide)
            solution = side == 0 ? result * other : other / result;
        if (!std::isfinite(solution))
            return;
        const bool is_whole = std::abs(solution) < 0x1p53 && solution == std::floor(solution);
        pin(parts[side], is_whole ? Term::integer(static_cast<std::int64_t>(solution)) : Term::real(solution));
    }

    const core::Definition& definition_;
    matching::Scope& scope_;
    Random& random_;
    Assessment result_;
};

} // namespace

Hints mine_hints(const core::Program& program, const core::Rule& rule) {
    return Miner(program).mine(rule);
}

Assessment assess(const core::Definition& definition, matching::Scope& scope, Random& random) {
    return Assessor(definition, scope, random).run();
}

} // namespace reweave::verify
