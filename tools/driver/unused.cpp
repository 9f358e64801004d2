#include "tools/driver/unused.hpp"

#include "graph/names.hpp"
#include "rewrite/explain.hpp"
#include "rewrite/settings.hpp"
#include "rewrite/step.hpp"
#include "support/suggest.hpp"
#include "support/text.hpp"

#include <algorithm>
#include <unordered_map>

namespace reweave::driver {
namespace {

std::uint64_t identity(const ir::Graph& graph, ir::NodeId node) {
    return graph[node].outputs.empty() ? 0 : graph.identity(graph[node].outputs[0]);
}

std::string times_text(std::size_t count) {
    return count == 1 ? "once" : cat(count, " times");
}

struct Taker {
    std::size_t turn;
    std::string name;
};
/// The first rewrite that matched each node, by the identity of its first result.
using Takers = std::unordered_map<std::uint64_t, Taker>;

Takers watch(ir::Model model, Options options, const std::function<void(ir::Model&, const Options&)>& rewrite) {
    Takers takers;
    options.trace = nullptr;
    options.observe = [&](const rewriting::Step& step) {
        for (const ir::NodeId node : step.nodes)
            takers.try_emplace(identity(step.graph, node), Taker{takers.size(), std::string(step.name)});
    };
    rewrite(model, options);
    return takers;
}

std::string who_took(const rewriting::Miss& match, const Takers& takers) {
    const Taker* first = nullptr;
    for (const ir::NodeId node : match.nodes)
        if (const auto at = takers.find(identity(*match.graph, node));
            at != takers.end() && (first == nullptr || at->second.turn < first->turn))
            first = &at->second;
    return cat("it matches at ", quote(public_name(*match.graph, match.root)), ", but ",
               first != nullptr ? quote(first->name) + " took its nodes first"
                                : "before its turn those nodes were folded, merged, dropped or rewired");
}

} // namespace

Unused find_unused(ir::Model start, std::span<const matching::Compiled> own, const Options& options,
                   const Report& report, const std::function<void(ir::Model&, const Options&)>& rewrite) {
    std::optional<Takers> takers;
    Unused reasons;
    for (const matching::Compiled& rules : own) {
        const auto name_of = [&](rewriting::Target target) { return rules.program.rules[*target.rule].name; };
        const bool is_generated = !rules.code.definitions.empty(); // it keeps neither patterns nor locations
        std::vector<rewriting::Target> idle;
        for (std::size_t i = 0; i < rules.program.rules.size(); ++i) {
            const core::Rule& rule = rules.program.rules[i];
            const bool is_import = !rule.own && (is_generated || rule.location.starts_with("std."));
            if (rule.law || is_import || report.fired.contains(rule.name) || !rewriting::is_selected(rule, options))
                continue;
            if (const auto held = report.blocked.find(rule.name); held != report.blocked.end())
                reasons[rule.name] = "held back: " + held->second;
            else if (is_generated)
                reasons[rule.name] = "generated code cannot tell why; 'reweave optimize' on its rule file does";
            else
                idle.push_back({rule.definition, i});
        }
        if (idle.empty())
            continue;
        const std::vector<rewriting::Miss> misses = rewriting::nearest_misses(start, rules, idle, options);
        for (std::size_t i = 0; i < idle.size(); ++i) {
            if (!misses[i].nodes.empty() && !takers)
                takers = watch(start, options, rewrite);
            reasons[name_of(idle[i])] =
                takers && !misses[i].nodes.empty() ? who_took(misses[i], *takers) : misses[i].text;
        }
    }
    return reasons;
}

void require_known_rules(std::span<const Expectation> expected, std::span<const matching::Compiled* const> sets) {
    std::vector<std::string> rules, laws;
    for (const matching::Compiled* set : expected.empty() ? sets.first(0) : sets)
        for (const core::Rule& rule : set->program.rules)
            (rule.law ? laws : rules).push_back(rule.name);
    for (const auto& [name, times] : expected) {
        if (std::ranges::count(rules, name) > 0)
            continue;
        if (std::ranges::count(laws, name) > 0)
            fail("--expect takes a rule, but ", quote(name), " is a law, and laws are searched, not fired");
        fail("--expect: there is no rule named ", quote(name), or_did_you_mean(name, rules));
    }
}

void require_fired(std::span<const Expectation> expected, const Report& report, const Unused& unused) {
    std::vector<std::string> failures;
    for (const auto& [name, times] : expected) {
        const std::size_t count = report.fired.contains(name) ? report.fired.at(name) : 0;
        if (times ? count == *times : count > 0)
            continue;
        const std::string reason = unused.contains(name)           ? unused.at(name)
                                   : report.blocked.contains(name) ? report.blocked.at(name)
                                                                   : "";
        failures.push_back(cat("--expect ", name, times ? cat('=', *times) : "", " fails: it ",
                               count == 0 ? "never fired" : "fired " + times_text(count),
                               reason.empty() ? "" : cat(" (", reason, ')')));
    }
    if (!failures.empty())
        fail(join(failures, "; "), ". Nothing was written");
}

} // namespace reweave::driver
