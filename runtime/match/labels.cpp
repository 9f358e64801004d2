#include "match/labels.hpp"

#include "match/attributes.hpp"
#include "support/hash.hpp"

#include <algorithm>

namespace reweave::matching {

using detail::Arity;

std::size_t Labels::KeyHash::operator()(const std::vector<std::uint32_t>& key) const {
    std::uint64_t hash = 0;
    for (const std::uint32_t word : key)
        hash = mix(hash, word);
    return hash;
}

Labels::Labels(const Compiled& rules, const ir::Graph& graph, std::vector<std::uint32_t> entries)
    : program_(rules.program), automaton_(rules.automaton), graph_(graph), entries_(std::move(entries)),
      parents_(automaton_.items.size()), node_items_(automaton_.op_sets.size()) {
    const Automaton& automaton = automaton_;
    std::vector<std::uint32_t> constants;
    for (std::uint32_t id = 0; id < automaton.items.size(); ++id) {
        const Item& item = automaton.items[id];
        if (item.kind == Item::Kind::constant)
            constants.push_back(id);
        else if (item.kind == Item::Kind::node)
            node_items_[item.ops].push_back(id);
        else
            for (const ItemOperand& operand : automaton.operands_of(item))
                parents_[operand.item].push_back(id);
    }
    leaf_ = close({});
    constant_ = close(std::move(constants));
}

void Labels::label(ir::NodeId id) {
    const ir::Node& node = graph_[id];
    if (node.legacy)
        return;
    if (labels_.size() < graph_.value_limit())
        labels_.resize(graph_.value_limit() + labels_.size() / 4, unlabelled);
    const std::span<const ir::ValueId> inputs = node.inputs();
    if (node.outputs.size() != 1 || inputs.empty() || inputs.size() > 2 || node.callee) {
        for (std::uint32_t output = 0; output < node.outputs.size(); ++output)
            labels_[node.outputs[output].index] = look_up(declared_op(program_, node), output, inputs);
        return;
    }
    const std::uint32_t op = node.op.index();
    const StateId left = inputs[0] ? state(inputs[0]) : unlabelled;
    const StateId right = inputs.size() == 2 && inputs[1] ? state(inputs[1]) : unlabelled;
    // Operators and states are numbered densely, so small factors spread them well.
    Recent& recent = recent_[(op + 67 * left + 149 * right) % recent_.size()];
    if (recent.op != op || recent.left != left || recent.right != right)
        recent = {op, left, right, look_up(node.op, 0, inputs)};
    labels_[node.outputs[0].index] = recent.result;
}

Labels::StateId Labels::look_up(ir::Op op, std::uint32_t output, std::span<const ir::ValueId> inputs) {
    key_.assign({op.index(), output});
    for (const ir::ValueId input : inputs)
        key_.push_back(input ? state(input) : unlabelled);
    while (key_.back() == unlabelled)
        key_.pop_back();
    auto at = transitions_.find(key_);
    if (at == transitions_.end())
        at = transitions_.emplace(key_, transition(op, output, std::span(key_).subspan(2))).first;
    return at->second;
}

void Labels::label_all() {
    for (const ir::NodeId node : graph_.order())
        label(node);
}

Labels::StateId Labels::transition(ir::Op op, std::uint32_t output, std::span<const StateId> inputs) {
    std::vector<std::uint32_t> found;
    for (std::size_t set = 0; set < node_items_.size(); ++set) {
        if (!automaton_.op_sets[set].contains(op))
            continue;
        for (const std::uint32_t id : node_items_[set]) {
            const Item& item = automaton_.items[id];
            if ((item.output == output || item.output == core::Pattern::any_output) && accepts(item, inputs))
                found.push_back(id);
        }
    }
    return close(std::move(found));
}

bool Labels::accepts(const Item& item, std::span<const StateId> inputs) const {
    // reached[i]: the operands so far can take exactly the first i inputs.
    const std::size_t count = inputs.size();
    std::vector<char> reached(count + 1);
    reached[0] = 1;
    for (const ItemOperand& operand : automaton_.operands_of(item)) {
        const auto takes = [&](std::size_t i) {
            return inputs[i] == unlabelled ? operand.arity != Arity::one : holds(inputs[i], operand.item);
        };
        if (operand.arity == Arity::repeated) {
            for (std::size_t i = 0; i < count; ++i)
                if (reached[i] != 0 && takes(i))
                    reached[i + 1] = 1;
            continue;
        }
        const bool past_the_end = operand.arity == Arity::optional && reached[count] != 0;
        for (std::size_t i = count; i > 0; --i)
            reached[i] = static_cast<char>(reached[i - 1] != 0 && takes(i - 1));
        reached[0] = 0;
        if (past_the_end)
            reached[count] = 1;
    }
    return item.open ? std::ranges::count(reached, 1) > 0 : reached[count] != 0;
}

/// The least state with these items: each item enters once, and then tells its parents.
Labels::StateId Labels::close(std::vector<std::uint32_t> pending) {
    Bits bits((automaton_.items.size() + 63) / 64);
    const auto has = [&](std::uint32_t item) { return (bits[item / 64] >> (item % 64) & 1U) != 0; };
    pending.push_back(0);
    while (!pending.empty()) {
        const std::uint32_t id = pending.back();
        pending.pop_back();
        if (has(id))
            continue;
        bits[id / 64] |= std::uint64_t{1} << (id % 64);
        for (const std::uint32_t parent : parents_[id]) {
            const Item& item = automaton_.items[parent];
            if (item.kind == Item::Kind::either ||
                std::ranges::all_of(automaton_.operands_of(item), has, &ItemOperand::item))
                pending.push_back(parent);
        }
    }
    const auto [at, fresh] = state_ids_.try_emplace(bits, static_cast<StateId>(states_.size()));
    if (fresh) {
        State& state = states_.emplace_back(State{at->first.data(), {}});
        for (std::uint32_t entry = 0; entry < entries_.size(); ++entry)
            if (has(entries_[entry]))
                state.entries.push_back(entry);
    }
    return at->second;
}

} // namespace reweave::matching
