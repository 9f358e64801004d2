// Each value is an f32[2,2], so every replacement is well-typed. The rules of a phase rank the operators at random, and
// make only those below their root: each phase settles, and may well undo another.
#include "dice.hpp"
#include "random_case.hpp"
#include "support/text.hpp"

#include <algorithm>
#include <vector>

namespace reweave::naive {
namespace {

using Names = std::vector<std::string>;

constexpr std::string_view declarations = R"(
extern fn shifted(w: const, term: int) -> const;
extern op Gain in "npu" (x, gain: float = 1.0) where gain > 0 = if gain > 1 then Add(Abs(x), x) else Neg(x);
fn turned(equation: string) -> string = join(reverse(split(equation, "->")), "->");
)";

class BackEnd : Dice {
  public:
    using Dice::Dice;

    RandomBackEnd run() {
        const std::string main = nodes({"x", "y"}, 6 + below(8), 2, true), last = cat('t', values_ - 1);
        const std::string block = nodes({"a", "b"}, 3 + below(3), 0, false);
        const std::string imports = R"(opset_import: ["" : 18, "npu" : 1, "local" : 1]>)";
        RandomBackEnd out{.rules = std::string(declarations)};
        out.model = cat("<ir_version: 9, ", imports, "\ng (float[2,2] x, float[2,2] y, bool c) => (float[2,2] ", last,
                        ", float[2,2] z) <float[2] w = {1, 2}> {\n", main, "  z = Sub (", inner_output_, ", y)\n}\n",
                        R"(<domain: "local", )", imports, " Block (a, b) => (t", values_ - 1, ") {\n", block, "}\n");
        for (std::size_t phase = 0, count = 1 + below(3), plain = below(count + 1); phase < count; ++phase) {
            const std::string flags = pick({"", " [largest_first]"}), place = pick({"", "", " before std"});
            out.rules += phase == plain ? rules() : cat("phase p", phase, flags, place, " {\n", rules(), "}\n");
        }
        return out;
    }

  private:
    std::string any_of(const Names& names) { return names[below(names.size())]; }
    std::string any_operator() { return any_of(ranked_); }
    static bool is_binary(const std::string& op) { return op == "Add" || op == "Sub"; }

    /// The last of them is `t{values_ - 1}`.
    std::string nodes(Names known, std::size_t count, int depth, bool is_main) {
        std::string text;
        const auto operand = [&] { return chance(3) ? any_of(known) : known[known.size() - 1 - below(2)]; };
        for (; count > 0; --count) {
            std::string op = any_operator();
            const std::string first = operand(), second = operand();
            if (depth > 0 && chance(6)) {
                const std::string yes = branch(known, depth), no = branch(known, depth);
                op = cat("If (c) <then_branch = ", yes, ", else_branch = ", no, '>');
            } else if (is_main && chance(8)) {
                op = cat("local.Block (", first, ", ", second, ')');
            } else if (op == "Einsum") {
                op = cat("Einsum <equation = ", equation(), "> (", first, ')');
            } else if (op == "Gain") {
                op = cat("npu.Gain ", pick({"", "<gain = 1.0>", "<gain = 2.0>"}), " (", first, ')');
            } else if (op == "PRelu") {
                op = is_main ? cat("PRelu (", first, ", w)") : cat("Neg (", first, ')');
            } else {
                op += cat(" (", first, is_binary(op) ? ", " + second : "", ')');
            }
            known.push_back(cat('t', values_++));
            text += cat("  ", known.back(), " = ", op, '\n');
        }
        if (depth == 2)
            inner_output_ = any_of(known);
        return text;
    }

    std::string branch(const Names& known, int depth) {
        const std::string body = nodes(known, 1 + below(3), depth - 1, true);
        return cat("b () => (float[2,2] t", values_ - 1, ") {\n", body, '}');
    }

    std::string equation() { return pick({R"("ij->ji")", R"("ij->ij")", R"("ab->ba")", R"("ji->ij")"}); }

    std::string rules() {
        for (std::size_t i = ranked_.size(); i > 1; --i)
            std::swap(ranked_[i - 1], ranked_[below(i)]);
        std::string text;
        for (std::size_t count = 3 + below(5); count > 0; --count)
            text += cat("rule r", rules_++, ' ', chance(6) ? on_bodies() : on_operators(), ";\n");
        return text;
    }

