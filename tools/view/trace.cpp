#include "tools/view/trace.hpp"

#include "graph/names.hpp"
#include "support/text.hpp"
#include "tools/view/markup.hpp"
#include "tools/view/page.hpp"
#include "view_assets.hpp"

#include <algorithm>

namespace reweave::view {
namespace {

/// They bound the page to what a browser opens at once.
constexpr std::size_t most_nodes = 300, most_bytes = std::size_t{32} << 20U;

void mark(Scene& scene, Change change, const std::function<bool(ir::NodeId)>& applies) {
    for (Box& box : scene.boxes)
        if (box.kind == Box::Kind::node && applies(box.node)) {
            box.change = change;
            box.tags.emplace_back(change == Change::added ? "added" : "removed");
        }
}

} // namespace

void Trace::add(const rewriting::Step& step) {
    ++count_;
    if (shapes_.size() + data_.size() > most_bytes)
        return;
    std::vector<std::pair<ir::ValueId, std::string>> roots, results;
    for (std::size_t i = 0; i < step.roots.size(); ++i) {
        roots.emplace_back(step.roots[i], public_name(step.graph, step.roots[i]));
        if (step.results[i])
            results.emplace_back(step.results[i], roots.back().second);
    }
    const std::set<ir::NodeId> matched(step.nodes.begin(), step.nodes.end());
    const auto is_new = [&](ir::NodeId id) { return id.index >= step.start.nodes; };
    const auto is_matched = [&](ir::NodeId id) { return matched.contains(id); };
    Scene before = make_excerpt(step.graph, roots, is_matched, most_nodes);
    Scene after =
        make_excerpt(step.graph, results, [&](ir::NodeId id) { return is_new(id) || is_matched(id); }, most_nodes);

    // A matched node goes unless the replacement, or something that stays, reads it. Readers come later.
    std::set<ir::NodeId> going;
    for (auto box = before.boxes.rbegin(); box != before.boxes.rend(); ++box) {
        const auto is_needed = [&](ir::ValueId value) {
            return std::ranges::count(step.roots, value) == 0 &&
                   (step.graph[value].is_output() || std::ranges::any_of(step.graph[value].uses, [&](ir::Use use) {
                        return !going.contains(use.node);
                    }));
        };
        if (box->kind == Box::Kind::node && !after.box_of_node.contains({&step.graph, box->node}) &&
            std::ranges::none_of(step.graph[box->node].outputs, is_needed))
            going.insert(box->node);
    }
    mark(before, Change::removed, [&](ir::NodeId id) { return going.contains(id); });
    mark(after, Change::added, is_new);
    for (Box& box : after.boxes) // as it is about to be named
        if (const auto result = std::ranges::find(results, box.value, &std::pair<ir::ValueId, std::string>::first);
            box.name.empty() && result != results.end())
            box.name = result->second;

    Labeller labeller;
    const Picture first = make_picture(before, labeller, false), second = make_picture(after, labeller, false);
    shapes_ +=
        cat("<template id=\"s", drawn_, "\"><svg>", first.shapes, "</svg><svg>", second.shapes, "</svg></template>\n");
    data_ +=
        cat(drawn_++ > 0 ? ",\n" : "", "{\"rule\":", json(step.name),
            ",\"at\":", json(roots.empty() ? "" : roots[0].second), ",\"sides\":[", first.data, ',', second.data, "]}");
}

std::string Trace::page() const {
    return fill(assets::trace_html, {{"title", xml(title_)},
                                     {"summary", summary()},
                                     {"style", cat(assets::graph_css, assets::page_css, assets::trace_css)},
                                     {"definitions", std::string(svg_definitions)},
                                     {"shapes", shapes_},
                                     {"data", cat('[', data_, ']')},
                                     {"script", cat(assets::layers_js, assets::picture_js, assets::trace_js)}});
}

std::string Trace::summary() const {
    return cat(count_, count_ == 1 ? " rewrite" : " rewrites",
               drawn_ < count_ ? cat(", of which the first ", drawn_, " are drawn") : "");
}

} // namespace reweave::view
