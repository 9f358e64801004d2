// Erases each pattern to an item, sharing equal items across all rules, in time linear in the result.
//
// A named pattern is first specialised to the items of its arguments: `Negs(Softmax)` gets a copy of
// `Negs` whose parameter only takes a Softmax. Its table then holds one row for each value of a chain,
// not one for each pair. Recursive calls pass only variables on, so the copies are finitely many.
#include "compiler/automaton/build.hpp"

#include "support/text.hpp"

#include <algorithm>
#include <map>
#include <set>

namespace reweave::compiler {
namespace {

using core::Pattern;
using core::Slot;
using detail::Arity;
using detail::Item;
using detail::ItemOperand;
using Key = std::vector<std::uint32_t>;

constexpr std::size_t max_patterns = 500'000;
constexpr std::uint32_t any_item = 0;

void mention(const Pattern& pattern, std::set<Slot>& slots) {
    if (pattern.kind == Pattern::Kind::variable)
        slots.insert(pattern.slot);
    for (const core::Input& input : pattern.inputs)
        mention(input.pattern, slots);
}

std::vector<Slot> shared_slots(const core::Definition& definition) {
    std::set<Slot> seen;
    std::set<Slot> shared;
    for (const core::Input& root : definition.roots) {
        std::set<Slot> slots;
        mention(root.pattern, slots);
        for (const Slot slot : slots) {
            const bool in_group =
                root.arity == core::Input::Arity::repeated && std::ranges::count(root.collects, slot) == 0;
            if (!seen.insert(slot).second || in_group)
                shared.insert(slot);
        }
    }
    return {shared.begin(), shared.end()};
}

class AutomatonBuilder {
  public:
    explicit AutomatonBuilder(const core::Program& source) : source_(source) { intern({}, {}); }

    matching::Compiled build() && {
        core::Program& program = result_.program;
        program = {{},
                   source_.rules,
                   source_.parameters,
                   source_.ops,
                   source_.externs,
                   source_.examples,
                   source_.functions,
                   source_.phases,
                   source_.tests};
        for (std::uint32_t i = 0; i < source_.definitions.size(); ++i)
            if (source_.definitions[i].reported)
                instance({i});
        for (core::Rule& rule : program.rules)
            rule.definition = instance({rule.definition});
        for (std::size_t next = 0; next < instances_.size(); ++next) // it grows, up to the limit
            specialise(Instance(instances_[next]));
        return std::move(result_);
    }

  private:
    struct Instance {
        /// The source definition, then the item of each argument.
        Key key;
        /// Stands for the body until that is built, which is what lets items recurse.
        std::uint32_t item;
    };

    std::uint32_t instance(Key key) {
        key.resize(1 + source_.definitions[key[0]].parameter_count, any_item);
        const auto [at, fresh] = instance_ids_.try_emplace(key, static_cast<std::uint32_t>(instances_.size()));
        if (fresh)
            instances_.push_back({std::move(key), append({.kind = Item::Kind::either}, {{}})});
        return at->second;
    }

    void specialise(const Instance& which) {
        core::Definition definition = source_.definitions[which.key[0]];
        definition.shared = shared_slots(definition);
        definition.reported &=
            std::ranges::all_of(std::span(which.key).subspan(1), [](std::uint32_t item) { return item == any_item; });
        for (core::Input& root : definition.roots)
            annotate(root.pattern, std::span(which.key).subspan(1));
        matching::Automaton& automaton = result_.automaton;
        automaton.operands[automaton.items[which.item].first].item = definition.roots.at(0).pattern.item;
        result_.program.definitions.push_back(std::move(definition));
    }

    void annotate(Pattern& pattern, std::span<const std::uint32_t> arguments) {
        if (++pattern_count_ > max_patterns)
            fail("the rules need an automaton of more than ", max_patterns, " pattern nodes, which is the limit");
        std::vector<ItemOperand> operands;
        for (core::Input& input : pattern.inputs) {
            annotate(input.pattern, arguments);
            operands.push_back({input.pattern.item, static_cast<Arity>(input.arity)});
        }
        pattern.item = item_of(pattern, operands, arguments);
    }

    std::uint32_t item_of(Pattern& pattern, const std::vector<ItemOperand>& operands,
                          std::span<const std::uint32_t> arguments) {
        using Kind = Pattern::Kind;
        switch (pattern.kind) {
        case Kind::negation: // an item says only what may match, so it has no complement
        case Kind::outputs:
        case Kind::any: return any_item;
        case Kind::variable: return pattern.slot < arguments.size() ? arguments[pattern.slot] : any_item;
        case Kind::constraint:
            if (!pattern.constant && !pattern.scalar)
                return any_item;
            [[fallthrough]];
        case Kind::literal: return intern({.kind = Item::Kind::constant}, {});
        case Kind::both: return combine(Item::Kind::both, operands);
        case Kind::either: return combine(Item::Kind::either, operands);
        case Kind::node: return node_item(pattern, operands);
        case Kind::regrouped: return regrouped_item(pattern, operands);
        case Kind::call: break;
        }
        Key key{pattern.definition};
        for (const ItemOperand& operand : operands)
            key.push_back(operand.item);
        pattern.definition = instance(std::move(key));
        return instances_[pattern.definition].item;
    }

