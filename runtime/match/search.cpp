#include "match/search.hpp"

#include "match/interpreter.hpp"
#include "match/refusal.hpp"

#include <algorithm>
#include <set>
#include <utility>

namespace reweave::matching {
namespace {

using ir::ValueId;

/// Calls nest this deep on the native stack; a deeper goal waits on an explicit one.
constexpr std::uint32_t max_native_depth = 24;
constexpr std::uint32_t unbounded = 0xFFFFFF;

std::vector<std::uint32_t> entry_items(const Compiled& rules, std::span<const std::uint32_t> definitions) {
    std::vector<std::uint32_t> items;
    for (const std::uint32_t definition : definitions)
        items.push_back(rules.program.definitions[definition].roots[0].pattern.item);
    return items;
}

bool is_complete(const core::Definition& definition, const Row& row) {
    for (Slot slot = 0; slot < definition.row_width; ++slot)
        if (definition.variables[slot].required && row[slot] == unassigned)
            return false;
    return true;
}

/// Whether `rows` can stand as the definition's table without looking at each row.
bool is_final(const core::Definition& definition, Rows rows) {
    if (!definition.steps.empty() || definition.row_width != definition.parameter_count || definition.row_width > 64)
        return false;
    for (Slot slot = 0; slot < definition.row_width; ++slot)
        if (definition.variables[slot].required && (rows->assigned >> slot & 1U) == 0)
            return false;
    return true;
}

/// How many nodes deep an item looks. Running out of `fuel` stands for recursion.
std::uint32_t reach(const Automaton& automaton, std::uint32_t id, int& fuel) {
    if (--fuel < 0)
        return unbounded;
    const Item& item = automaton.items[id];
    std::uint32_t deepest = 0;
    for (const ItemOperand& operand : automaton.operands_of(item))
        deepest = std::max(deepest, reach(automaton, operand.item, fuel));
    return deepest + (item.kind == Item::Kind::node ? 1 : 0);
}

/// Inputs and constants come first, then results as the graph lists them.
std::uint64_t earliness(const ir::Graph& graph, ValueId value) {
    const ir::Node* node = graph.producer(value);
    return (node == nullptr ? 0 : std::uint64_t{node->position} + 1) << 32U | value.index;
}

std::size_t readers(const ir::Graph& graph, std::span<const ValueId> values) {
    std::size_t count = 0;
    for (const ValueId value : values)
        count += graph[value].uses.size();
    return count;
}

} // namespace

Search::Search(ir::Graph& graph, const Setting& setting, std::span<const std::uint32_t> definitions)
    : graph(graph), setting(setting), labels(*setting.rules, graph, entry_items(*setting.rules, definitions)) {
    setting.overruns.resize(setting.rules->program.definitions.size());
}

void Search::forget() {
    for (const ValueId value : tabled_)
        entries_[value.index] = nullptr;
    tabled_.clear();
    store.clear();
}

detail::Subpattern Search::root_pattern(std::uint32_t definition, std::size_t root) const {
    const Code& code = setting.rules->code;
    if (code.definitions.empty())
        return {.pattern = &definition_at(definition).roots[root].pattern};
    return code.definitions[definition].roots[root];
}

Site Search::site(const Candidate& candidate) {
    Site site{graph, setting, graph.checkpoint(), candidate.roots, &store, candidate.row.trail};
    site.shared_work = &store.work;
    site.extent = candidate.extent;
    return site;
}

Scope Search::scope(std::uint32_t definition, const Row& row, Site& site) const {
    Scope scope(site, definition_at(definition).variables.size());
    for (Slot slot = 0; slot < row.cells.size(); ++slot)
        scope[slot] = store.term(row[slot]);
    return scope;
}

bool Search::passes(std::uint32_t definition, Scope& scope) const {
    try {
        if (const Code& code = setting.rules->code; !code.definitions.empty())
            return code.definitions[definition].steps == nullptr || code.definitions[definition].steps(scope);
        return std::ranges::all_of(definition_at(definition).steps,
                                   [&](const core::Step& step) { return run_step(step, scope); });
    } catch (const Refusal&) {
        return false;
    }
}

Rows Search::table(std::uint32_t definition, ValueId value) {
    if (interrupted_)
        return nullptr;
    if (entries_.size() <= value.index)
        entries_.resize(graph.value_limit());
    for (const Entry* entry = entries_[value.index]; entry != nullptr; entry = entry->next)
        if (entry->definition == definition)
            return entry->rows;
    if (depth_ == max_native_depth) {
        deferred_.push_back({definition, value});
        interrupted_ = true;
        return nullptr;
    }
    ++depth_;
    const Rows rows = compute({definition, value});
    --depth_;
    if (interrupted_)
        return nullptr;
    if (entries_[value.index] == nullptr)
        tabled_.push_back(value);
    Entry& entry = store.allocate<Entry>(1)[0];
    entry = {definition, rows, entries_[value.index]};
    entries_[value.index] = &entry;
    return rows;
}

Rows Search::compute(Goal goal) {
    const core::Definition& definition = definition_at(goal.definition);
    const Rows rows = detail::Matcher(*this).match(root_pattern(goal.definition, 0), goal.value.index);
    if (rows == nullptr || interrupted_ || is_final(definition, rows))
        return rows;
    std::vector<Row> kept;
    for (const Row& row : store.all(rows)) {
        bool holds = is_complete(definition, row);
        if (holds && !definition.steps.empty()) {
            Site here = site({row, {&goal.value, 1}});
            Scope variables = scope(goal.definition, row, here);
            holds = passes(goal.definition, variables);
            graph.roll_back(here.start);
            store.work.spend(0); // a guard that ran out has no answer to table
        }
        if (holds)
            kept.push_back(
                {row.cells.first(std::min<std::size_t>(row.cells.size(), definition.parameter_count)), row.trail});
    }
    return store.make(kept);
}

Rows Search::solve(detail::Subpattern pattern, ValueId value) {
    // Every retry finds one more goal in the table. Recursion is guarded by an operator and the
    // graph has no cycle, so no goal waits for itself.
    while (true) {
        const Rows rows = detail::Matcher(*this).match(pattern, value.index);
        if (!interrupted_)
            return rows;
        while (!deferred_.empty()) {
            interrupted_ = false;
            const Goal goal = deferred_.back();
            table(goal.definition, goal.value);
            if (!interrupted_)
                deferred_.pop_back();
            else if (deferred_.size() > std::size_t{graph.value_limit()} * setting.rules->program.definitions.size())
                fail("the pattern ", quote(definition_at(goal.definition).name), " recurses without an operator");
        }
    }
}

bool Search::precedes(const core::Definition& definition, const Row& a, const Row& b) const {
    for (const Slot slot : definition.preference) {
        const Cell x = std::max(a[slot], absent_cell);
        const Cell y = std::max(b[slot], absent_cell);
        if (x == y)
            continue;
        if (x == absent_cell || y == absent_cell)
            return y == absent_cell;
        if (RowStore::value(x) && RowStore::value(y))
            return earliness(graph, RowStore::value(x)) < earliness(graph, RowStore::value(y));
        return compare(store.term(x), store.term(y)) < 0;
    }
    return false;
}

/// The values at which another root, with this item, could share a variable with `row`; in graph order.
std::vector<ValueId> Search::neighbours(const core::Definition& definition, const Row& row, std::uint32_t item) {
    std::vector<ValueId> found;
    for (const Slot slot : definition.shared)
        if (const ValueId value = RowStore::value(row[slot]))
            found.push_back(value);
    // All members of a group bind a required variable, so the one with the fewest readers leads to them all.
    if (definition.roots[0].arity == core::Input::Arity::repeated)
        for (const Slot slot : definition.shared)
            if (const ValueId value = RowStore::value(row[slot]);
                value && definition.variables[slot].required && graph[value].uses.size() <= readers(graph, found))
                found = {value};
    if (found.empty()) { // joined only by a dimension or an attribute
        for (const ir::NodeId node : graph.order())
            found.insert(found.end(), graph[node].outputs.begin(), graph[node].outputs.end());
    } else {
        int fuel = 400;
        std::set<ir::NodeId> seen;
        std::size_t next = 0;
        for (std::uint32_t level = reach(setting.rules->automaton, item, fuel); level > 0 && next < found.size();
             --level)
            for (const std::size_t end = found.size(); next < end; ++next)
                for (const ir::Use use : graph[found[next]].uses)
                    if (seen.insert(use.node).second)
                        found.insert(found.end(), graph[use.node].outputs.begin(), graph[use.node].outputs.end());
    }
    store.work.spend(Work::call * std::ssize(found));
    std::erase_if(found, [&](ValueId value) { return !graph[value].producer || !graph[value].is_used(); });
    std::ranges::sort(found, {}, [&](ValueId value) { return earliness(graph, value); });
    found.erase(std::unique(found.begin(), found.end()), found.end());
    for (const ValueId value : found) // a rewrite may have changed their inputs since they were labelled
        labels.label(graph[value].producer);
    std::erase_if(found, [&](ValueId value) { return !labels.has(value, item); });
    return found;
}

std::vector<Candidate> Search::add_root(std::uint32_t definition, std::size_t index,
                                        const std::vector<Candidate>& partial) {
    const core::Definition& source = definition_at(definition);
    std::vector<Candidate> extended;
    for (const Candidate& candidate : partial) {
        for (const ValueId value : neighbours(source, candidate.row, source.roots[index].pattern.item)) {
            if (std::ranges::any_of(candidate.roots,
                                    [&](ValueId root) { return graph[root].producer == graph[value].producer; }))
                continue;
            const std::span<ValueId> roots = store.allocate<ValueId>(index + 1);
            std::ranges::copy(candidate.roots, roots.begin());
            roots.back() = value;
            for (const Row& row : store.all(solve(root_pattern(definition, index), value)))
                if (const auto merged = store.merge(candidate.row, row))
                    extended.push_back({*merged, roots});
        }
    }
    return extended;
}

std::optional<Candidate> Search::gather_group(std::uint32_t definition, const Candidate& member) {
    const core::Definition& source = definition_at(definition);
    const std::vector<Slot>& collects = source.roots[0].collects;
    const auto shared_part = [&](Row row) {
        for (const Slot slot : collects)
            row = store.with(row, slot, unassigned);
        return row;
    };
    Row group = shared_part(member.row);
    std::vector<ValueId> members;
    std::vector<Term::List> lists(collects.size());
    for (const ValueId value : neighbours(source, group, source.roots[0].pattern.item)) {
        const Row* best = nullptr;
        for (const Row& row : store.all(solve(root_pattern(definition, 0), value)))
            if (store.merge(group, row) && (best == nullptr || precedes(source, row, *best)))
                best = &row;
        if (best == nullptr)
            continue;
        group = *store.merge(group, shared_part(*best));
        members.push_back(value);
        for (std::size_t i = 0; i < collects.size(); ++i)
            lists[i].push_back(store.term((*best)[collects[i]]));
    }
    if (members.size() < 2)
        return std::nullopt;
    for (std::size_t i = 0; i < collects.size(); ++i)
        group = store.with(group, collects[i], store.cell(Term::list(std::move(lists[i]))));
    const std::span<ValueId> roots = store.allocate<ValueId>(members.size());
    std::ranges::copy(members, roots.begin());
    return Candidate{group, roots};
}

void Search::refresh_labels(ValueId value, std::uint32_t item) {
    if (!has_changed_ || (is_sweeping && !looks_ahead_))
        return;
    constexpr std::size_t most_nodes = 256;
    int fuel = 400;
    std::vector<ir::NodeId> nodes;
    std::vector<ValueId> values{value};
    for (std::uint32_t level = reach(setting.rules->automaton, item, fuel); level > 0 && !values.empty(); --level) {
        for (const ValueId next : std::exchange(values, {})) {
            if (const ir::NodeId node = next ? graph[next].producer : ir::NodeId{}) {
                nodes.push_back(node);
                values.insert(values.end(), graph[node].operands.begin(), graph[node].operands.end());
            }
        }
        if (nodes.size() > most_nodes) {
            has_changed_ = false;
            return labels.label_all();
        }
    }
    std::for_each(nodes.rbegin(), nodes.rend(), [&](ir::NodeId node) { labels.label(node); });
}

const Regions& Search::regions(std::uint32_t definition) {
    const auto known = regions_.find(definition);
    return known != regions_.end() ? known->second : cut_regions(definition, {});
}

const Regions& Search::cut_regions(std::uint32_t definition, const std::vector<bool>& is_barred) {
    labels.label_all();
    has_changed_ = false;
    std::vector<bool> is_member(graph.node_limit());
    for (ir::NodeId id{0}; id.index < is_member.size(); ++id.index) {
        if (graph[id].removed || graph[id].outputs.empty() || (id.index < is_barred.size() && is_barred[id.index]))
            continue;
        const ValueId value = graph[id].outputs[0];
        is_member[id.index] = !within_limit(definition, [&] { return find_candidates(definition, value); }).empty();
        if (is_exhausted()) // a region that lacks a node might be wrong for the rule
            fail("cannot tell whether ", quote(graph[value].name), " belongs to a region of ",
                 quote(definition_at(definition).name), ": ", Work::excuse);
        trim();
    }
    return regions_[definition] = partition(graph, is_member);
}

std::span<const Candidate> Search::region_at(std::uint32_t definition, ValueId root) {
    const Regions& cut = regions_.at(definition);
    const ir::NodeId last = graph[root].producer;
    const std::uint32_t index = last.index < cut.of.size() ? cut.of[last.index] : Regions::none;
    if (index == Regions::none || cut.all[index].back() != last || graph[root].slot != 0)
        return {};
    const auto is_outside = [&](ir::Use use) {
        return use.node.index >= cut.of.size() || cut.of[use.node.index] != index;
    };
    std::vector<ValueId> results;
    const Trail* trail = nullptr;
    for (const ir::NodeId id : cut.all[index]) {
        if (graph[id].removed)
            return {};
        trail = &(store.allocate<Trail>(1)[0] = {.node = id, .left = trail});
        for (const ValueId output : graph[id].outputs)
            if (graph[output].is_output() || std::ranges::any_of(graph[output].uses, is_outside))
                results.push_back(output);
    }
    if (results.empty())
        return {};
    const std::span<ValueId> roots = store.allocate<ValueId>(results.size());
    std::ranges::copy(results, roots.begin());
    Row row{{}, trail};
    for (Slot slot = 0; slot < definition_at(definition).row_width; ++slot) // only the region itself has names
        row = store.with(row, slot, RowStore::cell(root));
    const std::span<Candidate> found = store.allocate<Candidate>(1);
    found[0] = {row, roots, core::Extent::region};
    return found;
}

std::span<const ValueId> Search::whole_node(ValueId first) {
    std::vector<ValueId> outputs = graph.producer(first)->outputs;
    std::erase_if(outputs, [&](ValueId output) { return output != first && !graph[output].is_used(); });
    const std::span<ValueId> roots = store.allocate<ValueId>(outputs.size());
    std::ranges::copy(outputs, roots.begin());
    return roots;
}

std::span<const Candidate> Search::candidates(std::uint32_t definition, ValueId root) {
    if (definition_at(definition).extent != core::Extent::region)
        return within_limit(definition, [&] { return find_candidates(definition, root); });
    regions(definition);
    return within_limit(definition, [&] { return region_at(definition, root); });
}

template <class Find> std::span<const Candidate> Search::within_limit(std::uint32_t definition, Find find) {
    store.work = Work(graph.node_count(), setting.overruns[definition]);
    if (is_exhausted())
        return {};
    try {
        return find();
    } catch (const OutOfWork&) {
        deferred_.clear();
        interrupted_ = false;
        depth_ = 0;
        return {};
    }
}

std::span<const Candidate> Search::find_candidates(std::uint32_t definition, ValueId root) {
    const core::Definition& source = definition_at(definition);
    looks_ahead_ = source.roots.size() > 1 || source.roots[0].arity == core::Input::Arity::repeated;
    const std::span<const Row> rows = store.all(solve(root_pattern(definition, 0), root));
    const bool is_whole = source.extent == core::Extent::node;
    if (rows.empty() || (is_whole && graph[root].slot != 0))
        return {};
    const std::span<ValueId> first = store.allocate<ValueId>(1);
    first[0] = root;
    std::span<Candidate> found = store.allocate<Candidate>(rows.size());
    for (std::size_t i = 0; i < rows.size(); ++i)
        found[i] = {rows[i], is_whole ? whole_node(root) : first, source.extent};

    const bool is_group = source.roots[0].arity == core::Input::Arity::repeated;
    if (is_group || source.roots.size() > 1) {
        std::vector<Candidate> joined;
        for (const Candidate& candidate : found)
            if (const auto whole = is_group ? gather_group(definition, candidate) : candidate)
                joined.push_back(*whole);
        for (std::size_t index = 1; index < source.roots.size(); ++index)
            joined = add_root(definition, index, joined);
        found = store.allocate<Candidate>(joined.size());
        std::ranges::copy(joined, found.begin());
    }
    found = {found.begin(), std::remove_if(found.begin(), found.end(),
                                           [&](const Candidate& c) { return !is_complete(source, c.row); })};
    if (found.size() > 1)
        std::ranges::stable_sort(
            found, [&](const Candidate& a, const Candidate& b) { return precedes(source, a.row, b.row); });
    return found;
}

} // namespace reweave::matching
