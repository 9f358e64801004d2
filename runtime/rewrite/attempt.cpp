#include "rewrite/attempt.hpp"

#include "match/attributes.hpp"
#include "match/interpreter.hpp"
#include "match/refusal.hpp"
#include "match/replacement.hpp"

#include <algorithm>

namespace reweave::rewriting {
namespace {

using ir::ValueId;
using matching::Refusal;
using matching::Site;
using matching::Term;

/// The results for a whole node stand by its outputs. Those of outputs that nothing reads are dropped.
std::vector<detail::Part> parts_by_output(Site& site, const std::vector<detail::Part>& parts) {
    const std::size_t needed = site.graph[site.roots.back()].slot + 1;
    Term::List all;
    for (const detail::Part& part : parts) {
        if (!part.spread)
            all.push_back(part.term);
        else if (part.term.is(Term::Kind::list))
            all.insert(all.end(), part.term.as_list().begin(), part.term.as_list().end());
        else
            for (const ValueId output : matching::outputs_of(site, part.term, needed - std::min(needed, all.size())))
                all.push_back(Term::value(output.index));
    }
    const std::size_t outputs = site.graph.producer(site.roots[0])->outputs.size();
    if (all.size() < needed || (all.size() > outputs && site.graph.producer(site.roots[0])->op.is("Split")))
        fail<Refusal>("it has ", all.size(), " results for ", outputs, " outputs");
    std::vector<detail::Part> kept;
    for (const ValueId root : site.roots)
        kept.push_back({all[site.graph[root].slot]});
    return kept;
}

std::vector<ValueId> result_values(Site& site, const std::vector<detail::Part>& parts) {
    std::vector<ValueId> values;
    const auto add = [&](const Term& term) {
        if (term.is(Term::Kind::value) || term.is(Term::Kind::absent) || values.size() >= site.roots.size()) {
            values.push_back({term.as_value()});
        } else { // a bare number or list takes its root's element type
            const DType type = site.graph[site.roots[values.size()]].facts.dtype;
            values.push_back(site.graph.add_constant(matching::term_tensor(term, type)));
        }
    };
    for (const detail::Part& part : parts) {
        const bool hands_out = part.spread || (parts.size() == 1 && site.roots.size() > 1);
        if (!hands_out)
            add(part.term);
        else if (part.term.is(Term::Kind::list))
            std::ranges::for_each(part.term.as_list(), add);
        else
            std::ranges::copy(matching::outputs_of(site, part.term), std::back_inserter(values));
    }
    if (values.size() != site.roots.size())
        fail<Refusal>("it has ", values.size(), " results for ", site.roots.size(), " roots");
    return values;
}

/// As an expression, down to the nodes that `expand` turns away, or a few levels.
template <class Expand> std::string spell(const ir::Graph& graph, ValueId value, Expand expand, int depth = 0) {
    if (!value)
        return "_";
    const ir::Node* node = graph.producer(value);
    if (node != nullptr && expand(graph[value].producer) && depth < 4) {
        const auto shown = node->inputs().first(std::min<std::size_t>(node->inputs().size(), 6));
        return cat(node->op.name(), '(',
                   join(shown, ", ", [&](ValueId input) { return spell(graph, input, expand, depth + 1); }),
                   shown.size() < node->inputs().size() ? ", ..)" : ")");
    }
    if (graph[value].name.empty())
        return graph[value].facts.constant ? cat("const ", graph[value].facts) : cat('%', value.index);
    const std::string name = quote(graph[value].name);
    return name.substr(1, name.size() - 2);
}

} // namespace

Attempt attempt_rule(const matching::Search& search, std::size_t index, const matching::Candidate& candidate,
                     Site& site) {
    const matching::Compiled& rules = *search.setting.rules;
    const core::Rule& rule = rules.program.rules[index];
    matching::Scope scope = search.scope(rule.definition, candidate.row, site);
    site.may_copy = rule.copies;
    const bool is_whole = site.extent == core::Extent::node;
    if (is_whole && site.roots.size() > 1 && !site.graph[site.roots[0]].is_used())
        site.roots = site.roots.subspan(1);
    const bool is_off = rule.level > search.setting.numerics;
    try {
        if (!search.passes(rule.definition, scope))
            return {};
    } catch (const Error&) { // a missing parameter matters only once the rule is on
        if (!is_off)
            throw;
    }
    if (is_off)
        return {Attempt::Status::held, cat("needs --numerics ", rule.level)};
    try {
        const std::vector<detail::Part> parts = matching::run_results(rules, index, scope);
        if (parts.empty()) // a callback has declined
            return {};
        const bool is_by_output = is_whole && (parts.size() > 1 || parts[0].spread);
        return check_guarantees(site, result_values(site, is_by_output ? parts_by_output(site, parts) : parts));
    } catch (const matching::Misplaced&) {
        return {};
    } catch (const Refusal& refusal) {
        return {Attempt::Status::held, cat("the replacement cannot be built: ", refusal.what())};
    }
}

void hold_if_fragile(Attempt& attempt, const Site& site, const ops::Fragility& fragility) {
    const auto root = std::ranges::find_if(site.roots, [&](ValueId value) { return fragility.is_fragile(value); });
    if (attempt.status == Attempt::Status::ready && root != site.roots.end())
        attempt = {Attempt::Status::held,
                   cat("a rounding error in ", quote(site.graph[*root].name),
                       " could move an integer or a comparison that follows, or make an infinity or a NaN")};
}

std::string describe_rewrite(const Site& site, std::span<const ValueId> results) {
    const std::vector<ir::NodeId> matched = site.matched();
    const auto name = [&](ValueId v) { return spell(site.graph, v, [](ir::NodeId) { return false; }); };
    const auto before = [&](ValueId v) {
        return spell(site.graph, v, [&](ir::NodeId n) { return std::ranges::binary_search(matched, n); });
    };
    const auto after = [&](ValueId v) { return spell(site.graph, v, [&](ir::NodeId n) { return site.is_new(n); }); };
    if (site.roots.size() > 8)
        return cat(name(site.roots[0]), " and ", site.roots.size() - 1, " more = ", before(site.roots[0]), ", .. => ",
                   after(results[0]), ", ..");
    return cat(join(site.roots, ", ", name), " = ", join(site.roots, ", ", before), " => ", join(results, ", ", after));
}

} // namespace reweave::rewriting
