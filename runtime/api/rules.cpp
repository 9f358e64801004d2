#include "api/access.hpp"
#include "match/archive.hpp"
#include "match/attributes.hpp"
#include "optimize/optimize.hpp"
#include "rewrite/find.hpp"
#include "support/file.hpp"
#include "support/text.hpp"

namespace reweave {
namespace {

using detail::Access;
using detail::Term;

template <class TermAt>
Match to_match(const core::Definition& definition, const ir::Graph& graph, std::span<const ir::ValueId> roots,
               TermAt term_at) {
    Match match{definition.name, Access::handle<Value>(graph, roots[0]), {}, {}};
    for (const ir::ValueId root : roots)
        match.roots.push_back(Access::handle<Value>(graph, root));
    for (core::Slot slot = 0; slot < definition.row_width; ++slot)
        if (!definition.variables[slot].hidden)
            match.bindings.emplace(definition.variables[slot].name, Access::binding(graph, term_at(slot)));
    return match;
}

} // namespace

RuleSet Access::rule_set(std::shared_ptr<const matching::Compiled> compiled) {
    RuleSet rules;
    rules.compiled_ = std::move(compiled);
    return rules;
}

std::vector<const matching::Compiled*> Access::compiled(const std::vector<RuleSet>& sets) {
    std::vector<const matching::Compiled*> compiled;
    compiled.reserve(sets.size());
    for (const RuleSet& rules : sets)
        compiled.push_back(&Access::compiled(rules));
    return compiled;
}

Binding Access::binding(const ir::Graph& graph, Term term) {
    Binding result;
    result.graph_ = &graph;
    result.term_ = std::move(term);
    return result;
}

RuleSet RuleSet::load(const std::string& path) {
    return Access::rule_set(std::make_shared<const matching::Compiled>(matching::read_archive(read_file(path), path)));
}

RuleSet RuleSet::load_bytes(std::string_view bytes) {
    return Access::rule_set(std::make_shared<const matching::Compiled>(matching::read_archive(bytes, "the rule set")));
}

std::vector<std::string> RuleSet::rule_names() const {
    std::vector<std::string> names;
    for (const core::Rule& rule : compiled_->program.rules)
        if (!rule.law)
            names.push_back(rule.name);
    return names;
}

void Binding::read(Value& out) const {
    out = Access::handle<Value>(*graph_, ir::ValueId{term_.as_value()});
}

void Binding::read(Tensor& out) const {
    out = matching::constant_of(*graph_, term_);
}

void Binding::read(Dimension& out) const {
    out = detail::to_dimension(term_.as_dim());
}

void Binding::read(std::string& out) const {
    out = term_.is(Term::Kind::op) ? term_.as_op().name() : term_.as_string();
}

const Binding& Match::operator[](std::string_view variable) const {
    const auto at = bindings.find(variable);
    if (at == bindings.end())
        fail(name, " has no variable ", quote(variable));
    return at->second;
}

std::vector<Match> find(const Model& model, const RuleSet& rules, std::string_view name, const Options& options) {
    const matching::Compiled& compiled = Access::compiled(rules);
    std::vector<Match> matches;
    for (const rewriting::Found& found :
         rewriting::find(Access::internal(model), compiled, rewriting::targets(compiled, name), options))
        matches.push_back(to_match(*found.definition, *found.graph, found.roots,
                                   [&](core::Slot slot) { return found.bindings[slot]; }));
    return matches;
}

void declare(Model& model, const RuleSet& rules, const Options& options) {
    optimizing::declare_externs(Access::internal(model), Access::compiled(std::vector{rules}), options);
}

Report rewrite(Model& model, const RuleSet& rules, const Options& options) {
    return rewrite(model, std::vector{rules}, options);
}

Report rewrite(Model& model, const std::vector<RuleSet>& sets, const Options& options) {
    return optimizing::optimize(Access::internal(model), Access::compiled(sets), options);
}

Report rewrite(Model& model, const RuleSet& rules, std::string_view name, const Replace& replace,
               const Options& options) {
    if (name.empty())
        fail("a callback needs the name of a pattern or rule");
    matching::Compiled one = Access::compiled(rules);
    const rewriting::Target target = rewriting::targets(one, name).at(0);
    core::Rule rule = target.rule ? one.program.rules[*target.rule]
                                  : core::Rule{.name = std::string(name), .definition = target.definition};
    rule.results.clear();
    one.program.rules = {std::move(rule)};
    one.laws = nullptr;
    one.code.rules = {[&](detail::Scope& scope) -> std::vector<detail::Part> {
        const matching::Site& site = scope.site();
        const Match match = to_match(one.program.definitions[target.definition], site.graph, site.roots,
                                     [&](core::Slot slot) { return scope[slot]; });
        Builder builder = Access::builder(site.graph, site.setting.opset, site.graph.producer(site.roots[0])->position);
        const ir::ValueId result = Access::id(site.graph, replace(match, builder));
        if (!result)
            return {};
        // Unlike a rule, a callback can reach values below the root.
        for (const ir::Use use : site.graph[site.roots[0]].uses)
            if (!site.is_new(use.node) && site.graph.depends_on(result, use.node))
                fail("the replacement for ", quote(match.root.name()),
                     " reads a user of that value, which would make a cycle");
        return {{Term::value(result.index)}};
    }};
    return optimizing::optimize(Access::internal(model), std::vector<const matching::Compiled*>{&one}, options);
}

} // namespace reweave
