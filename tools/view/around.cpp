#include "support/text.hpp"
#include "tools/view/scene.hpp"

#include <algorithm>

namespace reweave::view {

void keep_around(Scene& scene, std::span<const BoxId> centres, std::size_t depth) {
    // Edges are sorted by their heads and point to later boxes, so one pass each way finds the distances.
    const std::vector<Edge> edges = edges_of(scene);
    std::vector<std::size_t> below(scene.boxes.size(), depth + 1), above = below;
    for (const BoxId centre : centres)
        below[centre] = above[centre] = 0;
    for (const Edge& edge : edges)
        below[edge.to] = std::min(below[edge.to], below[edge.from] + 1);
    for (auto edge = edges.rbegin(); edge != edges.rend(); ++edge)
        above[edge->from] = std::min(above[edge->from], above[edge->to] + 1);
    const auto is_near = [&](BoxId id) { return std::min(below[id], above[id]) <= depth; };

    std::vector<bool> is_read(scene.boxes.size());
    std::vector<std::size_t> lost_readers(scene.boxes.size());
    for (const Edge& edge : edges) {
        is_read[edge.from] = is_read[edge.from] || is_near(edge.to);
        lost_readers[edge.from] += is_near(edge.to) ? 0 : 1;
    }
    std::vector<BoxId> place(scene.boxes.size());
    std::vector<Box> kept;
    for (BoxId id = 0; id < scene.boxes.size(); ++id) {
        if (!is_near(id) && !is_read[id])
            continue;
        place[id] = kept.size();
        Box& box = kept.emplace_back(std::move(scene.boxes[id]));
        box.path.clear(); // a part of a scope is not the scope
        if (!is_near(id)) {
            box.kind = Box::Kind::context;
            box.operands.clear();
        } else if (lost_readers[id] > 0) {
            box.tags.push_back(cat(lost_readers[id], lost_readers[id] == 1 ? " reader" : " readers", " not drawn"));
        }
        for (Operand& operand : box.operands)
            if (operand.source)
                operand.source = place[*operand.source];
    }
    for (const BoxId centre : centres)
        kept[place[centre]].is_centre = true;
    scene = {.title = std::move(scene.title), .boxes = std::move(kept), .legend = std::move(scene.legend)};
}

} // namespace reweave::view