    std::uint32_t node_item(const Pattern& pattern, const std::vector<ItemOperand>& operands) {
        Item item{.kind = Item::Kind::node,
                  .ops = op_set(pattern.ops),
                  .output = pattern.output,
                  .open = pattern.open_inputs};
        const std::uint32_t written = intern(item, operands);
        if (pattern.swappable.empty() || operands.size() != 2)
            return written;
        core::OpSet swappable{pattern.swappable, {}};
        std::erase_if(swappable.ops, [&](ir::Op op) { return !pattern.ops.contains(op); });
        item.ops = op_set(swappable);
        return combine(Item::Kind::either, {{written}, {intern(item, {operands[1], operands[0]})}});
    }

    /// Spelling out every grouping would take 602 items for six leaves. This takes three for each:
    /// the leaf stands somewhere in the tree of such nodes.
    std::uint32_t regrouped_item(const Pattern& pattern, const std::vector<ItemOperand>& leaves) {
        const Item node{.kind = Item::Kind::node, .ops = op_set(pattern.ops)};
        std::vector<ItemOperand> conditions{{intern(node, {{}, {}})}};
        for (const ItemOperand& leaf : leaves) {
            if (leaf.item == any_item)
                continue;
            const std::uint32_t holds = append({.kind = Item::Kind::either}, {leaf, {}, {}});
            const std::uint32_t left = intern(node, {{holds}, {}});
            const std::uint32_t right = intern(node, {{}, {holds}});
            const std::uint32_t first = result_.automaton.items[holds].first;
            result_.automaton.operands[first + 1].item = left;
            result_.automaton.operands[first + 2].item = right;
            conditions.push_back({holds});
        }
        return combine(Item::Kind::both, conditions);
    }

    std::uint32_t combine(Item::Kind kind, const std::vector<ItemOperand>& operands) {
        std::set<std::uint32_t> items;
        for (const ItemOperand& operand : operands)
            items.insert(operand.item);
        const bool has_any = items.erase(any_item) > 0;
        if (has_any && (kind == Item::Kind::either || items.empty()))
            return any_item;
        if (items.size() == 1)
            return *items.begin();
        std::vector<ItemOperand> distinct;
        distinct.reserve(items.size());
        for (const std::uint32_t item : items)
            distinct.push_back({item});
        return intern({.kind = kind}, distinct);
    }

    std::uint32_t op_set(const core::OpSet& set) {
        Key key{static_cast<std::uint32_t>(set.ops.size())};
        for (const ir::Op op : set.ops)
            key.push_back(op.index());
        for (const core::OpClass op_class : set.classes)
            key.push_back(static_cast<std::uint32_t>(op_class));
        auto& sets = result_.automaton.op_sets;
        const auto [at, fresh] = op_set_ids_.try_emplace(std::move(key), static_cast<std::uint32_t>(sets.size()));
        if (fresh)
            sets.push_back(set);
        return at->second;
    }

    std::uint32_t intern(Item item, const std::vector<ItemOperand>& operands) {
        Key key{static_cast<std::uint32_t>(item.kind), item.ops, item.output, item.open ? 1U : 0U};
        for (const ItemOperand& operand : operands)
            key.push_back(operand.item * 4 + static_cast<std::uint32_t>(operand.arity));
        const auto [at, fresh] = item_ids_.try_emplace(std::move(key), 0);
        if (fresh)
            at->second = append(item, operands);
        return at->second;
    }

    std::uint32_t append(Item item, const std::vector<ItemOperand>& operands) {
        matching::Automaton& automaton = result_.automaton;
        item.first = static_cast<std::uint32_t>(automaton.operands.size());
        item.count = static_cast<std::uint32_t>(operands.size());
        automaton.operands.insert(automaton.operands.end(), operands.begin(), operands.end());
        automaton.items.push_back(item);
        return static_cast<std::uint32_t>(automaton.items.size() - 1);
    }

    const core::Program& source_;
    matching::Compiled result_;
    std::vector<Instance> instances_;
    std::map<Key, std::uint32_t> instance_ids_, item_ids_, op_set_ids_;
    std::size_t pattern_count_ = 0;
};

} // namespace

matching::Compiled build_automaton(const core::Program& program) {
    return AutomatonBuilder(program).build();
}

} // namespace reweave::compiler
