// Works down from the whole scene, one level of name scopes at a time. At each level the boxes are put in an order
// that keeps every scope together if the edges allow it; a scope that a path leaves and enters again comes out in
// pieces. Blocks that repeat are then found in the order of what is left.
#include "tools/view/folds.hpp"

#include "support/hash.hpp"
#include "support/text.hpp"
#include "tools/view/repeats.hpp"

#include <algorithm>
#include <deque>
#include <numeric>
#include <unordered_map>
#include <utility>

namespace reweave::view {
namespace {

using Path = std::span<const std::string>;
using Boxes = std::vector<BoxId>;

/// A frame around fewer nodes is clutter, and a repeat of fewer is as easily read again.
constexpr std::size_t smallest_fold = 4, smallest_twin = 6;
/// A scene of up to `all_open` boxes opens with nothing folded, and a larger one with about `most_open` at most.
constexpr std::size_t all_open = 60, most_open = 400, most_tags = 4;

Path common(Path a, Path b) {
    return a.first(std::ranges::mismatch(a, b).in1 - a.begin());
}

class Folder {
  public:
    explicit Folder(const Scene& scene)
        : boxes_(scene.boxes), sources_(boxes_.size()), readers_(boxes_.size()), group_(boxes_.size(), none),
          waiting_(boxes_.size()), place_(boxes_.size(), none) {
        for (const auto [from, to] : edges_of(scene)) {
            sources_[to].push_back(from);
            readers_[from].push_back(to);
        }
        for (const Box& box : boxes_)
            hashes_.push_back(box.kind == Box::Kind::node
                                  ? mix((*box.graph)[box.node].op.hash(), (*box.graph)[box.node].attributes.hash())
                                  : hashes_.size());
        find_paths();
        gather_sizes();
    }

    std::vector<Fold> run() {
        Boxes all(boxes_.size());
        std::iota(all.begin(), all.end(), 0);
        add_fold("", arrange(all, 0));
        find_twins();
        if (boxes_.size() > all_open)
            close_some();
        return std::move(folds_);
    }

  private:
    static constexpr std::size_t none = -1;
    /// What follows it in a scope's name tells scopes apart, and is not shown.
    static constexpr char unseen = '\0';

    struct Group {
        Boxes ready = {};
        /// Edges into it whose tails are not yet in the order.
        std::size_t missing = 0;
    };

    [[nodiscard]] bool is_box(ItemId item) const { return item < boxes_.size(); }
    Fold& fold(ItemId item) { return folds_[item - boxes_.size()]; }

    /// A node that has no scope, as one that a rule made, goes in the one that its last source and its readers share.
    void find_paths() {
        const auto lacks = [&](BoxId id) { return boxes_[id].kind == Box::Kind::node && boxes_[id].path.empty(); };
        for (BoxId id = 0; id < boxes_.size(); ++id)
            paths_.push_back(lacks(id) && !sources_[id].empty() ? paths_[std::ranges::max(sources_[id])]
                                                                : Path(boxes_[id].path));
        for (BoxId id = boxes_.size(); id-- > 0;) {
            if (!lacks(id))
                continue;
            if (sources_[id].empty() && !readers_[id].empty())
                paths_[id] = paths_[readers_[id][0]];
            for (const BoxId reader : readers_[id])
                paths_[id] = common(paths_[id], paths_[reader]);
        }
    }

    /// Nodes that compute sizes for one other node alone get a scope of their own, beside that node.
    void gather_sizes() {
        std::vector<BoxId> served(boxes_.size());
        std::unordered_map<BoxId, Path> scopes;
        for (BoxId id = boxes_.size(); id-- > 0;) {
            const Boxes& readers = readers_[id];
            const auto is_alike = [&](BoxId reader) { return served[reader] == served[readers[0]]; };
            const bool serves_one =
                computes_sizes(boxes_[id]) && !readers.empty() && std::ranges::all_of(readers, is_alike);
            served[id] = serves_one ? served[readers[0]] : id;
            const Box& reader = boxes_[served[id]];
            if (!serves_one || reader.graph != boxes_[id].graph)
                continue;
            if (!scopes.contains(served[id])) {
                auto& path = made_paths_.emplace_back(paths_[served[id]].begin(), paths_[served[id]].end());
                path.push_back(cat("sizes for ", reader.title, unseen, served[id]));
                scopes[served[id]] = path;
            }
            paths_[id] = scopes[served[id]];
        }
    }

