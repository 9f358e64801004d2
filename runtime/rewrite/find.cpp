#include "rewrite/find.hpp"

#include "match/search.hpp"
#include "rewrite/settings.hpp"
#include "support/text.hpp"

namespace reweave::rewriting {
namespace {

using ir::ValueId;

void find_at(matching::Search& search, std::span<const std::uint32_t> definitions, ValueId root, bool with_nodes,
             std::vector<Found>& found) {
    for (const std::uint32_t entry : search.labels.entries_at(root)) {
        const core::Definition& definition = search.setting.rules->program.definitions[definitions[entry]];
        const ir::Value& value = search.graph[root];
        if (definition.extent == core::Extent::values && value.producer && !value.is_used() && value.name.empty())
            continue; // an output that is left out
        for (const matching::Candidate& candidate : search.candidates(definitions[entry], root)) {
            matching::Site site = search.site(candidate);
            matching::Scope scope = search.scope(definitions[entry], candidate.row, site);
            const bool holds = search.passes(definitions[entry], scope);
            search.graph.roll_back(site.start);
            if (!holds && !search.is_exhausted())
                continue;
            // Every member of a group finds the same group.
            if (holds && (candidate.roots[0] == root || definition.extent == core::Extent::region)) {
                Found& match = found.emplace_back(
                    Found{&definition, &search.graph, {candidate.roots.begin(), candidate.roots.end()}, {}});
                for (core::Slot slot = 0; slot < definition.row_width; ++slot)
                    match.bindings.push_back(scope[slot]);
                if (with_nodes)
                    match.nodes = site.matched();
            }
            break;
        }
        if (search.is_exhausted()) // a list of matches that may lack some would mislead
            fail("cannot tell whether ", quote(definition.name), " matches at ", quote(search.graph[root].name), ": ",
                 matching::Work::excuse);
        search.trim();
    }
}

void find_in(ir::Graph& graph, const matching::Setting& setting, std::span<const std::uint32_t> definitions,
             bool with_nodes, std::vector<Found>& found) {
    matching::Search search(graph, setting, definitions);
    search.labels.label_all();
    for (std::uint32_t index = 0; index < graph.value_limit(); ++index) {
        const ir::Value& value = graph[ValueId{index}];
        if (value.kind == ir::Value::Kind::input || (value.kind == ir::Value::Kind::constant && value.is_used()))
            find_at(search, definitions, {index}, with_nodes, found);
    }
    const std::vector<ir::NodeId> order = graph.order();
    for (const ir::NodeId id : order)
        for (const ValueId output : std::vector(graph[id].outputs))
            find_at(search, definitions, output, with_nodes, found);
    for (const ir::NodeId id : order)
        for (ir::Body& body : graph[id].bodies)
            find_in(body.graph, setting, definitions, with_nodes, found);
}

} // namespace

std::vector<Target> targets(const matching::Compiled& rules, std::string_view name) {
    const core::Program& program = rules.program;
    std::vector<Target> all;
    std::vector<Target> named;
    for (std::uint32_t i = 0; i < program.definitions.size(); ++i) {
        if (program.definitions[i].reported)
            all.push_back({i, {}});
        if (program.definitions[i].reported && program.definitions[i].name == name)
            named.push_back({i, {}});
    }
    for (std::size_t i = 0; i < program.rules.size(); ++i) {
        const core::Rule& rule = program.rules[i];
        if (!rule.law && rule.own)
            all.push_back({rule.definition, i});
        if (!rule.law && rule.name == name)
            named.push_back({rule.definition, i});
    }
    if (!name.empty() && named.empty())
        fail("there is no rule, or pattern without parameters, named ", quote(name), all.empty() ? "" : "; there are ",
             join(all, ", ", [&](const Target& target) { return program.definitions[target.definition].name; }));
    return name.empty() ? all : named;
}

std::vector<Found> find(ir::Model& model, const matching::Compiled& rules, std::span<const Target> wanted,
                        const Options& options, bool with_nodes) {
    declare_externs(model, rules, options);
    Functions functions = model.functions;
    const matching::Setting setting = make_setting(rules, model, options, functions);
    std::vector<std::uint32_t> definitions;
    for (const Target& target : wanted) {
        require_runnable(rules, target.definition, nullptr);
        definitions.push_back(target.definition);
    }
    std::vector<Found> found;
    find_in(model.graph, setting, definitions, with_nodes, found);
    return found;
}

} // namespace reweave::rewriting