    std::string on_bodies() {
        const std::string guard = pick({"", " where all([v.op in Unary for v in nodes(a)])",
                                        " where len(nodes(a)) > len(nodes(b))", " where nodes(b)[1].op in Unary"});
        return cat(": If(_, then_branch = a, else_branch = b)", guard, " => ",
                   pick({"inline(a)[0]", "inline(b)[-1]", "Max(inline(a)[0], inline(b)[0])"}));
    }

    std::string on_operators() {
        tensors_ = inner_ = slopes_ = equations_ = {};
        const std::size_t rank = below(ranked_.size());
        const std::string flags = pick({"", "", "", "[once]", "[copies]", "[once, copies]"});
        const std::string left = pattern(ranked_[rank], below(3)), condition = guard();
        Names allowed(ranked_.begin(), ranked_.begin() + static_cast<std::ptrdiff_t>(rank));
        // One that runs once may make its own pattern again.
        if (flags.starts_with("[once") && chance(2))
            return cat(flags, ": ", left, condition, " => Tanh(", replacement(ranked_, 2), ')');
        return cat(flags, ": ", left, condition, " => ", replacement(allowed, 2));
    }

    std::string fresh(Names& names, char letter) { return names.emplace_back(cat(letter, names.size())); }

    std::string pattern(const std::string& op, std::size_t depth) {
        const auto input = [&] {
            if (depth == 0 || chance(3))
                return chance(5) ? fresh(tensors_, 'v') + ": f32[2, 2]" : fresh(tensors_, 'v');
            const std::string name = fresh(inner_, 'm');
            return cat(name, " @ ",
                       chance(2) ? cat("Unary(", fresh(tensors_, 'v'), ')') : pattern(any_operator(), depth - 1));
        };
        const std::string first = input();
        const std::string rest = is_binary(op)    ? ", " + input()
                                 : op == "PRelu"  ? cat(", ", fresh(slopes_, 'w'), ": const")
                                 : op == "Einsum" ? ", equation = " + fresh(equations_, 'e')
                                 : op == "Gain"   ? pick({"", ", gain = 2.0", ", gain = _", ", gain = _"})
                                                  : "";
        return cat(op, '(', first, rest, ')');
    }

    std::string guard() {
        if (!equations_.empty())
            return " where " +
                   pick({R"(split(e0, "->")[1] == "ji")", R"("j-" in e0)", R"(e0[0] == e0[-1])",
                         R"(!(e0[:2] == e0[4:]))", R"(len(split(e0, "i")) > 2)", R"(!(split(e0, "b")[1] == ""))"});
        return inner_.empty() || !chance(3) ? "" : " where " + pick({"m0.uses > 1", "len(users(m0)) == 1"});
    }

    std::string replacement(const Names& allowed, int depth) {
        if (allowed.empty() || depth == 0 || chance(5))
            return any_of(tensors_);
        const std::string op = slopes_.empty() || std::ranges::count(allowed, "PRelu") == 0 ? any_of(allowed) : "PRelu";
        const std::string first = replacement(allowed, depth - 1);
        if (op == "PRelu")
            return slopes_.empty() ? first : cat("PRelu(", first, ", shifted(w0, ", below(3), "))");
        if (op == "Einsum")
            return cat("Einsum(", first, ", equation = ",
                       equations_.empty() ? equation() : pick({"turned(e0)", R"(e0[:4] + e0[1] + e0[0])"}), ')');
        if (op == "Gain")
            return cat("Gain(", first, pick({"", ", gain = 2.0", ", gain = -1.0"}), ')');
        return cat(op, '(', first, is_binary(op) ? ", " + replacement(allowed, depth - 1) : "", ')');
    }

    Names ranked_{"Neg", "Abs", "Add", "Sub", "PRelu", "Einsum", "Gain"};
    /// A value that the second output reads.
    std::string inner_output_;
    /// The variables of the rule at hand.
    Names tensors_, inner_, slopes_, equations_;
    std::size_t values_ = 0, rules_ = 0;
};

} // namespace

RandomBackEnd random_back_end(std::uint32_t seed) {
    return BackEnd(seed).run();
}

} // namespace reweave::naive
