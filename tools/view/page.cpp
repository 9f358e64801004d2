#include "tools/view/page.hpp"

#include "graph/names.hpp"
#include "support/text.hpp"
#include "tools/view/markup.hpp"
#include "view_assets.hpp"

#include <numeric>

namespace reweave::view {
namespace {

/// A row of the panel: a name, a text, and perhaps the box that it leads to.
std::string row(std::string_view name, std::string_view text, std::optional<BoxId> link = {}) {
    return cat('[', json(name), ',', json(text), link ? cat(',', *link) : "", ']');
}

/// The keys for the panel and the search.
std::string details_of(const Box& box, Labeller& labeller) {
    const auto type_of = [&](const ir::Value& value) { return labeller.sizes(to_string(value.facts)); };
    std::vector<std::string> attributes, inputs, outputs;
    std::string node_name;
    inputs.reserve(box.operands.size());
    for (const Operand& operand : box.operands)
        inputs.push_back(operand.value == nullptr
                             ? row("", "left out")
                             : row(operand.name, type_of(*operand.value) + contents(operand.stored), operand.source));
    if (box.kind == Box::Kind::node) {
        const ir::Node& node = (*box.graph)[box.node];
        node_name = node.name;
        for (const auto& [name, value] : node.attributes) {
            const auto* tensor = std::get_if<Tensor>(&value);
            attributes.push_back(row(name, ir::to_string(value) + (tensor != nullptr ? contents(*tensor) : "")));
        }
        for (const ir::ValueId output : node.outputs)
            outputs.push_back(row(public_name(*box.graph, output), type_of((*box.graph)[output])));
    } else {
        outputs.push_back(row(box.name, labeller.sizes(box.type)));
    }
    return cat(",\"op\":", json(box.title), ",\"name\":", json(box.name), ",\"nodeName\":", json(node_name),
               ",\"scope\":", json(box.scope), ",\"tags\":[", join(box.tags, ",", json), "],\"notes\":[",
               join(box.notes, ",", json), "],\"attributes\":[", join(attributes, ","), "],\"inputs\":[",
               join(inputs, ","), "],\"outputs\":[", join(outputs, ","), ']');
}

std::string size_keys(const Label& label) {
    return cat("\"width\":", pixels(size_of(label).x), ",\"height\":", pixels(size_of(label).y));
}

} // namespace

Picture make_picture(const Scene& scene, Labeller& labeller, bool details) {
    std::vector<std::vector<BoxId>> sources(scene.boxes.size());
    for (const Edge& edge : edges_of(scene))
        sources[edge.to].push_back(edge.from);
    Picture picture;
    std::vector<std::string> items;
    const auto name = [&] { return details ? cat("id=\"b", items.size(), "\" ") : ""; };
    for (const Box& box : scene.boxes) {
        const Label label = labeller.label(box);
        picture.shapes +=
            svg_box(cat(name(), "class=\"", classes(box), '"'), box.name, label, box.kind != Box::Kind::node);
        items.push_back(cat('{', size_keys(label), ",\"sources\":[", join(sources[items.size()], ","), ']',
                            details ? details_of(box, labeller) : "", '}'));
    }
    std::vector<Fold> folds = details ? find_folds(scene) : std::vector{Fold{"", std::vector<ItemId>(items.size())}};
    if (!details)
        std::iota(folds[0].items.begin(), folds[0].items.end(), 0);
    for (const Fold& fold : std::span(folds).first(folds.size() - 1)) {
        const Label label = labeller.label(scene, fold);
        picture.shapes +=
            svg_box(cat(name(), "class=\"fold", fold.is_sizes ? " sizes" : "", fold.tags.empty() ? "" : " tagged", '"'),
                    fold.title, label, false);
        items.push_back(cat('{', size_keys(label), ",\"title\":", json(fold.title), ",\"closed\":",
                            fold.is_closed ? "true" : "false", ",\"items\":[", join(fold.items, ","), "]}"));
    }
    items.push_back(cat("{\"items\":[", join(folds.back().items, ","), "]}"));
    picture.data = cat("[\n", join(items, ",\n"), ']');
    return picture;
}

std::string render_page(const Scene& scene) {
    Labeller labeller;
    const Picture picture = make_picture(scene, labeller, true);
    const std::string legend = join(scene.legend, ",", [](const Legend& key) {
        return cat("{\"text\":", json(key.text), ",\"tag\":", json(key.tag), ",\"style\":", json(key.style), '}');
    });
    return fill(assets::page_html, {{"title", xml(scene.title)},
                                    {"style", cat(assets::graph_css, assets::page_css)},
                                    {"definitions", std::string(svg_definitions)},
                                    {"marks", scene.legend.empty() ? "unmarked" : "marked"},
                                    {"shapes", picture.shapes},
                                    {"data", cat("{\"legend\":[", legend, "],\"items\":", picture.data, '}')},
                                    {"script", cat(assets::layers_js, assets::picture_js, assets::page_js)}});
}

} // namespace reweave::view
