#include "compiler/verify/theory.hpp"

#include "graph/float_format.hpp"
#include "support/text.hpp"

#include <algorithm>
#include <cmath>

namespace reweave::verify {
namespace {

/// In Z3's own steps, so a verdict does not depend on the machine. A few hundredths of a second.
constexpr int resource_limit = 60'000;

struct Spelling {
    std::string_view op, real, ieee, signed_bits, unsigned_bits, truth;
};

constexpr Spelling spellings[] = {
    {"Add", "+", "fp.add RNE", "bvadd", "bvadd"},
    {"Sub", "-", "fp.sub RNE", "bvsub", "bvsub"},
    {"Mul", "*", "fp.mul RNE", "bvmul", "bvmul"},
    {"Div", "/", "fp.div RNE", "bvsdiv", "bvudiv"},
    {"Neg", "-", "fp.neg", "bvneg", "bvneg"},
    {"Less", "<", "fp.lt", "bvslt", "bvult"},
    {"LessOrEqual", "<=", "fp.leq", "bvsle", "bvule"},
    {"Greater", ">", "fp.gt", "bvsgt", "bvugt"},
    {"GreaterOrEqual", ">=", "fp.geq", "bvsge", "bvuge"},
    {"Equal", "=", "fp.eq", "=", "=", "="},
    {"And", "and", "and", "and", "and", "and"},
    {"Or", "or", "or", "or", "or", "or"},
    {"Xor", "xor", "xor", "xor", "xor", "xor"},
    {"Not", "not", "not", "not", "not", "not"},
    {"BitwiseAnd", "", "", "bvand", "bvand"},
    {"BitwiseOr", "", "", "bvor", "bvor"},
    {"BitwiseXor", "", "", "bvxor", "bvxor"},
    {"BitwiseNot", "", "", "bvnot", "bvnot"},
    {"ShiftLEFT", "", "", "", "bvshl"},
    {"ShiftRIGHT", "", "", "", "bvlshr"},
};

/// Defined for every real. All that a proof may use is that they are functions.
constexpr std::string_view total_functions[] = {"Exp",  "Tanh",  "Sigmoid", "Erf",   "Sin",      "Cos",  "Sinh",
                                                "Cosh", "Floor", "Ceil",    "Round", "Softplus", "Atan", "Sign"};

std::string both(const std::string& a, const std::string& b) {
    return a == "true" || a == b ? b : b == "true" ? a : cat("(and ", a, ' ', b, ')');
}

std::string float_sort(DType type) {
    const FloatFormat format = float_format(type);
    return cat(format.exponent_bits, ' ', format.precision);
}

std::string decimal(double value) {
    std::string digits = cat(std::abs(value));
    if (digits.find('e') != std::string::npos)
        digits = fixed_text(std::abs(value), 40);
    else if (digits.find('.') == std::string::npos)
        digits += ".0";
    return value < 0 ? cat("(- ", digits, ')') : digits;
}

} // namespace

bool is_logic(std::string_view op) {
    return op == "And" || op == "Or" || op == "Xor" || op == "Not";
}

bool is_comparison(std::string_view op) {
    return op == "Equal" || op.starts_with("Less") || op.starts_with("Greater");
}

bool is_commutative(std::string_view op) {
    return op == "Add" || op == "Mul" || op == "Max" || op == "Min" || op.ends_with("And") || op.ends_with("Or") ||
           op.ends_with("Xor");
}

Theory::Theory(DType type, bool bitwise)
    : type_(type), domain_(is_integer(type)  ? Domain::bits
                           : !is_float(type) ? Domain::truths
                           : bitwise         ? Domain::floats
                                             : Domain::reals) {}

std::string Theory::sort(bool logical) const {
    if (logical || domain_ == Domain::truths)
        return "Bool";
    if (domain_ == Domain::bits)
        return cat("(_ BitVec ", 8 * size_of(type_), ')');
    return domain_ == Domain::reals ? "Real" : cat("(_ FloatingPoint ", float_sort(type_), ')');
}

std::string Theory::name(const std::string& term, bool logical) {
    const auto [at, fresh] = names_.try_emplace(term, cat('t', names_.size()));
    if (fresh)
        script_ += cat("(define-fun ", at->second, " () ", sort(logical), ' ', term, ")\n");
    return at->second;
}

std::string Theory::opaque(const std::string& key, bool logical) {
    const auto [at, fresh] = names_.try_emplace(key, cat('v', names_.size()));
    if (fresh)
        script_ += cat("(declare-const ", at->second, ' ', sort(logical), ")\n");
    return at->second;
}

Symbol Theory::unknown(bool logical) {
    return {opaque(cat("unknown ", names_.size()), logical)};
}

void Theory::assume(const std::string& condition) {
    script_ += cat("(assert ", condition, ")\n");
}

std::optional<Symbol> Theory::number(double value) const {
    if (!std::isfinite(value) || std::abs(value) > 0x1p53 || (value != 0 && std::abs(value) < 1e-20))
        return std::nullopt;
    if (domain_ == Domain::reals)
        return Symbol{decimal(value)};
    if (domain_ == Domain::floats)
        return Symbol{cat("((_ to_fp ", float_sort(type_), ") RNE ", decimal(value), ')')};
    const int bits = domain_ == Domain::truths ? 1 : static_cast<int>(8 * size_of(type_));
    const double limit = std::ldexp(1.0, bits - (is_signed(type_) ? 1 : 0));
    if (value != std::floor(value) || value >= limit || value < (is_signed(type_) ? -limit : 0))
        return std::nullopt;
    if (domain_ == Domain::truths)
        return Symbol{value != 0 ? "true" : "false"};
    const std::string magnitude = cat("(_ bv", static_cast<std::int64_t>(std::abs(value)), ' ', bits, ')');
    return Symbol{value < 0 ? cat("(bvneg ", magnitude, ')') : magnitude};
}

std::string Theory::function(std::string_view op) const {
    const Spelling* entry = std::ranges::find(spellings, op, &Spelling::op);
    if (entry == std::end(spellings))
        return {};
    return std::string(domain_ == Domain::reals    ? entry->real
                       : domain_ == Domain::floats ? entry->ieee
                       : domain_ == Domain::truths ? entry->truth
                       : is_signed(type_)          ? entry->signed_bits
                                                   : entry->unsigned_bits);
}

/// `a` if it wins the comparison, else `b`; a NaN always wins.
std::string Theory::select(std::string_view comparison, const std::string& a, const std::string& b) {
    std::string test = cat('(', function(comparison), ' ', a, ' ', b, ')');
    if (domain_ == Domain::floats)
        test = cat("(or (fp.isNaN ", a, ") ", test, ')');
    return name(cat("(ite ", test, ' ', a, ' ', b, ')'), false);
}

std::string Theory::binary(std::string_view op, std::string a, std::string b, std::string& defined) {
    // These commute in IEEE arithmetic too, which the solver would otherwise work out bit by bit.
    if (is_commutative(op) && b < a)
        std::swap(a, b);
    if (op == "Max" || op == "Min")
        return select(op == "Max" ? "Greater" : "Less", a, b);
    if (op == "Pow" && domain_ == Domain::reals && (b == "1.0" || b == "2.0" || b == "3.0"))
        return b == "1.0" ? a : binary("Mul", a, b == "2.0" ? a : binary("Mul", a, a, defined), defined);
    if (op == "Div" && domain_ != Domain::floats)
        defined = both(defined, cat("(distinct ", b, ' ', number(0)->value, ')'));
    const std::string spelled = function(op);
    return spelled.empty() ? "" : name(cat('(', spelled, ' ', a, ' ', b, ')'), is_logic(op) || is_comparison(op));
}

std::string Theory::unary(std::string_view op, const std::string& a, std::string& defined) {
    if (op == "Identity" || op == "Max" || op == "Min" || op == "Sum")
        return a;
    if (op == "Relu")
        return select("Greater", a, number(0)->value);
    if (op == "Abs" && domain_ == Domain::floats)
        return name(cat("(fp.abs ", a, ')'), false);
    if (op == "Abs")
        return is_unsigned(type_) ? a : select("Greater", a, unary("Neg", a, defined));
    if (op == "Reciprocal")
        return binary("Div", number(1)->value, a, defined);
    if (const std::string spelled = function(op); !spelled.empty())
        return name(cat('(', spelled, ' ', a, ')'), is_logic(op));
    if (op != "Sqrt" && op != "Log" && std::ranges::count(total_functions, op) == 0)
        return {};
    std::string result = opaque(cat(op, ' ', a), false);
    if (domain_ == Domain::reals && (op == "Sqrt" || op == "Log"))
        defined = both(defined, cat(op == "Sqrt" ? "(>= " : "(> ", a, " 0.0)"));
    if (domain_ == Domain::reals && op == "Sqrt")
        assume(cat("(=> (>= ", a, " 0.0) (and (>= ", result, " 0.0) (= (* ", result, ' ', result, ") ", a, ")))"));
    return result;
}

std::optional<Symbol> Theory::apply(std::string_view op, std::span<const Symbol> operands) {
    Symbol result;
    for (const Symbol& operand : operands)
        result.defined = both(result.defined, operand.defined);
    const bool is_variadic = op == "Max" || op == "Min" || (op == "Sum" && domain_ == Domain::reals);
    if (operands.size() == 1) {
        result.value = unary(op, operands[0].value, result.defined);
    } else if (op == "Where" && operands.size() == 3) {
        const std::string& test = operands[0].value;
        result.value = name(cat("(ite ", test, ' ', operands[1].value, ' ', operands[2].value, ')'), false);
    } else if (op == "Clip" && operands.size() <= 3 && !operands.empty()) {
        result.value = select("Greater", operands[0].value, operands[1].value);
        if (operands.size() == 3)
            result.value = select("Less", result.value, operands[2].value);
    } else if (operands.size() == 2 || (is_variadic && !operands.empty())) {
        result.value = operands[0].value;
        for (const Symbol& operand : operands.subspan(1))
            result.value = binary(is_variadic && op == "Sum" ? "Add" : op, result.value, operand.value, result.defined);
    }
    if (result.value.empty())
        return std::nullopt;
    if (result.defined != "true")
        result.defined = name(result.defined, true);
    return result;
}

std::string Theory::same(const Symbol& a, const Symbol& b, bool logical) const {
    const std::string pair = cat(a.value, ' ', b.value);
    return domain_ == Domain::floats && !logical ? cat("(or (= ", pair, ") (fp.eq ", pair, "))")
                                                 : cat("(= ", pair, ')');
}

std::string Theory::question(const std::string& claim, std::span<const std::string> shown) const {
    // Expanding products into sums settles ring identities at once, at any width.
    const std::string_view tactic = domain_ == Domain::reals ? "(then simplify qfnra-nlsat)"
                                    : domain_ == Domain::floats
                                        ? "(then simplify fpa2bv simplify bit-blast sat)"
                                        : "(then (using-params simplify :som true :bv_sort_ac true) bit-blast sat)";
    std::string text = cat("(set-option :rlimit ", resource_limit, ")\n(set-option :pp.decimal true)\n", script_,
                           "(assert (not ", claim, "))\n(check-sat-using ", tactic, ")\n");
    for (const std::string& term : shown)
        text += cat("(eval ", term, " :completion true)\n");
    return text;
}

} // namespace reweave::verify
