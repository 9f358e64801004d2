#include "compiler/verify/prove.hpp"

#include "compiler/verify/theory.hpp"
#include "schema/schema.hpp"
#include "support/text.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <numeric>

namespace reweave::verify {
namespace {

using core::Expression;
using core::Fn;
using core::Pattern;

/// The rule is not elementwise arithmetic in one element type.
struct Unprovable {};
/// The rule never applies at this element type.
struct Inapplicable {};

constexpr std::size_t max_cases = 16;

struct Operand {
    Symbol symbol;
    bool logical = false;
    /// Operands of one family provably have one element type; a number has none.
    std::optional<std::size_t> family = {};
};

std::string_view operator_of(Fn fn) {
    switch (fn) {
    case Fn::add: return "Add";
    case Fn::subtract: return "Sub";
    case Fn::multiply: return "Mul";
    case Fn::divide: return "Div";
    case Fn::negate: return "Neg";
    case Fn::equal:
    case Fn::near: return "Equal";
    case Fn::less: return "Less";
    case Fn::less_equal: return "LessOrEqual";
    case Fn::greater: return "Greater";
    case Fn::greater_equal: return "GreaterOrEqual";
    default: return {};
    }
}

bool is_call(const Expression& expression, Fn fn) {
    return expression.kind == Expression::Kind::builtin && expression.fn == fn;
}

/// States a rule for one element type and one choice among its alternatives.
class Statement {
  public:
    /// `choice` has a digit for each `either` that is met, in the base of its alternatives.
    Statement(const core::Definition& definition, DType type, bool bitwise, std::size_t choice)
        : definition_(definition), type_(type), theory_(type, bitwise), choice_(choice) {}

    std::string question(const core::Rule& rule) {
        const Operand left = match(definition_.roots[0].pattern, std::nullopt);
        for (const core::Step& step : definition_.steps)
            if (step.slot == core::no_slot)
                assume(step.expression);
        const Operand right = build(rule.results[0], left.logical);
        join(left.family, right.family);
        if (std::ranges::count(families_, 0) != std::ssize(families_))
            throw Unprovable();
        const std::string equal = theory_.same(left.symbol, right.symbol, left.logical);
        const std::string &before = left.symbol.defined, &after = right.symbol.defined;
        const std::string claim = !is_float(type_) ? cat("(=> ", before, " (and ", after, ' ', equal, "))")
                                  : rule.level == Numerics::fast
                                      ? cat("(=> (and ", before, ' ', after, ") ", equal, ')')
                                      : cat("(and (= ", before, ' ', after, ") (=> ", before, ' ', equal, "))");
        std::vector<std::string> shown;
        shown.reserve(unknowns.size());
        for (const core::Slot slot : unknowns)
            shown.push_back(variables_.at(slot).symbol.value);
        return theory_.question(claim, shown);
    }

    /// The variables that stand for any number.
    std::vector<core::Slot> unknowns;
    /// How many choices there are, as far as this one shows.
    std::size_t cases = 1;

  private:
    std::optional<std::size_t> join(std::optional<std::size_t> a, std::optional<std::size_t> b) {
        if (a && b) {
            const std::size_t low = std::min(families_[*a], families_[*b]);
            const std::size_t high = std::max(families_[*a], families_[*b]);
            std::ranges::replace(families_, high, low);
        }
        return a ? a : b;
    }

    Operand unknown(bool logical) {
        if (logical)
            return {theory_.unknown(true), true};
        families_.push_back(families_.size());
        return {theory_.unknown(false), false, families_.size() - 1};
    }

    [[nodiscard]] Operand number(const Term& term, bool logical) const {
        if (!term.is_number() && !term.is(Term::Kind::boolean))
            throw Unprovable();
        const double value = term.is_number() ? term.as_real() : static_cast<double>(term.as_bool());
        const std::optional<Symbol> symbol =
            logical ? Theory(DType::boolean, false).number(value) : theory_.number(value);
        if (symbol)
            return {*symbol, logical};
        if (is_float(type_) || std::abs(value) > 0x1p53)
            throw Unprovable();
        throw Inapplicable();
    }

    static bool takes_logic(std::string_view op, std::size_t index) {
        return is_logic(op) || (op == "Where" && index == 0);
    }

