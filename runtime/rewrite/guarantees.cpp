// What the engine promises of every rewrite, so that no rule has to. Each check takes time in
// proportion to the match and the replacement; only the one for cycles looks further.
#include "io/opset.hpp"
#include "match/replacement.hpp"
#include "ops/defaults.hpp"
#include "ops/externs.hpp"
#include "ops/traits.hpp"
#include "rewrite/attempt.hpp"
#include "support/text.hpp"

#include <algorithm>
#include <map>
#include <set>

namespace reweave::rewriting {
namespace {

using ir::NodeId;
using ir::ValueId;
using matching::Site;
using Values = std::span<const ValueId>;
/// Empty where the guarantee holds.
using Objection = std::string;

/// Tells whether a value is among some. A region may have thousands of roots, and most rules have one.
class Among {
  public:
    explicit Among(Values values) : values_(values) {
        if (values.size() > 8) {
            sorted_.assign(values.begin(), values.end());
            std::ranges::sort(sorted_);
        }
    }
    bool operator()(ValueId value) const {
        return sorted_.empty() ? std::ranges::count(values_, value) > 0 : std::ranges::binary_search(sorted_, value);
    }

  private:
    Values values_;
    std::vector<ValueId> sorted_;
};

/// Removes the new nodes that no result needs, and gives the others.
std::vector<NodeId> needed_new_nodes(Site& site, Values results) {
    std::vector<NodeId> added;
    const Among is_result(results);
    const auto is_needed = [&](ValueId value) { return site.graph[value].is_used() || is_result(value); };
    for (std::uint32_t index = site.graph.node_limit(); index-- > site.start.nodes;) {
        const NodeId id{index};
        if (site.graph[id].removed)
            continue;
        if (std::ranges::any_of(site.graph[id].outputs, is_needed))
            added.push_back(id);
        else
            site.graph.remove(id);
    }
    return added;
}

Objection keeps_types(const Site& site, Values results) {
    for (std::size_t i = 0; i < results.size(); ++i) {
        const ir::Facts& before = site.graph[site.roots[i]].facts;
        const ir::Facts& after = site.graph[results[i]].facts;
        if (before.kind != after.kind || before.dtype != after.dtype || before.shape != after.shape)
            return cat("the replacement is ", after, ", which is not provably the root's ", before);
    }
    return {};
}

/// Compares new nodes with the old ones that they would replace.
class Rebuilds {
  public:
    explicit Rebuilds(const Site& site) : site_(site), graph_(site.graph) {}

    bool operator()(ValueId result, ValueId root) {
        if (result != root && !same(result, root))
            return false;
        while (!pending_.empty()) { // each pair of nodes is opened once
            const auto [made, old] = pending_.back();
            pending_.pop_back();
            if (made != old && !same(made, old))
                return false;
        }
        return true;
    }

  private:
    bool same(ValueId made, ValueId old) {
        if (!made || !old)
            return false;
        if (graph_[made].facts.constant)
            return graph_[made].facts.constant == graph_[old].facts.constant;
        const NodeId a = graph_[made].producer;
        const NodeId b = graph_[old].producer;
        if (!site_.is_new(a) || !b || graph_[a].op != graph_[b].op || graph_[made].slot != graph_[old].slot ||
            graph_[a].outputs.size() != graph_[b].outputs.size() || !same_attributes(a, b) || !same_attributes(b, a))
            return false;
        if (opened_.emplace(a, b).second)
            for (std::size_t i = 0; i < std::max(graph_[a].operands.size(), graph_[b].operands.size()); ++i)
                pending_.emplace_back(operand(a, i), operand(b, i));
        return true;
    }

    [[nodiscard]] ValueId operand(NodeId node, std::size_t index) const {
        return index < graph_[node].operands.size() ? graph_[node].operands[index] : ValueId{};
    }

    [[nodiscard]] bool same_attributes(NodeId a, NodeId b) const {
        return std::ranges::all_of(graph_[a].attributes, [&](const auto& entry) {
            const ir::Attribute* other = graph_[b].attributes.find(entry.name);
            return other != nullptr ? *other == entry.value : ops::is_default(graph_, a, entry.name);
        });
    }

