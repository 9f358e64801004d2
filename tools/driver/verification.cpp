#include "tools/driver/verification.hpp"

#include "optimize/shipped.hpp"
#include "rewrite/settings.hpp"
#include "support/text.hpp"
#include "tools/driver/rules.hpp"

#include <algorithm>
#include <set>

namespace reweave::driver {
namespace {

struct Subject {
    std::shared_ptr<const matching::Compiled> rules;
    const core::Rule* rule;
};

std::vector<Subject> subjects_of(std::span<const matching::Compiled> own, const VerifyRequest& request) {
    std::vector<Subject> subjects;
    std::set<std::pair<std::string, std::string>> seen;
    std::vector<std::shared_ptr<const matching::Compiled>> sets;
    const auto add = [&](const matching::Compiled& compiled, bool with_imports) {
        const auto rules = sets.emplace_back(
            std::make_shared<const matching::Compiled>(verify::with_parameters(compiled, request.parameters)));
        // Rule text has no file to tell it from other text.
        const std::string text = cat(" in ", sets.size());
        for (const core::Rule& rule : rules->program.rules) {
            const bool wanted = request.only.empty() ? with_imports || rule.own || !rule.location.starts_with("std.")
                                                     : rewriting::is_selected(rule, {.only = request.only});
            // Files may each declare that an operator commutes; it is one law.
            const bool is_general =
                rule.source.starts_with("law commutative ") || rule.source.starts_with("law associative ");
            const std::string place = rule.location + (rule.location.starts_with(text_path) ? text : "");
            if (wanted && seen.emplace(rule.name, is_general ? cat(rule.level) : place).second)
                subjects.push_back({rules, &rule});
        }
    };
    for (const matching::Compiled& rules : own)
        add(rules, false);
    if (request.standard)
        for (const std::string& name : optimizing::shipped_names())
            add(*optimizing::shipped(name), true);
    std::vector<const matching::Compiled*> all(sets.size());
    std::ranges::transform(sets, all.begin(), [](const auto& set) { return set.get(); });
    rewriting::check_options(all, {.parameters = request.parameters});
    for (const std::string& name : request.only)
        if (std::ranges::none_of(subjects, [&](const Subject& subject) {
                return subject.rule->name == name || subject.rule->phase == name;
            }))
            fail("there is no rule or law named ", quote(name));
    return subjects;
}

} // namespace

bool Verification::ok() const {
    return std::ranges::all_of(rules, [](const RuleVerdict& rule) { return rule.verdict.passed(); });
}

Verification verify_rules(std::span<const matching::Compiled> sets, const VerifyRequest& request) {
    if (sets.empty() && !request.standard)
        fail("name the rules to verify, or give --std");
    if (request.instances < 0 || request.instances > 1'000'000)
        fail("--instances must be from 1 to 1000000");
    if (request.seed < 0)
        fail("--seed must be 0 or more");
    verify::Options options{.seed = static_cast<std::uint64_t>(request.seed)};
    if (request.instances > 0)
        options.instances = request.instances;
    else if (request.standard && request.only.empty())
        options.instances /= 4; // there are hundreds, and all are verified with every change
    verify::Solver solver;
    Verification all;
    for (const auto& [rules, rule] : subjects_of(sets, request)) {
        all.rules.push_back(
            {rule->name, rule->location, rule->level, rule->law, verify::verify(*rules, rule->name, options, solver)});
        if (request.observe)
            request.observe(all.rules.back());
    }
    return all;
}

} // namespace reweave::driver
