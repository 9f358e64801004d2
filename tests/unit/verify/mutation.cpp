// Tests the verifier on the shipped rules with one mistake put in. REWEAVE_MUTANTS=N tries one in N of the
// mutants, and lists those that pass; some of them are still right.
#include "compiler/verify/verify.hpp"
#include "optimize/shipped.hpp"
#include "support/hash.hpp"
#include "support/text.hpp"

#include <catch2/catch_test_macros.hpp>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <set>

using namespace reweave;

namespace {

using core::Expression;
using core::Fn;
using core::Term;
using Kind = Expression::Kind;

/// Puts each mistake into a rule in turn, shows the rule to `visit`, and takes the mistake out again.
class Mutator {
  public:
    using Visit = std::function<void(const std::string& kind, const std::string& place)>;

    explicit Mutator(Visit visit) : visit_(std::move(visit)) {}

    void mutate(core::Rule& rule, core::Definition& definition) {
        place_ = "the pattern";
        for (core::Input& root : definition.roots)
            change_numbers(root.pattern);
        for (core::Step& step : definition.steps) {
            place_ = step.text;
            if (step.slot == core::no_slot)
                drop_conditions(step.expression);
            else
                change(step.expression);
        }
        place_ = "the replacement";
        for (Expression& result : rule.results)
            change(result);
    }

  private:
    template <class T> void attempt(T& part, T changed, const std::string& kind, const std::string& detail) {
        std::swap(part, changed);
        visit_(kind, cat(detail, " in ", place_));
        std::swap(part, changed);
    }

    /// `a && b` is a conditional whose last operand is `false`.
    void drop_conditions(Expression& condition, const std::string& path = "") {
        if (condition.kind != Kind::conditional || condition.operands[2].literal != Term::boolean(false))
            return attempt(condition, {.literal = Term::boolean(true)}, "a dropped guard", "condition" + path);
        drop_conditions(condition.operands[0], path + " 0");
        drop_conditions(condition.operands[1], path + " 1");
    }

    void change_number(Term& term) {
        if (term.is_number() && std::isfinite(term.as_real()))
            attempt(term,
                    term.is(Term::Kind::integer) ? Term::integer(term.as_int() + 1)
                                                 : Term::real(term.as_real() == 0 ? 1 : term.as_real() * 1.25),
                    "a changed number", cat(term));
    }

    void change_numbers(core::Pattern& pattern) {
        change_number(pattern.literal);
        for (core::Pattern::Attribute& attribute : pattern.attributes)
            change_number(attribute.operand.literal);
        for (core::Input& input : pattern.inputs)
            change_numbers(input.pattern);
    }

    /// Where its operands start, if their order matters.
    static std::optional<std::size_t> ordered_operands(const Expression& expression) {
        const std::set<std::string> commutative{"Add", "Mul", "Max", "Min", "And", "Or", "Equal"};
        if (expression.kind == Kind::builtin)
            return expression.fn == Fn::subtract || expression.fn == Fn::divide || expression.fn == Fn::gather ||
                           expression.fn == Fn::concat
                       ? std::optional<std::size_t>(0)
                       : std::nullopt;
        if (expression.kind != Kind::node || expression.operands.size() < 4 + expression.names.size())
            return std::nullopt;
        const Term& op = expression.operands[0].literal;
        return op.is(Term::Kind::op) && commutative.contains(op.as_op().name()) ? std::nullopt
                                                                                : std::optional<std::size_t>(2);
    }

    void change(Expression& expression) {
        change_number(expression.literal);
        if (const std::optional<std::size_t> first = ordered_operands(expression)) {
            Expression swapped = expression;
            std::swap(swapped.operands[*first], swapped.operands[*first + 1]);
            attempt(expression, std::move(swapped), "swapped operands",
                    *first == 0 ? cat(core::builtins()[static_cast<std::size_t>(expression.fn)].spelling)
                                : cat(expression.operands[0].literal));
        }
        for (Expression& operand : expression.operands)
            change(operand);
    }

    Visit visit_;
    std::string place_;
};

struct Tally {
    std::size_t refuted = 0, unfired = 0, passed = 0;
};

} // namespace

TEST_CASE("the verifier catches most mistakes in the shipped rules") {
    const char* asked = std::getenv("REWEAVE_MUTANTS");
    const std::uint64_t one_in = asked != nullptr ? std::stoul(asked) : 24;
    verify::Solver solver;
    std::map<std::string, Tally> tallies;
    std::set<std::string> seen;
    for (const std::string& name : optimizing::shipped_names()) {
        matching::Compiled rules = *optimizing::shipped(name);
        for (core::Rule& rule : rules.program.rules) {
            if (!seen.insert(rule.name).second)
                continue;
            std::uint64_t key = hash_text(rule.name);
            Mutator([&](const std::string& kind, const std::string& place) {
                key = mix(key, 1);
                if (key % one_in != 0)
                    return;
                const verify::Verdict verdict =
                    verify::verify(rules, rule.name, {.instances = 100, .shrinks = false}, solver);
                for (Tally* tally : {&tallies[kind], &tallies["all"]})
                    ++(verdict.passed()                                 ? tally->passed
                       : verdict.kind == verify::Verdict::Kind::refuted ? tally->refuted
                                                                        : tally->unfired);
                if (asked != nullptr && verdict.passed())
                    std::puts(cat("passed: ", rule.name, ": ", kind, ": ", place).c_str());
            }).mutate(rule, rules.program.definitions[rule.definition]);
        }
    }
    for (const auto& [kind, tally] : tallies)
        std::puts(cat(kind, ": ", tally.refuted, " refuted, ", tally.unfired, " never fired, ", tally.passed, " passed")
                      .c_str());
    const Tally& all = tallies["all"];
    CHECK(all.refuted >= 5);
    CHECK(2 * (all.refuted + all.unfired) > all.refuted + all.unfired + all.passed - all.passed / 2);
}
