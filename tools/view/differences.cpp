// Pairs the boxes of two models in one pass from the inputs down. Optimisers keep most names but not
// all, so a box pairs with its namesake, or else with a like reader of its first operand's partner.
#include "support/text.hpp"
#include "tools/view/scene.hpp"

#include <algorithm>
#include <array>
#include <deque>

namespace reweave::view {
namespace {

using Partners = std::vector<std::optional<BoxId>>;
using Key = std::pair<Box::Kind, std::string>;

std::optional<BoxId> first_source(const Box& box) {
    for (const Operand& operand : box.operands)
        if (operand.source)
            return operand.source;
    return std::nullopt;
}

/// Only names that identify one box: sibling bodies may reuse one.
std::map<Key, std::optional<BoxId>> by_name(const Scene& scene) {
    std::map<Key, std::optional<BoxId>> boxes;
    for (BoxId id = 0; id < scene.boxes.size(); ++id) {
        const Box& box = scene.boxes[id];
        if (const auto [at, is_new] = boxes.emplace(Key{box.kind, box.name}, id); !is_new || box.name.empty())
            at->second.reset();
    }
    return boxes;
}

class Pairing {
  public:
    Pairing(const Scene& scene, const Scene& other)
        : old_of(scene.boxes.size()), new_of(other.boxes.size()), boxes_(scene.boxes), old_boxes_(other.boxes),
          old_names_(by_name(other)) {
        for (BoxId id = 0; id < boxes_.size(); ++id)
            if (const auto old = namesake(id); old && old_boxes_[*old].title == boxes_[id].title)
                pair(id, *old);
        for (BoxId old = 0; old < old_boxes_.size(); ++old)
            if (!new_of[old])
                readers_[{first_source(old_boxes_[old]), old_boxes_[old].title}].push_back(old);
        for (BoxId id = 0; id < boxes_.size(); ++id)
            if (!old_of[id])
                pair_by_place(id);
        for (BoxId id = 0; id < boxes_.size(); ++id)
            if (const auto old = namesake(id); old && !old_of[id] && !new_of[*old])
                pair(id, *old);
    }

    Partners old_of, new_of;

  private:
    [[nodiscard]] std::optional<BoxId> namesake(BoxId id) const {
        const auto at = old_names_.find({boxes_[id].kind, boxes_[id].name});
        return at != old_names_.end() ? at->second : std::nullopt;
    }

    void pair(BoxId id, BoxId old) {
        old_of[id] = old;
        new_of[old] = id;
    }

    void pair_by_place(BoxId id) {
        const std::optional<BoxId> source = first_source(boxes_[id]);
        if (source && !old_of[*source] && !namesake(*source))
            return;
        // A node that has absorbed its successor has that one's name.
        for (const auto& old_source : {source ? old_of[*source] : source, source ? namesake(*source) : source}) {
            std::deque<BoxId>& candidates = readers_[{old_source, boxes_[id].title}];
            if (candidates.empty() || (source && !old_source))
                continue;
            pair(id, candidates.front());
            candidates.pop_front();
            return;
        }
    }

    const std::vector<Box>& boxes_;
    const std::vector<Box>& old_boxes_;
    std::map<Key, std::optional<BoxId>> old_names_;
    /// The old boxes without a partner, by their first source and their title.
    std::map<std::pair<std::optional<BoxId>, std::string>, std::deque<BoxId>> readers_;
};

void compare_attributes(const ir::Attributes& now, const ir::Attributes& was, std::vector<std::string>& notes) {
    for (const auto& [name, value] : was)
        if (const ir::Attribute* own = now.find(name); own == nullptr || !(*own == value))
            notes.push_back(cat(name, " was ", ir::to_string(value)));
    for (const auto& [name, value] : now)
        if (!was.has(name))
            notes.push_back(name + " was not set");
}

bool is_same(const Operand& now, const Operand& was, const Partners& old_of) {
    if (now.stored || was.stored)
        return now.stored && was.stored && now.stored == was.stored;
    if (!now.source || !was.source)
        return !now.source && !was.source;
    return (old_of[*now.source] == was.source && now.value->slot == was.value->slot) ||
           (!now.name.empty() && now.name == was.name);
}

std::vector<std::string> differences(const Box& now, const Box& was, const Partners& old_of) {
    if (now.title != was.title)
        return {"was " + was.title};
    std::vector<std::string> notes;
    if (now.kind == Box::Kind::node) {
        compare_attributes((*now.graph)[now.node].attributes, (*was.graph)[was.node].attributes, notes);
    } else if (now.name != was.name) {
        notes.push_back("was named " + quote(was.name));
    }
    // Unknown sizes have no stable spelling, and inner shapes only follow from the inputs.
    if (now.kind != Box::Kind::node && now.type != was.type && now.type.find('?') == std::string::npos)
        notes.push_back("was " + was.type);
    if (now.operands.size() != was.operands.size())
        notes.push_back(cat("had ", was.operands.size(), was.operands.size() == 1 ? " input" : " inputs"));
    for (std::size_t i = 0; i < std::min(now.operands.size(), was.operands.size()); ++i) {
        const Operand& old = was.operands[i];
        if (is_same(now.operands[i], old, old_of))
            continue;
        notes.push_back(old.stored && now.operands[i].stored ? cat("input ", i, " had other values")
                        : old.value != nullptr               ? cat("input ", i, " was ", quote(old.name))
                                                             : cat("input ", i, " was left out"));
    }
    return notes;
}

} // namespace

void mark_differences(Scene& scene, const Scene& other) {
    const Pairing pairing(scene, other);
    const Partners& old_of = pairing.old_of;
    for (BoxId id = 0; id < old_of.size(); ++id) {
        Box& box = scene.boxes[id];
        const std::vector<std::string> notes =
            old_of[id] ? differences(box, other.boxes[*old_of[id]], old_of) : std::vector<std::string>();
        box.change = !old_of[id] ? Change::added : notes.empty() ? Change::none : Change::changed;
        box.notes.insert(box.notes.end(), notes.begin(), notes.end());
    }
    Partners placed = pairing.new_of;
    for (BoxId old = 0; old < placed.size(); ++old) {
        if (placed[old])
            continue;
        placed[old] = scene.boxes.size();
        Box& ghost = scene.boxes.emplace_back(other.boxes[old]);
        ghost.change = Change::removed;
        for (Operand& operand : ghost.operands)
            if (operand.source)
                operand.source = placed[*operand.source];
    }

    constexpr std::array names{"", "added", "changed", "removed"};
    for (const Change change : {Change::added, Change::changed, Change::removed}) {
        const std::string name = names.at(static_cast<std::size_t>(change));
        std::size_t count = 0;
        for (Box& box : scene.boxes) {
            if (box.change == change) {
                box.tags.push_back(name);
                ++count;
            }
        }
        scene.legend.push_back({cat(count, ' ', name), name, name});
    }
}

} // namespace reweave::view