    Operand apply(const std::string& op, const std::vector<Operand>& operands) {
        const schema::Schema* form = schema::find(ir::Op(op.starts_with("Shift") ? "BitShift" : op));
        if (form == nullptr || form->inputs.empty())
            throw Unprovable();
        if (!is_logic(op) && (form->inputs[op == "Where" ? 1 : 0].types & schema::type_bit(type_)) == 0)
            throw Inapplicable();
        std::vector<Symbol> symbols;
        std::optional<std::size_t> family;
        for (const Operand& operand : operands) {
            if (operand.logical != takes_logic(op, symbols.size()))
                throw Unprovable();
            symbols.push_back(operand.symbol);
            family = join(family, operand.family);
        }
        const std::optional<Symbol> result = theory_.apply(op, symbols);
        if (!result)
            throw Unprovable();
        const bool logical = is_logic(op) || is_comparison(op);
        return {*result, logical, logical ? std::nullopt : family};
    }

    /// `logical` is unset where either sort will do.
    Operand match(const Pattern& pattern, std::optional<bool> logical) {
        std::vector<const Pattern*> parts{&pattern};
        std::vector<core::Slot> names;
        std::optional<Operand> value;
        const auto settle = [&](const Operand& operand) {
            if (value && (value->logical != operand.logical || operand.symbol.defined != value->symbol.defined))
                throw Unprovable();
            if (value)
                theory_.assume(theory_.same(value->symbol, operand.symbol, operand.logical));
            value = operand;
        };
        schema::TypeSet types = ~schema::TypeSet{0};
        for (std::size_t next = 0; next < parts.size(); ++next) {
            const Pattern& part = *parts[next];
            switch (part.kind) {
            case Pattern::Kind::any: break;
            case Pattern::Kind::constraint: types &= part.types != 0 ? part.types : types; break;
            case Pattern::Kind::variable: names.push_back(part.slot); break;
            case Pattern::Kind::literal: settle(literal(part.literal, logical.value_or(false))); break;
            case Pattern::Kind::node: settle(match_node(part)); break;
            case Pattern::Kind::either: parts.push_back(&alternative(part)); break;
            case Pattern::Kind::both:
                for (const core::Input& input : part.inputs)
                    parts.push_back(&input.pattern);
                break;
            default: throw Unprovable();
            }
        }
        for (const core::Slot slot : names)
            if (const auto known = variables_.find(slot); known != variables_.end())
                settle(known->second);
        if (!value) {
            value = unknown(logical.value_or(false));
            if (!names.empty() && !value->logical)
                unknowns.push_back(names[0]);
        }
        if (!value->logical && (types & schema::type_bit(type_)) == 0)
            throw Inapplicable();
        for (const core::Slot slot : names)
            variables_.emplace(slot, *value);
        return *value;
    }

    /// The pattern `0` also matches a negative zero.
    Operand literal(const Term& term, bool logical) {
        Operand operand = number(term, logical);
        if (theory_.is_bitwise_float() && !logical && term.is_number() && term.as_real() == 0) {
            operand.symbol = theory_.unknown(false);
            theory_.assume(cat("(fp.isZero ", operand.symbol.value, ')'));
        }
        return operand;
    }

    /// Another grouping of a sum has the value of the one that is written, so it needs no case.
    const Pattern& alternative(const Pattern& either) {
        std::vector<const Pattern*> options;
        for (const core::Input& input : either.inputs) {
            const Pattern& option = input.pattern;
            if (option.kind != Pattern::Kind::regrouped || !is_commutative(option.ops.ops.at(0).name()) ||
                (theory_.is_bitwise_float() && option.level == Numerics::exact))
                options.push_back(&option);
        }
        cases *= options.size();
        if (options.empty() || cases > max_cases)
            throw Unprovable();
        const Pattern& chosen = *options[choice_ % options.size()];
        choice_ /= options.size();
        return chosen;
    }

    static std::string name_of(ir::Op op, std::size_t attributes, const Term& direction) {
        if (op.is("BitShift") && attributes == 1 && direction.is(Term::Kind::string))
            return "Shift" + direction.as_string();
        if (attributes > 0 || !op.domain().empty())
            throw Unprovable();
        return op.name();
    }

