// Finds the matches of one rule set in one graph.
//
// The automaton's labels say where a pattern may match. From there a top-down pass computes the set
// of all assignments that do, so no order of alternatives or operands can hide one. Named patterns
// are tabled by definition and value, which keeps that polynomial.
#pragma once

#include "match/labels.hpp"
#include "match/regions.hpp"
#include "match/site.hpp"

namespace reweave::matching {

/// An assignment that fits the patterns; its `where` steps have not been run.
struct Candidate {
    Row row;
    std::span<const ir::ValueId> roots;
    core::Extent extent = core::Extent::values;
};

class Search {
  public:
    /// `definitions` are those that will be looked for; `Labels::entries_at` indexes them.
    Search(ir::Graph& graph, const Setting& setting, std::span<const std::uint32_t> definitions);

    /// With `root` as the first root, best first. They last until `forget`. This starts a new
    /// allowance of work, which the attempts at the candidates share; if it runs out here, there are none.
    std::span<const Candidate> candidates(std::uint32_t definition, ir::ValueId root);
    /// Whether the definition's first root fits `value` in exactly one way.
    bool fits_once(std::uint32_t definition, ir::ValueId value) {
        return store.all(solve(root_pattern(definition, 0), value)).size() == 1;
    }
    /// Those of a definition whose extent is a region. The candidate of each is at the first output of its last
    /// node. They are cut when first asked for, and then stay, so that each can be replaced in turn.
    const Regions& regions(std::uint32_t definition);
    /// Cuts them anew, without the nodes that `is_barred` marks by id.
    const Regions& cut_regions(std::uint32_t definition, const std::vector<bool>& is_barred);
    /// To be called when the graph has changed.
    void note_change() {
        has_changed_ = true;
        forget();
    }
    /// Drops the candidates and the tables.
    void forget();
    /// Forgets, unless that would lose tabled work.
    void trim() {
        if (tabled_.empty() || is_exhausted())
            forget();
    }
    [[nodiscard]] bool is_exhausted() const { return store.work.is_exhausted(); }

    [[nodiscard]] Site site(const Candidate& candidate);
    /// The candidate's variables at `site`, with the steps not yet run.
    [[nodiscard]] Scope scope(std::uint32_t definition, const Row& row, Site& site) const;
    /// Runs the steps: whether every `where` holds.
    bool passes(std::uint32_t definition, Scope& scope) const;

    /// Any part of a pattern, from outside a match in progress.
    Rows solve(detail::Subpattern pattern, ir::ValueId value);
    /// The assignments of a named pattern's parameters, from inside one.
    Rows table(std::uint32_t definition, ir::ValueId value);

    /// An outdated label only hides a match, which under `!` would make a false one. This renews those that
    /// `item` looks at from `value`, if there may be any.
    void refresh_labels(ir::ValueId value, std::uint32_t item);

    /// Whether matches are tried in dependency order, each node having just been labelled.
    bool is_sweeping = false;
    ir::Graph& graph;
    const Setting& setting;
    Labels labels;
    RowStore store;

  private:
    struct Entry {
        std::uint32_t definition;
        Rows rows;
        const Entry* next;
    };
    struct Goal {
        std::uint32_t definition;
        ir::ValueId value;
    };

    [[nodiscard]] detail::Subpattern root_pattern(std::uint32_t definition, std::size_t root) const;
    [[nodiscard]] const core::Definition& definition_at(std::uint32_t index) const {
        return setting.rules->program.definitions[index];
    }
    [[nodiscard]] bool precedes(const core::Definition& definition, const Row& a, const Row& b) const;
    Rows compute(Goal goal);
    /// Starts a new allowance of work, and gives no candidates if `find` runs out of it.
    template <class Find> std::span<const Candidate> within_limit(std::uint32_t definition, Find find);
    std::span<const Candidate> find_candidates(std::uint32_t definition, ir::ValueId root);
    std::vector<ir::ValueId> neighbours(const core::Definition& definition, const Row& row, std::uint32_t item);
    std::vector<Candidate> add_root(std::uint32_t definition, std::size_t index, const std::vector<Candidate>& partial);
    std::optional<Candidate> gather_group(std::uint32_t definition, const Candidate& member);

    std::span<const Candidate> region_at(std::uint32_t definition, ir::ValueId root);
    /// The node's first output, and those others that are read.
    std::span<const ir::ValueId> whole_node(ir::ValueId first);

    std::map<std::uint32_t, Regions> regions_;
    /// Since all nodes were last labelled here; and whether a match reaches nodes that a sweep has yet to visit.
    bool has_changed_ = false, looks_ahead_ = false;
    std::vector<const Entry*> entries_;
    std::vector<ir::ValueId> tabled_;
    /// Goals that were too deep for the native stack. While `interrupted_`, no result counts.
    std::vector<Goal> deferred_;
    bool interrupted_ = false;
    std::uint32_t depth_ = 0;
};

} // namespace reweave::matching