    /// `members`, which ascend, as runs of one scope at `depth`, each after those that it reads.
    std::vector<Boxes> pieces(const Boxes& members, std::size_t depth) {
        std::vector<Group> groups;
        std::unordered_map<std::string_view, std::size_t> named;
        for (const BoxId id : members) {
            group_[id] = depth < paths_[id].size() ? named.emplace(paths_[id][depth], groups.size()).first->second
                                                   : groups.size();
            Group& group = group_[id] == groups.size() ? groups.emplace_back() : groups[group_[id]];
            waiting_[id] = 0;
            for (const BoxId source : sources_[id]) {
                waiting_[id] += group_[source] != none ? 1 : 0;
                group.missing += group_[source] != none && group_[source] != group_[id] ? 1 : 0;
            }
            if (waiting_[id] == 0)
                group.ready.push_back(id);
        }
        std::set<std::size_t> whole;
        for (std::size_t group = 0; group < groups.size(); ++group)
            if (groups[group].missing == 0)
                whole.insert(group);

        std::vector<Boxes> out;
        for (auto next = members.begin(); next != members.end();) {
            // The first box that is left is always ready, so each round takes one at least.
            const std::size_t group = whole.empty() ? group_[*next] : whole.extract(whole.begin()).value();
            Boxes piece = std::exchange(groups[group].ready, {});
            for (std::size_t i = 0; i < piece.size(); ++i) {
                group_[piece[i]] = none;
                for (const BoxId reader : readers_[piece[i]]) {
                    const std::size_t other = group_[reader];
                    if (other != none && --waiting_[reader] == 0)
                        (other == group ? piece : groups[other].ready).push_back(reader);
                    if (other != none && other != group && --groups[other].missing == 0)
                        whole.insert(other);
                }
            }
            std::ranges::sort(piece);
            out.push_back(std::move(piece));
            next = std::find_if(next, members.end(), [&](BoxId id) { return group_[id] != none; });
        }
        return out;
    }

    /// Recurses as deep as scopes and bodies nest, which is bounded where they are read.
    std::vector<ItemId> arrange(const Boxes& members, std::size_t depth) {
        std::vector<ItemId> items;
        const std::vector<Boxes> parts = pieces(members, depth);
        std::map<std::string_view, std::size_t> seen;
        for (const Boxes& piece : parts) {
            if (piece.size() < smallest_fold) {
                items.insert(items.end(), piece.begin(), piece.end());
                continue;
            }
            const std::string& scope = paths_[piece[0]][depth];
            const std::string title =
                scope.substr(0, scope.find(unseen)) + (++seen[scope] == 1 ? "" : cat(" (part ", seen[scope], ')'));
            std::vector<ItemId> inside = arrange(piece, depth + 1);
            if (inside.size() > 1) {
                items.push_back(add_fold(title, std::move(inside)));
                continue;
            }
            // PyTorch names a scope "layer.0" inside "layer".
            std::string& inner = fold(items.emplace_back(inside[0])).title;
            inner = inner.starts_with(title) ? inner : cat(title, '/', inner);
        }
        return fold_repeats(items, 0);
    }

    /// For each gap between `items`, how many values cross it.
    std::vector<std::size_t> cuts(std::span<const ItemId> items) {
        std::vector<std::size_t> crossing(items.size() + 1);
        for (std::size_t i = 0; i < items.size(); ++i)
            if (is_box(items[i]))
                place_[items[i]] = i;
        for (std::size_t i = 0; i < items.size(); ++i) {
            std::size_t last = i;
            for (const BoxId reader : is_box(items[i]) ? readers_[items[i]] : Boxes())
                last = place_[reader] != none ? std::max(last, place_[reader]) : last;
            ++crossing[i + 1];
            --crossing[last + 1];
        }
        for (const ItemId item : items)
            if (is_box(item))
                place_[item] = none;
        std::partial_sum(crossing.begin(), crossing.end(), crossing.begin());
        return crossing;
    }

