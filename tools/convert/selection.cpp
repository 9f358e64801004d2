#include "tools/convert/selection.hpp"

#include "support/suggest.hpp"
#include "support/text.hpp"

#include <fnmatch.h>

#include <algorithm>
#include <map>

namespace reweave::converting {
namespace {

using ir::NodeId;
using ir::ValueId;
using optimizing::add_results;
using optimizing::for_each_node;

/// Weakest first.
enum class Naming : std::uint8_t { glob, op, name };

bool is_named(const ir::Graph& graph, const ir::Node& node, const std::string& word, Naming how) {
    const auto fits = [&](const std::string& name) {
        return !name.empty() &&
               (how == Naming::glob ? fnmatch(word.c_str(), name.c_str(), FNM_NOESCAPE) == 0 : name == word);
    };
    const auto result_fits = [&](ValueId output) { return fits(graph[output].name); };
    return (how != Naming::name && fits(node.op.name())) ||
           (how != Naming::op && (fits(node.name) || std::ranges::any_of(node.outputs, result_fits)));
}

/// The first results at or below those of `start` that are among `survivors`. Nodes in `seen` have given theirs.
void add_heirs(const ir::Graph& graph, NodeId start, const NameSet& survivors, std::set<const ir::Node*>& seen,
               NameSet& heirs) {
    std::vector<NodeId> pending{start};
    while (!pending.empty()) {
        const ir::Node& node = graph[pending.back()];
        pending.pop_back();
        if (!seen.insert(&node).second)
            continue;
        for (const ValueId output : node.outputs) {
            if (survivors.contains(graph[output].name)) {
                heirs.insert(graph[output].name);
                continue;
            }
            for (const ir::Use use : graph[output].uses)
                pending.push_back(use.node);
        }
    }
}

[[noreturn]] void names_nothing(const ir::Graph& root, const std::string& word, std::string_view flag) {
    std::vector<std::string> known;
    for_each_node(root, [&](const ir::Graph& graph, NodeId id) {
        known.insert(known.end(), {graph[id].op.name(), graph[id].name});
        for (const ValueId output : graph[id].outputs)
            known.push_back(graph[output].name);
    });
    fail(flag, ' ', quote(word), ": the model has no operator, node or result of that name",
         or_did_you_mean(word, known));
}

std::map<std::string, Naming> find(const ir::Graph& before, const ir::Graph& after, std::span<const std::string> words,
                                   std::string_view flag) {
    NameSet survivors;
    if (!words.empty())
        for_each_node(after, [&](const ir::Graph& graph, NodeId id) { add_results(graph, id, survivors); });
    std::map<std::string, Naming> found;
    for (const std::string& word : words) {
        bool names_any = false;
        for (const Naming how : {Naming::name, Naming::op, Naming::glob}) {
            if (how == Naming::glob && names_any)
                break;
            NameSet results;
            std::set<const ir::Node*> seen;
            for (const ir::Graph* root : {&before, &after})
                for_each_node(*root, [&](const ir::Graph& graph, NodeId id) {
                    if (!is_named(graph, graph[id], word, how))
                        return;
                    names_any = true;
                    add_heirs(graph, id, survivors, seen, results);
                });
            for (const std::string& result : results)
                found[result] = std::max(found[result], how);
        }
        if (!names_any)
            names_nothing(before, word, flag);
    }
    // A node with several results is named as a whole.
    if (!found.empty())
        for_each_node(after, [&](const ir::Graph& graph, NodeId id) {
            const auto is_found = [&](ValueId output) { return found.contains(graph[output].name); };
            if (const auto one = std::ranges::find_if(graph[id].outputs, is_found); one != graph[id].outputs.end())
                for (const ValueId output : graph[id].outputs)
                    if (graph[output].is_used())
                        found.emplace(graph[output].name, found.at(graph[*one].name));
        });
    return found;
}

} // namespace

NameSet named_by(const ir::Graph& before, const ir::Graph& after, const std::string& word, std::string_view flag) {
    NameSet names;
    for (const auto& entry : find(before, after, {&word, 1}, flag))
        names.insert(entry.first);
    return names;
}

Selection select(const ir::Graph& before, const ir::Graph& after, std::span<const std::string> keep,
                 std::span<const std::string> force) {
    const std::map<std::string, Naming> kept = find(before, after, keep, "--keep");
    Selection selection;
    for (const auto& [name, how] : find(before, after, force, "--force"))
        if (const auto rival = kept.find(name); rival == kept.end() || rival->second < how)
            selection.force.insert(name);
    for (const auto& entry : kept)
        if (!selection.force.contains(entry.first))
            selection.keep.insert(entry.first);
    return selection;
}

} // namespace reweave::converting
