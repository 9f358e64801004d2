#include "tools/driver/matches.hpp"

#include "graph/names.hpp"
#include "optimize/shipped.hpp"
#include "rewrite/settings.hpp"
#include "support/text.hpp"

namespace reweave::driver {

using matching::Term;
using rewriting::Found;

std::string name_of(const ir::Graph& graph, ir::ValueId value) {
    const std::string& name = ir::public_name(graph, value);
    return name.empty() ? cat('%', value.index) : name;
}

std::string term_text(const ir::Graph& graph, const Term& term) {
    if (term.is(Term::Kind::list))
        return cat('[', join(term.as_list(), ", ", [&](const Term& item) { return term_text(graph, item); }), ']');
    return term.is(Term::Kind::value) ? name_of(graph, {term.as_value()}) : to_string(term);
}

std::map<std::string, Term> named_bindings(const Found& match) {
    std::map<std::string, Term> bindings;
    for (std::size_t slot = 0; slot < match.bindings.size(); ++slot)
        if (!match.definition->variables[slot].hidden && !match.bindings[slot].is(Term::Kind::absent))
            bindings.emplace(match.definition->variables[slot].name, match.bindings[slot]);
    return bindings;
}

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

} // namespace reweave::driver
