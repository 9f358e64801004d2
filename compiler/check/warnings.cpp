#include "compiler/check/warnings.hpp"

#include "compiler/check/core_patterns.hpp"
#include "compiler/check/covers.hpp"

#include <algorithm>

namespace reweave::compiler {
namespace {

using core::Expression;
using core::Fn;
using core::Input;
using core::Pattern;
using core::Term;

/// Comparing rules is quadratic, so it stops when either is spent: after several thousand rules.
struct Budget {
    std::size_t fingerprints = 20'000'000, steps = 500'000;
};

/// It has one root, and nothing but that root's pattern decides whether it matches.
bool is_unconditional(const core::Rule& rule, const core::Definition& definition) {
    const auto is_guard = [](const core::Step& step) { return step.slot == core::no_slot; };
    return !rule.law && !rule.once && definition.roots.size() == 1 && definition.roots[0].arity == Input::Arity::one &&
           std::none_of(definition.steps.begin(), definition.steps.end(), is_guard);
}

/// Describes what a replacement builds as a pattern, and tries the rule's own on each new node.
class ResultMatcher {
  public:
    explicit ResultMatcher(const core::Definition& definition) : definition_(definition) {
        find_facts(definition.roots[0].pattern);
    }

    bool matches(const Expression& result) {
        describe(result);
        return matched_;
    }

  private:
    struct Built {
        Input input;
        /// A tensor that is not known to be constant. A node with no such input is folded, not built.
        bool live = false;
    };

    void find_facts(const Pattern& pattern) {
        for (const Input& input : pattern.inputs) {
            if (pattern.kind == Pattern::Kind::both && input.pattern.kind == Pattern::Kind::variable)
                facts_.emplace(input.pattern.slot, &pattern);
            if (pattern.kind != Pattern::Kind::either && input.arity != Input::Arity::repeated)
                find_facts(input.pattern);
        }
    }

    Built describe(const Expression& expression) {
        if (expression.kind == Expression::Kind::variable)
            return variable(expression.index);
        if (expression.kind == Expression::Kind::literal)
            return expression.literal.is(Term::Kind::absent)
                       ? Built{{.arity = Input::Arity::optional}}
                       : Built{{{.kind = Pattern::Kind::literal, .literal = expression.literal}}};
        if (expression.kind == Expression::Kind::node && expression.operands[0].literal.is(Term::Kind::op))
            return node(expression);
        if (expression.kind == Expression::Kind::builtin)
            for (const auto& [fn, name] : {std::pair(Fn::add, "Add"),
                                           {Fn::subtract, "Sub"},
                                           {Fn::multiply, "Mul"},
                                           {Fn::divide, "Div"},
                                           {Fn::negate, "Neg"}})
                if (expression.fn == fn)
                    return build({.kind = Pattern::Kind::node, .ops = {{ir::Op(name)}}}, expression.operands);
        const bool may_be_absent = expression.kind == Expression::Kind::conditional;
        return {{.arity = may_be_absent ? Input::Arity::optional : Input::Arity::one}};
    }

    [[nodiscard]] Built variable(core::Slot slot) const {
        const core::Variable& variable = definition_.variables[slot];
        const auto known = facts_.find(slot);
        Built out{{known != facts_.end() ? *known->second : variable_pattern(slot, {})},
                  slot < definition_.row_width && variable.type.base == core::Type::Base::tensor};
        for (const Input& part : out.input.pattern.inputs)
            out.live &= !part.pattern.constant && part.pattern.kind != Pattern::Kind::literal;
        if (variable.optional)
            out.input.arity = Input::Arity::optional;
        return out;
    }

    Built node(const Expression& expression) {
        const std::span<const Expression> operands = expression.operands;
        const bool copies = operands[1].kind != Expression::Kind::literal;
        Pattern pattern{.kind = Pattern::Kind::node,
                        .ops = {{operands[0].literal.as_op()}},
                        .open_inputs = copies,
                        .open_attributes = copies};
        const std::size_t count = expression.names.size();
        for (std::size_t i = 0; i < count; ++i) {
            const Expression& value = operands.last(count)[i];
            pattern.attributes.push_back(
                {expression.names[i],
                 {value.kind == Expression::Kind::variable ? value.index : core::no_slot, value.literal}});
        }
        return build(std::move(pattern), operands.subspan(2, operands.size() - 2 - count));
    }

    Built build(Pattern node, std::span<const Expression> inputs) {
        bool live = false;
        for (const Expression& input : inputs) {
            Built built = describe(input);
            live |= built.live;
            node.inputs.push_back(input.spread ? Input{.arity = Input::Arity::repeated} : std::move(built.input));
        }
        if (!live)
            return {};
        matched_ |= covers(definition_.roots[0].pattern, node, budget_);
        return {{std::move(node)}, true};
    }

    const core::Definition& definition_;
    std::size_t budget_ = 10'000;
    /// What the pattern says of each variable in every match.
    std::map<core::Slot, const Pattern*> facts_;
    bool matched_ = false;
};

struct Candidate {
    const core::Rule* rule;
    const Pattern* pattern;
    std::uint64_t fingerprint;
};

const core::Rule* find_shadow(const std::vector<Candidate>& earlier, const Candidate& later, Budget& budget) {
    if (budget.fingerprints < earlier.size() || budget.steps == 0)
        return nullptr;
    budget.fingerprints -= earlier.size();
    for (const Candidate& candidate : earlier)
        if ((candidate.fingerprint & ~later.fingerprint) == 0 && candidate.rule->level <= later.rule->level &&
            covers(*candidate.pattern, *later.pattern, budget.steps))
            return candidate.rule;
    return nullptr;
}

} // namespace

void warn_of_rules(Context& context) {
    Budget budget;
    std::map<std::string, std::vector<Candidate>> by_phase;
    for (const core::Rule& rule : context.program.rules) {
        const core::Definition& definition = context.program.definitions[rule.definition];
        if (rule.law || definition.roots.size() != 1 || definition.roots[0].arity != Input::Arity::one ||
            definition.extent != core::Extent::values)
            continue;
        const auto phase = std::ranges::find(context.program.phases, rule.phase, &core::Phase::name);
        const bool is_in_order = phase == context.program.phases.end() || !phase->largest_first;
        std::vector<Candidate>& earlier = by_phase[rule.phase];
        const Span span = context.origins[rule.definition].name;
        const Candidate candidate{&rule, &definition.roots[0].pattern, fingerprint(definition.roots[0].pattern)};
        if (const core::Rule* shadow = rule.own && !rule.once ? find_shadow(earlier, candidate, budget) : nullptr)
            context.diagnostics.warning(
                span, cat("the rule ", quote(rule.name), " is shadowed by ", quote(shadow->name)),
                cat("that rule, at ", shadow->location, ", matches all that this one does and comes first"));
        if (!is_unconditional(rule, definition))
            continue;
        if (rule.own && ResultMatcher(definition).matches(rule.results[0]))
            context.diagnostics.warning(
                span, cat("the rule ", quote(rule.name), " matches its own result, so it may never settle"),
                "mark it [once], or add a guard that its result fails");
        if (is_in_order && definition.steps.empty()) // a `let` may fail, and then the later rule has its turn
            earlier.push_back(candidate);
    }
}

} // namespace reweave::compiler