    Operand match_node(const Pattern& node) {
        if (node.ops.ops.size() != 1 || !node.ops.classes.empty() || node.open_inputs)
            throw Unprovable();
        const ir::Op op = node.ops.ops[0];
        const std::string name =
            name_of(op, node.attributes.size(), node.attributes.empty() ? Term() : node.attributes[0].operand.literal);
        if (std::ranges::count(node.swappable, op) > 0 && !is_commutative(name) && name != "Equal")
            throw Unprovable();
        std::vector<Operand> operands;
        for (const core::Input& input : node.inputs) {
            if (input.arity != core::Input::Arity::one)
                throw Unprovable();
            operands.push_back(match(input.pattern, takes_logic(name, operands.size())));
        }
        return apply(name, operands);
    }

    Operand build(const Expression& expression, bool logical) {
        const auto& parts = expression.operands;
        if (expression.kind == Expression::Kind::literal)
            return number(expression.literal, logical);
        if (expression.kind == Expression::Kind::variable)
            return read(expression.index, logical);
        std::string op;
        std::span<const Expression> inputs = parts;
        if (expression.kind == Expression::Kind::node && parts[0].literal.is(Term::Kind::op) &&
            parts[1].kind == Expression::Kind::literal) {
            op = name_of(parts[0].literal.as_op(), expression.names.size(), parts.back().literal);
            inputs = inputs.subspan(2, parts.size() - 2 - expression.names.size());
        } else if (expression.kind == Expression::Kind::builtin && !is_comparison(operator_of(expression.fn))) {
            op = operator_of(expression.fn);
        }
        if (op.empty())
            throw Unprovable();
        std::vector<Operand> operands;
        for (const Expression& input : inputs)
            operands.push_back(build(input, takes_logic(op, operands.size())));
        // Arithmetic on bare numbers follows the language's rules, not the element type's.
        if (std::ranges::none_of(operands, [](const Operand& x) { return x.family || x.logical; }))
            throw Unprovable();
        return apply(op, operands);
    }

    Operand read(core::Slot slot, bool logical) {
        if (const auto known = variables_.find(slot); known != variables_.end())
            return known->second;
        for (const core::Step& step : definition_.steps)
            if (step.slot == slot)
                return variables_[slot] = build(step.expression, logical);
        throw Unprovable();
    }

    /// The variable that `fn` is taken of; null unless it is one of the rule's element type.
    [[nodiscard]] const Operand* subject_of(const Expression& expression, Fn fn) const {
        if (!is_call(expression, fn) || expression.operands[0].kind != Expression::Kind::variable)
            return nullptr;
        const auto known = variables_.find(expression.operands[0].index);
        return known == variables_.end() || known->second.logical ? nullptr : &known->second;
    }

    /// The guard's truth, if it asks only about the element type.
    [[nodiscard]] std::optional<bool> type_test(const Expression& guard) const {
        const auto& parts = guard.operands;
        if (is_call(guard, Fn::logical_not)) {
            const std::optional<bool> inner = type_test(parts[0]);
            return inner ? std::optional(!*inner) : std::nullopt;
        }
        if (guard.kind != Expression::Kind::builtin || parts.empty() || subject_of(parts[0], Fn::dtype) == nullptr)
            return std::nullopt;
        if (guard.fn == Fn::is_float)
            return is_float(type_);
        if ((guard.fn == Fn::equal || guard.fn == Fn::not_equal) && parts[1].literal.is(Term::Kind::dtype))
            return (parts[1].literal.as_dtype() == type_) == (guard.fn == Fn::equal);
        return std::nullopt;
    }

    void assume(const Expression& guard) {
        const auto& parts = guard.operands;
        if (guard.kind == Expression::Kind::conditional && parts[2].literal == Term::boolean(false)) {
            assume(parts[0]);
            assume(parts[1]);
        } else if (type_test(guard) == false) {
            throw Inapplicable();
        } else if (guard.kind == Expression::Kind::builtin && parts.size() == 2 && parts[1].literal.is_number()) {
            assume_bound(guard.fn, parts[0], parts[1].literal.as_real());
        }
    }