    /// A block is at most half of what holds it, so this recurses logarithmically deep.
    std::vector<ItemId> fold_repeats(std::span<const ItemId> items, std::size_t depth) {
        std::vector<std::uint64_t> hashes;
        hashes.reserve(items.size());
        for (const ItemId item : items) // a scope is a block already
            hashes.push_back(is_box(item) ? hashes_[item] : item);
        std::vector<ItemId> out;
        std::size_t done = 0, number = 0;
        for (const Repeat& repeat :
             depth < 2 ? find_repeats(hashes, cuts(items), smallest_twin) : std::vector<Repeat>()) {
            out.insert(out.end(), items.begin() + done, items.begin() + repeat.first);
            for (done = repeat.first; done < repeat.first + repeat.count * repeat.period; done += repeat.period)
                out.push_back(add_fold(cat(depth == 0 ? "block " : "part ", ++number),
                                       fold_repeats(items.subspan(done, repeat.period), depth + 1)));
        }
        out.insert(out.end(), items.begin() + done, items.end());
        return out;
    }

    ItemId add_fold(std::string title, std::vector<ItemId> items) {
        Fold added{std::move(title), std::move(items)};
        std::uint64_t hash = 0; // a sum, since exporters order equal layers differently
        const auto add_tags = [&](const std::vector<std::string>& tags) {
            for (const std::string& tag : tags)
                if (added.tags.size() < most_tags && std::ranges::count(added.tags, tag) == 0)
                    added.tags.push_back(tag);
        };
        for (const ItemId item : added.items) {
            hash += hashes_[item];
            added.last = is_box(item) ? item : fold(item).last;
            added.is_sizes &= is_box(item) ? computes_sizes(boxes_[item]) : fold(item).is_sizes;
            added.nodes += is_box(item) ? 1 : fold(item).nodes;
            if (!is_box(item)) {
                added.weights += fold(item).weights;
                add_tags(fold(item).tags);
                continue;
            }
            for (const Operand& operand : boxes_[item].operands)
                added.weights += operand.stored ? operand.stored.bytes().size() : 0;
            if (!boxes_[item].kernel)
                add_tags(boxes_[item].tags);
        }
        folds_.push_back(std::move(added));
        hashes_.push_back(hash);
        return hashes_.size() - 1;
    }

    /// Folds are in the order in which they end, so the first of a kind is the topmost.
    void find_twins() {
        std::unordered_map<std::uint64_t, ItemId> firsts;
        for (ItemId item = boxes_.size(); item + 1 < hashes_.size(); ++item)
            if (const auto [first, is_new] = firsts.emplace(hashes_[item], item);
                !is_new && fold(item).nodes >= smallest_twin && !fold(item).is_sizes)
                fold(item).twin = fold(first->second).title;
    }

    /// Repeats and sizes stay folded; the rest opens from the outside in, while there is room.
    void close_some() {
        std::vector<ItemId> shown = folds_.back().items;
        for (Fold& each : folds_)
            each.is_closed = &each != &folds_.back() && (!each.twin.empty() || each.is_sizes);
        for (std::size_t next = 0; next < shown.size(); ++next) {
            if (is_box(shown[next]))
                continue;
            Fold& candidate = fold(shown[next]);
            candidate.is_closed |= shown.size() + candidate.items.size() > most_open;
            if (!candidate.is_closed)
                shown.insert(shown.end(), candidate.items.begin(), candidate.items.end());
        }
    }

    const std::vector<Box>& boxes_;
    /// By box.
    std::vector<Boxes> sources_, readers_;
    std::vector<Path> paths_;
    std::deque<std::vector<std::string>> made_paths_;
    /// By box, and `none` outside the one call that uses them.
    std::vector<std::size_t> group_, waiting_, place_;
    /// By item: of its operators and attributes.
    std::vector<std::uint64_t> hashes_;
    std::vector<Fold> folds_;
};

} // namespace

std::vector<Fold> find_folds(const Scene& scene) {
    return Folder(scene).run();
}

} // namespace reweave::view
