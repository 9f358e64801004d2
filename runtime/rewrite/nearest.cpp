#include "graph/names.hpp"
#include "rewrite/explain.hpp"
#include "rewrite/settings.hpp"
#include "support/hash.hpp"
#include "support/text.hpp"

#include <algorithm>
#include <unordered_set>

namespace reweave::rewriting {
namespace {

using ir::ValueId;

/// Explanations for all targets together, and the least for each.
constexpr std::size_t most_tries = 8000, least_tries = 8;

/// By value: a hash of the operators, attributes, types and small constants down to three nodes above it.
std::vector<std::uint64_t> looks(const ir::Graph& graph, std::span<const ir::NodeId> order) {
    std::vector<std::uint64_t> look(graph.value_limit());
    for (std::uint32_t index = 0; index < look.size(); ++index) {
        const ir::Value& value = graph[ValueId{index}];
        const Tensor& constant = value.facts.constant;
        look[index] = mix(mix(value.facts.shape.hash(), static_cast<std::uint64_t>(value.facts.dtype)),
                          !constant              ? value.slot
                          : constant.size() <= 8 ? ir::sample_hash(constant)
                                                 : constant.size());
    }
    for (int depth = 0; depth < 3; ++depth) {
        std::vector<std::uint64_t> deeper = look;
        for (const ir::NodeId id : order) {
            std::uint64_t hash = mix(graph[id].op.hash(), graph[id].attributes.hash());
            for (const ValueId input : graph[id].inputs())
                hash = mix(hash, input ? look[input.index] : 0);
            for (const ValueId output : graph[id].outputs)
                deeper[output.index] = mix(hash, look[output.index]);
        }
        look = std::move(deeper);
    }
    return look;
}

/// One value of each look, grouped by operator, all in graph order.
std::vector<std::vector<ValueId>> samples(const ir::Graph& graph) {
    const std::vector<ir::NodeId> order = graph.order();
    const std::vector<std::uint64_t> look = looks(graph, order);
    std::unordered_set<std::uint64_t> seen;
    std::unordered_map<std::uint32_t, std::size_t> places;
    std::vector<std::vector<ValueId>> groups;
    for (const ir::NodeId id : order)
        for (const ValueId output : graph[id].outputs) {
            if (!graph[output].is_used() || !seen.insert(look[output.index]).second)
                continue;
            const auto [place, is_new] = places.emplace(graph[id].op.index(), groups.size());
            (is_new ? groups.emplace_back() : groups[place->second]).push_back(output);
        }
    return groups;
}

class Nearest {
  public:
    Nearest(const matching::Setting& setting, std::span<const Target> wanted)
        : setting_(setting), wanted_(wanted), best_(wanted.size(), Miss{{0, "no node has the operator of its root"}}),
          tries_(wanted.size(), std::max(least_tries, most_tries / std::max<std::size_t>(wanted.size(), 1))) {
        for (const Target& target : wanted)
            definitions_.push_back(target.definition);
    }

    void look_in(ir::Graph& graph) {
        matching::Search search(graph, setting_, definitions_);
        search.labels.label_all();
        fragility_.reset();
        const std::vector<std::vector<ValueId>> groups = samples(graph);
        // Where the automaton sees the whole structure, only a constraint or a guard can be missing.
        for (const std::vector<ValueId>& group : groups)
            for (const ValueId value : group)
                for (const std::uint32_t entry : search.labels.entries_at(value))
                    try_at(search, entry, value);
        for (std::size_t entry = 0; entry < wanted_.size(); ++entry)
            for (const std::vector<ValueId>& group : groups)
                for (const ValueId value : group)
                    if (!try_at(search, entry, value))
                        break;
        for (const ir::NodeId id : graph.order())
            for (ir::Body& body : graph[id].bodies)
                look_in(body.graph);
    }

    [[nodiscard]] const std::vector<Miss>& best() const { return best_; }

  private:
    /// False if other values of the same operator are not worth trying.
    bool try_at(matching::Search& search, std::size_t entry, ValueId value) {
        if (tries_[entry] == 0 || !best_[entry].nodes.empty())
            return false;
        const Explanation found = explain_at(search, wanted_[entry], value, fragility_);
        search.trim();
        if (found.progress <= 0)
            return false;
        --tries_[entry];
        if (found.progress > best_[entry].progress)
            best_[entry] = {{found.progress,
                             cat("nearest at ", quote(public_name(search.graph, value)), ": ", found.text),
                             found.nodes},
                            &search.graph,
                            value};
        return true;
    }

    const matching::Setting& setting_;
    std::span<const Target> wanted_;
    std::vector<std::uint32_t> definitions_;
    std::vector<Miss> best_;
    std::vector<std::size_t> tries_;
    std::optional<ops::Fragility> fragility_;
};

} // namespace

std::vector<Miss> nearest_misses(ir::Model& model, const matching::Compiled& rules, std::span<const Target> wanted,
                                 const Options& options) {
    Functions functions = model.functions;
    const matching::Setting setting = make_setting(rules, model, options, functions);
    Nearest nearest(setting, wanted);
    nearest.look_in(model.graph);
    return nearest.best();
}

} // namespace reweave::rewriting