    /// `value(c) >= 0`, `x.min > 0` and their like.
    void assume_bound(Fn fn, const Expression& left, double limit) {
        const std::string_view op = fn == Fn::near ? "" : operator_of(fn);
        const Operand* subject = subject_of(left, Fn::value);
        if (subject == nullptr && !theory_.is_bitwise_float() && op != "Equal") // a range says nothing of NaN
            subject = subject_of(left, op.starts_with("Less") ? Fn::highest : Fn::lowest);
        const std::optional<Symbol> bound = theory_.number(limit);
        const bool is_exact = !theory_.is_bitwise_float() || (limit == std::floor(limit) && std::abs(limit) <= 256);
        if (subject == nullptr || !bound || !is_exact || !is_comparison(op))
            return;
        if (const auto holds = theory_.apply(op, std::vector{subject->symbol, *bound}))
            theory_.assume(holds->value);
    }

    const core::Definition& definition_;
    DType type_;
    Theory theory_;
    std::size_t choice_;
    std::map<core::Slot, Operand> variables_;
    /// For each numeric unknown, the first one that is known to have its type.
    std::vector<std::size_t> families_;
};

/// A real or a bit-vector as Z3 prints it; absent for anything else.
Term read_number(std::string_view text, DType type) {
    const char* end = text.data() + text.size();
    if (text.starts_with("#x")) {
        std::uint64_t bits = 0;
        std::from_chars(text.data() + 2, end, bits, 16);
        return Term::integer(Tensor::from_ints(type, {}, ir::Ints{static_cast<std::int64_t>(bits)}).int_at(0));
    }
    const bool negative = text.starts_with("(- ");
    double value = 0;
    if (std::from_chars(text.data() + (negative ? 3 : 0), end, value).ec != std::errc())
        return {};
    return Term::real(negative ? -value : value);
}

std::vector<Pin> read_witness(std::string_view answer, std::span<const core::Slot> slots, DType type) {
    std::vector<Pin> pins;
    for (const core::Slot slot : slots) {
        answer.remove_prefix(std::min(answer.size(), answer.find('\n') + 1));
        pins.push_back({slot, 0, Pin::Aspect::dtype, Term::dtype(type)});
        if (const Term value = read_number(answer.substr(0, answer.find('\n')), type); value.is_number())
            pins.push_back({slot, 0, Pin::Aspect::value, value});
    }
    return pins;
}

enum class Outcome : std::uint8_t { inapplicable, proved, open };

Outcome prove_at(DType type, const core::Definition& definition, const core::Rule& rule, Solver& solver, Proof& proof) {
    Outcome outcome = Outcome::inapplicable;
    for (std::size_t choice = 0, cases = 1; choice < cases; ++choice) {
        Statement statement(definition, type, rule.level == Numerics::exact, choice);
        try {
            const std::string& answer = solver.ask(statement.question(rule));
            if (answer.starts_with("sat"))
                proof.witnesses.push_back(read_witness(answer, statement.unknowns, type));
            if (!answer.starts_with("unsat"))
                return Outcome::open;
            outcome = Outcome::proved;
        } catch (const Inapplicable&) {
            cases = std::lcm(cases, statement.cases); // other alternatives may still apply
            continue;
        }
        cases = std::lcm(cases, statement.cases);
    }
    return outcome;
}

} // namespace

Proof prove(const core::Program& program, const core::Rule& rule, Solver& solver) {
    const core::Definition& definition = program.definitions[rule.definition];
    Proof proof;
    if (rule.level == Numerics::lossy || definition.roots.size() != 1 ||
        definition.roots[0].arity != core::Input::Arity::one)
        return proof;
    // Within a family the narrow types come first: once one is open, the wider ones would only cost time.
    const std::vector<std::vector<DType>> families = {
        {DType::f16, DType::bf16, DType::f32, DType::f64},
        {DType::i8, DType::u8, DType::i16, DType::u16, DType::i32, DType::u32, DType::i64, DType::u64, DType::boolean}};
    solver.restart();
    bool any_proved = false, any_open = false;
    try {
        for (std::vector<DType> family : families) {
            if (is_float(family[0]) && rule.level != Numerics::exact)
                std::ranges::reverse(family); // all are the reals, and a witness fits f64 best
            for (const DType type : family) {
                const Outcome outcome = prove_at(type, definition, rule, solver, proof);
                any_proved |= outcome == Outcome::proved;
                any_open |= outcome == Outcome::open;
                if (outcome == Outcome::open)
                    break;
            }
        }
    } catch (const Unprovable&) {
        return proof;
    }
    proof.complete = any_proved && !any_open;
    return proof;
}

} // namespace reweave::verify
