#include "matches.hpp"

#include "console.hpp"
#include "graph/names.hpp"
#include "optimize/shipped.hpp"
#include "rewrite/settings.hpp"
#include "summary.hpp"
#include "support/text.hpp"

namespace reweave::cli {
namespace {

using matching::Term;
using rewriting::Found;

/// A value that `--after-std` has made may have no name yet.
std::string name_of(const ir::Graph& graph, ir::ValueId value) {
    const std::string& name = ir::public_name(graph, value);
    return name.empty() ? cat('%', value.index) : name;
}

std::string term_text(const ir::Graph& graph, const Term& term) {
    if (term.is(Term::Kind::list))
        return cat('[', join(term.as_list(), ", ", [&](const Term& item) { return term_text(graph, item); }), ']');
    return term.is(Term::Kind::value) ? name_of(graph, {term.as_value()}) : to_string(term);
}

Json term_json(const ir::Graph& graph, const Term& term) {
    switch (term.kind()) {
    case Term::Kind::absent: return {};
    case Term::Kind::boolean: return term.as_bool();
    case Term::Kind::integer: return term.as_int();
    case Term::Kind::real: return term.as_real();
    case Term::Kind::string: return term.as_string();
    case Term::Kind::list: break;
    default: return term_text(graph, term);
    }
    Json items = Json::array();
    for (const Term& item : term.as_list())
        items.push(term_json(graph, item));
    return items;
}

std::map<std::string, Term> named_bindings(const Found& match) {
    std::map<std::string, Term> bindings;
    for (std::size_t slot = 0; slot < match.bindings.size(); ++slot)
        if (!match.definition->variables[slot].hidden && !match.bindings[slot].is(Term::Kind::absent))
            bindings.emplace(match.definition->variables[slot].name, match.bindings[slot]);
    return bindings;
}

Json matches_json(const std::vector<Found>& found) {
    Json matches = Json::array();
    for (const Found& match : found) {
        Json bindings = Json::object();
        for (const auto& [name, term] : named_bindings(match))
            bindings.set(name, term_json(*match.graph, term));
        Json roots = Json::array();
        for (const ir::ValueId root : match.roots)
            roots.push(name_of(*match.graph, root));
        Json entry = Json::object();
        entry.set("name", match.definition->name)
            .set("root", name_of(*match.graph, match.roots[0]))
            .set("bindings", std::move(bindings));
        if (match.roots.size() > 1)
            entry.set("roots", std::move(roots));
        matches.push(std::move(entry));
    }
    return matches;
}

} // namespace

Matches match_model(ir::Model& model, const matching::Compiled& rules, const MatchRequest& request) {
    const std::vector<rewriting::Target> targets = rewriting::targets(rules, request.pattern);
    rewriting::check_options(std::vector{&rules}, request.options);
    if (request.after_std)
        optimizing::apply_standard(model, request.options.numerics, true);
    Matches matches;
    for (std::size_t i = 0; !request.why.empty() && i < targets.size(); ++i)
        matches.reasons.emplace_back(rules.program.definitions[targets[i].definition].name,
                                     rewriting::explain(model, rules, targets[i], request.why, request.options));
    matches.found = rewriting::find(model, rules, targets, request.options);
    return matches;
}

Json to_json(const Matches& matches) {
    Json json = Json::object().set("matches", matches_json(matches.found));
    Json why = Json::object();
    for (const auto& [name, reason] : matches.reasons)
        why.set(name, reason);
    return matches.reasons.empty() ? json : json.set("why", why);
}

void print_matches(const std::vector<Found>& found) {
    std::vector<std::vector<std::string>> rows;
    for (const Found& match : found) {
        const auto root = [&](ir::ValueId value) { return name_of(*match.graph, value); };
        const auto binding = [&](const auto& entry) {
            return cat(entry.first, " = ", term_text(*match.graph, entry.second));
        };
        rows.push_back({match.definition->name, "at " + plain(join(match.roots, ", ", root)),
                        plain(join(named_bindings(match), ", ", binding))});
    }
    print_table(rows, "lll");
    print(cat(found.size(), found.size() == 1 ? " match" : " matches",
              found.empty() ? "; --why VALUE tells what fails at a value" : ""));
}

} // namespace reweave::cli
