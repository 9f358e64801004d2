#include "tools/view/render.hpp"

#include "support/file.hpp"
#include "support/text.hpp"
#include "tools/view/layout.hpp"
#include "tools/view/markup.hpp"
#include "tools/view/page.hpp"
#include "view_assets.hpp"

#include <array>

namespace reweave::view {
namespace {

constexpr std::size_t most_boxes = 20000;
constexpr std::array<std::string_view, kernel_classes> kernel_colours{"#cfe3fb", "#d3efd0", "#fde3c0", "#e6d8f7",
                                                                      "#c9eeee", "#fbd6e2", "#f1eeb8"};

/// Graphviz reads both backslash escapes and entities in a label.
std::string dot_text(std::string_view text) {
    std::string out;
    for (const char c : text)
        out += c == '&' ? "&amp;" : c == '"' || c == '\\' ? cat('\\', c) : cat(c);
    return out;
}

std::string svg_route(const Scene& scene, const Route& route) {
    std::string path;
    for (std::size_t i = 0; i < route.points.size(); ++i)
        path += cat(i == 0 ? "M" : i == 1 ? "C" : " ", pixels(route.points[i].x), ',', pixels(route.points[i].y));
    return cat("<path class=\"edge", route.direct ? " direct" : "",
               scene.boxes[route.edge.to].change == Change::removed ? " removed" : "", "\" data-from=\"",
               route.edge.from, "\" data-to=\"", route.edge.to, "\" d=\"", path, "\"/>\n");
}

std::string render_svg(const Scene& scene) {
    Labeller labeller;
    std::vector<Label> labels;
    std::vector<Point> sizes;
    sizes.reserve(scene.boxes.size());
    for (const Box& box : scene.boxes)
        sizes.push_back(size_of(labels.emplace_back(labeller.label(box))));
    const Layout layout = lay_out(sizes, edges_of(scene));
    const std::string width = pixels(layout.size.x), height = pixels(layout.size.y);
    // Marks stand out only where the operators' own colours give way.
    std::string out =
        cat("<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"", width, "\" height=\"", height, "\" viewBox=\"0 0 ",
            width, ' ', height, "\">\n<title>", xml(scene.title), "</title>\n<style>", assets::graph_css, "</style>\n",
            svg_definitions, "\n<g id=\"world\" class=\"", scene.legend.empty() ? "unmarked" : "marked", "\">\n");
    for (const Route& route : layout.routes)
        out += svg_route(scene, route);
    for (BoxId id = 0; id < scene.boxes.size(); ++id) {
        const Box& box = scene.boxes[id];
        const Point corner = layout.frames[id].corner;
        out += svg_box(cat("id=\"b", id, "\" class=\"", classes(box), "\" transform=\"translate(", pixels(corner.x),
                           ' ', pixels(corner.y), ")\""),
                       box.name, labels[id], box.kind != Box::Kind::node);
    }
    return out + "</g>\n</svg>\n";
}

std::string render_dot(const Scene& scene) {
    constexpr std::array changes{"", "#1a7f37", "#9a6700", "#cf222e"};
    std::string out = cat("digraph model {\n  graph [", layout_attributes(scene.boxes.size()),
                          "];\n  node [shape=box, style=\"rounded,filled\", fillcolor=white, fontname=monospace, "
                          "fontsize=10];\n");
    Labeller labeller;
    for (BoxId id = 0; id < scene.boxes.size(); ++id) {
        const Box& box = scene.boxes[id];
        out += cat("  n", id, " [label=\"",
                   join(labeller.label(box), "\\n", [](const Line& line) { return dot_text(line.text); }), '"');
        if (box.kernel)
            out += cat(", fillcolor=\"", kernel_colours.at(*box.kernel % kernel_colours.size()), '"');
        if (box.change != Change::none || box.matched)
            out += cat(", penwidth=3, color=\"",
                       box.matched ? "#8250df" : changes.at(static_cast<std::size_t>(box.change)), '"');
        out += "];\n";
    }
    for (const Edge& edge : edges_of(scene))
        out += cat("  n", edge.from, " -> n", edge.to, ";\n");
    return out + "}\n";
}

} // namespace

std::optional<Format> format_of(std::string_view path) {
    if (has_extension(path, ".html"))
        return Format::html;
    if (has_extension(path, ".svg"))
        return Format::svg;
    return has_extension(path, ".dot") ? std::optional(Format::dot) : std::nullopt;
}

std::string render(const Scene& scene, Format format) {
    if (format == Format::dot)
        return render_dot(scene);
    if (scene.boxes.size() > most_boxes)
        fail("the picture would have ", scene.boxes.size(), " boxes, and the limit is ", most_boxes,
             "; draw a part with --around NODE, cut one out with `reweave edit`, or write a .dot file");
    return format == Format::html ? render_page(scene) : render_svg(scene);
}

} // namespace reweave::view