    const Site& site_;
    const ir::Graph& graph_;
    std::vector<std::pair<ValueId, ValueId>> pending_;
    std::set<std::pair<NodeId, NodeId>> opened_;
};

bool changes_nothing(const Site& site, Values results) {
    const ir::Graph& graph = site.graph;
    if (results.size() == 1 && results[0].index < site.start.values) {
        // An output cannot take over the name of an input or of another output, so its Identity would come back.
        const ir::Value& root = graph[site.roots[0]];
        const ir::Value& result = graph[results[0]];
        const bool has_fixed_name =
            result.is_output() || result.kind == ir::Value::Kind::input || result.kind == ir::Value::Kind::capture;
        return results[0] == site.roots[0] ||
               (has_fixed_name && root.uses.empty() && graph[root.producer].op.is("Identity") &&
                graph[root.producer].input(0) == results[0]);
    }
    if (site.may_copy)
        return std::ranges::equal(results, site.roots);
    Rebuilds rebuilds(site);
    for (std::size_t i = 0; i < results.size(); ++i)
        if (!rebuilds(results[i], site.roots[i]))
            return false;
    return true;
}

/// The values from before the attempt that the replacement reads, or is.
std::vector<ValueId> old_values_read(const Site& site, Values results, std::span<const NodeId> added) {
    std::vector<ValueId> read(results.begin(), results.end());
    for (const NodeId id : added)
        read.insert(read.end(), site.graph[id].operands.begin(), site.graph[id].operands.end());
    std::erase_if(read, [&](ValueId value) { return value.index >= site.start.values; });
    return read;
}

/// With one root, all that a match binds lies above it, but `users` leads below. With several, one may feed another.
Objection makes_no_cycle(const Site& site, std::vector<ValueId> read) {
    const ir::Graph& graph = site.graph;
    if (site.extent == core::Extent::region) { // a region is cut so that it feeds none of its own inputs
        const std::vector<NodeId> matched = site.matched();
        std::vector<ValueId> inputs;
        for (const NodeId id : matched)
            for (const ValueId operand : graph[id].operands)
                if (operand && !std::ranges::binary_search(matched, graph[operand].producer))
                    inputs.push_back(operand);
        std::erase_if(read, Among(inputs));
    }
    const auto feeds = [&](ValueId root, ValueId value) {
        const ir::Node* source = graph.producer(value);
        return source != nullptr && std::ranges::any_of(source->operands, [&](ValueId operand) {
                   return graph.depends_on(operand, graph[root].producer);
               });
    };
    for (const ValueId value : read) {
        const bool is_root = std::ranges::count(site.roots, value) > 0;
        for (const ValueId root : site.roots)
            if (feeds(root, value) || (is_root && feeds(value, root)))
                return cat("it would make a cycle through ", quote(graph[value].name));
    }
    return {};
}

/// The old nodes that nothing would use after the rewrite.
std::set<NodeId> dying_nodes(const Site& site, Values results) {
    const ir::Graph& graph = site.graph;
    std::map<ValueId, std::size_t> lost_uses;
    const Among is_result(results), is_root(site.roots);
    const auto is_dead = [&](ValueId value) {
        if (is_result(value))
            return false;
        if (is_root(value))
            return std::ranges::none_of(graph[value].uses, [&](ir::Use use) { return site.is_new(use.node); });
        return !graph[value].is_output() && graph[value].uses.size() == lost_uses[value];
    };
    std::set<NodeId> dying;
    std::vector<ValueId> pending(site.roots.begin(), site.roots.end());
    while (!pending.empty()) {
        const NodeId id = graph[pending.back()].producer;
        pending.pop_back();
        if (!id || dying.contains(id) || !std::ranges::all_of(graph[id].outputs, is_dead))
            continue;
        dying.insert(id);
        for (const ValueId operand : graph[id].operands)
            if (operand && graph[operand].producer && ++lost_uses[operand] > 0)
                pending.push_back(operand);
    }
    return dying;
}

bool is_heavy(const ir::Node& node) {
    const ops::Mapping mapping = ops::traits(node.op).mapping;
    return mapping == ops::Mapping::many_to_many || node.callee || !node.bodies.empty() ||
           ops::meaning_of(node) != nullptr;
}

/// The usual case: only the match uses its inner nodes, so each one either dies or serves the replacement.
bool is_self_contained(const Site& site, std::span<const NodeId> matched) {
    const ir::Graph& graph = site.graph;
    const auto is_inside = [&](ir::Use use) {
        return site.is_new(use.node) || std::ranges::binary_search(matched, use.node);
    };
    const auto is_private = [&](ValueId value) {
        return value == site.roots[0] ||
               (!graph[value].is_output() && std::ranges::all_of(graph[value].uses, is_inside));
    };
    return site.roots.size() == 1 && std::ranges::all_of(matched, [&](NodeId id) {
               return ops::is_pure(graph, id) && std::ranges::all_of(graph[id].outputs, is_private);
           });
}

Objection repeats_no_work(const Site& site, Values results, std::span<const NodeId> added) {
    const ir::Graph& graph = site.graph;
    const std::vector<NodeId> matched = site.matched();
    if (is_self_contained(site, matched))
        return {};
    const std::set<NodeId> dying = dying_nodes(site, results);
    std::vector<NodeId> kept = matching::cone(graph, old_values_read(site, results, added), matched);
    std::ranges::sort(kept);
    const bool adds_heavy = std::ranges::any_of(added, [&](NodeId id) { return is_heavy(graph[id]); });
    for (const NodeId id : matched) {
        const bool stays = !dying.contains(id);
        if (!ops::is_pure(graph, id)) {
            const auto is_twin = [&](NodeId other) {
                return graph[other].op == graph[id].op || (stays && graph[other].callee);
            };
            if (const auto twins = std::ranges::count_if(added, is_twin);
                twins > 0 && twins > std::ranges::count_if(dying, is_twin))
                return cat("it would duplicate the ", describe(graph, id), ", which is random or unknown");
        }
        if (!stays || site.may_copy || std::ranges::binary_search(kept, id))
            continue;
        if (adds_heavy && is_heavy(graph[id]))
            return cat("the ", describe(graph, id), " has another use, so its work would be done twice");
        if (added.size() > dying.size() && !site.setting.may_grow)
            return cat("the ", describe(graph, id), " has another use, so the graph would grow");
    }
    return {};
}

Objection fits_opset(const ir::Graph& graph, std::span<const NodeId> added, std::int64_t opset) {
    std::int64_t needed = opset;
    for (const NodeId id : added) {
        const ir::Node& node = graph[id];
        if (node.callee && !node.callee->source)
            if (Objection objection = fits_opset(node.callee->body, node.callee->body.order(), opset);
                !objection.empty())
                return objection;
        if (!node.op.domain().empty() || node.callee || io::expressible(graph, id, opset))
            continue;
        const std::optional<std::int64_t> first = io::opset_needed(graph, id, opset);
        if (!first)
            return cat("no opset has the new ", node.op, " with these inputs and attributes");
        needed = std::max(needed, *first);
    }
    return needed == opset ? "" : cat("needs --opset ", needed);
}

} // namespace

Attempt check_guarantees(Site& site, std::vector<ValueId> results) {
    const std::vector<NodeId> added = needed_new_nodes(site, results);
    Objection objection = keeps_types(site, results);
    if (objection.empty() && changes_nothing(site, results))
        return {Attempt::Status::unchanged, {}, std::move(results)};
    if (std::ranges::any_of(added, [&](NodeId id) { return site.graph[id].op == matching::body_input(); }))
        objection = "it reads a value inside a body; 'inline' gives that body its inputs";
    if (objection.empty() && (results.size() > 1 || site.has_looked_down))
        objection = makes_no_cycle(site, old_values_read(site, results, added));
    for (const NodeId id : added)
        site.graph[id].is_copy |= site.may_copy;
    if (!added.empty() || results.size() > 1) {
        if (objection.empty())
            objection = repeats_no_work(site, results, added);
        if (objection.empty())
            objection = fits_opset(site.graph, added, site.setting.opset);
    }
    if (!objection.empty())
        return {Attempt::Status::held, std::move(objection)};
    return {Attempt::Status::ready, {}, std::move(results)};
}

} // namespace reweave::rewriting
