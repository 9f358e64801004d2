#include "tools/view/render.hpp"

#include "graph/names.hpp"
#include "ops/traits.hpp"
#include "support/text.hpp"
#include "tools/view/layout.hpp"
#include "view_assets.hpp"

#include <algorithm>
#include <array>

namespace reweave::view {
namespace {

/// As many as `graph.css` has classes for.
constexpr std::array kernel_colours{"#cfe3fb", "#d3efd0", "#fde3c0", "#e6d8f7", "#c9eeee", "#fbd6e2", "#f1eeb8"};

/// Each character of `special` becomes its number between `before` and `after`.
std::string escape(std::string_view text, std::string_view special, std::string_view before, std::string_view after) {
    constexpr std::string_view digits = "0123456789abcdef";
    std::string out;
    for (const char c : text) {
        if (special.find(c) == std::string_view::npos)
            out += c;
        else
            out += cat(before, digits[c / 16], digits[c % 16], after);
    }
    return out;
}

std::string xml(std::string_view text) {
    return escape(printable(text), "&<>\"'", "&#x", ";");
}

/// Without "<", so that nothing can end the script element around it.
std::string json(std::string_view text) {
    return cat('"', escape(printable(text), "\"\\<>&", "\\u00", ""), '"');
}

/// Graphviz reads both backslash escapes and entities in a label.
std::string dot_text(std::string_view text) {
    std::string out;
    for (const char c : text)
        out += c == '&' ? "&amp;" : c == '"' || c == '\\' ? cat('\\', c) : cat(c);
    return out;
}

std::string_view family(const Box& box) {
    if (box.kind != Box::Kind::node)
        return "end";
    const ops::Traits& traits = ops::traits((*box.graph)[box.node].op);
    return traits.elementwise ? "light" : traits.mapping == ops::Mapping::many_to_many ? "heavy" : "plain";
}

std::string classes(const Box& box) {
    constexpr std::array changes{"", " added", " changed", " removed"};
    return cat("box ", family(box), box.kernel ? cat(" kernel", *box.kernel % kernel_colours.size()) : "",
               box.matched ? " matched" : "", changes.at(static_cast<std::size_t>(box.change)),
               box.scope.empty() ? "" : " nested");
}

std::string pixels(double value) {
    return fixed_text(value, 1);
}

std::string svg_box(const Box& box, BoxId id, const Frame& frame) {
    constexpr std::array styles{"op", "name", "type", "tags"};
    std::string out =
        cat("<g id=\"b", id, "\" class=\"", classes(box), "\" transform=\"translate(", pixels(frame.corner.x), ' ',
            pixels(frame.corner.y), ")\"><title>", xml(box.name), "</title><rect width=\"", pixels(frame.size.x),
            "\" height=\"", pixels(frame.size.y), "\" rx=\"", box.kind == Box::Kind::node ? 6 : 20, "\"/>");
    const std::vector<std::string> lines = label(box);
    for (std::size_t i = 0; i < lines.size(); ++i)
        out +=
            cat("<text class=\"", styles.at(i), "\" x=\"", pixels(frame.size.x / 2), "\" y=\"",
                pixels(box_padding + line_height * (static_cast<double>(i) + 0.75)), "\">", xml(lines[i]), "</text>");
    return out + "</g>\n";
}

std::string svg_route(const Scene& scene, const Route& route) {
    std::string path;
    for (std::size_t i = 0; i < route.points.size(); ++i)
        path += cat(i == 0 ? "M" : i == 1 ? "C" : " ", pixels(route.points[i].x), ',', pixels(route.points[i].y));
    return cat("<path class=\"edge", route.direct ? " direct" : "",
               scene.boxes[route.edge.to].change == Change::removed ? " removed" : "", "\" data-from=\"",
               route.edge.from, "\" data-to=\"", route.edge.to, "\" d=\"", path, "\"/>\n");
}

std::string svg_contents(const Scene& scene, const Layout& layout) {
    std::string out = "<defs><marker id=\"arrow\" viewBox=\"0 0 8 8\" refX=\"8\" refY=\"4\" markerWidth=\"8\" "
                      "markerHeight=\"8\" markerUnits=\"userSpaceOnUse\" orient=\"auto\"><path d=\"M0,0L8,4L0,8z\"/>"
                      "</marker></defs>\n";
    // Marks stand out only where the operators' own colours give way.
    out += cat("<g id=\"world\" class=\"", scene.legend.empty() ? "unmarked" : "marked", "\">\n");
    for (const Route& route : layout.routes)
        out += svg_route(scene, route);
    for (BoxId id = 0; id < scene.boxes.size(); ++id)
        out += svg_box(scene.boxes[id], id, layout.frames[id]);
    return out + "</g>";
}

std::string render_svg(const Scene& scene) {
    const Layout layout = lay_out(scene);
    const std::string width = pixels(layout.size.x), height = pixels(layout.size.y);
    return cat("<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"", width, "\" height=\"", height, "\" viewBox=\"0 0 ",
               width, ' ', height, "\">\n<title>", xml(scene.title), "</title>\n<style>", assets::graph_css,
               "</style>\n", svg_contents(scene, layout), "\n</svg>\n");
}

/// " = [1, 2, 3, …]".
std::string contents(const Tensor& tensor) {
    constexpr std::size_t shown = 8;
    if (!tensor || !is_plain(tensor.dtype()))
        return "";
    std::vector<std::string> items;
    for (std::size_t i = 0; i < std::min(tensor.size(), shown); ++i)
        items.push_back(tensor.dtype() == DType::f64  ? cat(tensor.double_at(i))
                        : is_float(tensor.dtype())    ? cat(static_cast<float>(tensor.double_at(i)))
                        : is_unsigned(tensor.dtype()) ? cat(static_cast<std::uint64_t>(tensor.int_at(i)))
                                                      : cat(tensor.int_at(i)));
    return tensor.rank() == 0 ? " = " + items[0] : cat(" = [", join(items), tensor.size() > shown ? ", …]" : "]");
}

/// A row of the panel: a name, a text, and perhaps the box that it leads to.
std::string row(std::string_view name, std::string_view text, std::optional<BoxId> link = {}) {
    return cat('[', json(name), ',', json(text), link ? cat(',', *link) : "", ']');
}

std::string operand_row(const Operand& operand) {
    if (operand.value == nullptr)
        return row("", "left out");
    return row(operand.name, to_string(operand.value->facts) + contents(operand.stored), operand.source);
}

std::string json_box(const Box& box, const Frame& frame) {
    std::vector<std::string> attributes, outputs;
    std::string node_name;
    if (box.kind == Box::Kind::node) {
        const ir::Node& node = (*box.graph)[box.node];
        node_name = node.name;
        for (const auto& [name, value] : node.attributes) {
            const auto* tensor = std::get_if<Tensor>(&value);
            attributes.push_back(row(name, ir::to_string(value) + (tensor != nullptr ? contents(*tensor) : "")));
        }
        for (const ir::ValueId output : node.outputs)
            outputs.push_back(row(public_name(*box.graph, output), to_string((*box.graph)[output].facts)));
    } else {
        outputs.push_back(row(box.name, box.type));
    }
    return cat("{\"op\":", json(box.title), ",\"name\":", json(box.name), ",\"node\":", json(node_name),
               ",\"scope\":", json(box.scope), ",\"tags\":[", join(box.tags, ",", json), "],\"notes\":[",
               join(box.notes, ",", json), "],\"attributes\":[", join(attributes, ","), "],\"inputs\":[",
               join(box.operands, ",", operand_row), "],\"outputs\":[", join(outputs, ","),
               "],\"x\":", pixels(frame.corner.x + frame.size.x / 2),
               ",\"y\":", pixels(frame.corner.y + frame.size.y / 2), '}');
}

std::string json_scene(const Scene& scene, const Layout& layout) {
    std::string out = cat("{\"width\":", pixels(layout.size.x), ",\"height\":", pixels(layout.size.y), ",\"legend\":[");
    out += join(scene.legend, ",", [](const Legend& key) {
        return cat("{\"text\":", json(key.text), ",\"tag\":", json(key.tag), ",\"style\":", json(key.style), '}');
    });
    out += "],\"boxes\":[\n";
    for (BoxId id = 0; id < scene.boxes.size(); ++id)
        out += cat(id > 0 ? ",\n" : "", json_box(scene.boxes[id], layout.frames[id]));
    return out + "]}";
}

/// Fills each {{slot}} in one pass, so that nothing filled in is taken for a slot.
std::string render_html(const Scene& scene) {
    const Layout layout = lay_out(scene);
    const std::map<std::string_view, std::string> slots{{"title", xml(scene.title)},
                                                        {"style", cat(assets::graph_css, assets::page_css)},
                                                        {"graph", svg_contents(scene, layout)},
                                                        {"data", json_scene(scene, layout)},
                                                        {"script", std::string(assets::page_js)}};
    std::string out;
    std::string_view rest = assets::page_html;
    for (std::size_t open = rest.find("{{"); open != std::string_view::npos; open = rest.find("{{")) {
        const std::size_t close = rest.find("}}", open);
        out += cat(rest.substr(0, open), slots.at(rest.substr(open + 2, close - open - 2)));
        rest.remove_prefix(close + 2);
    }
    return out.append(rest);
}

std::string render_dot(const Scene& scene) {
    constexpr std::array changes{"", "#1a7f37", "#9a6700", "#cf222e"};
    std::string out = cat("digraph model {\n  graph [", layout_attributes(scene.boxes.size()),
                          "];\n  node [shape=box, style=\"rounded,filled\", fillcolor=white, fontname=monospace, "
                          "fontsize=10];\n");
    for (BoxId id = 0; id < scene.boxes.size(); ++id) {
        const Box& box = scene.boxes[id];
        out += cat("  n", id, " [label=\"", join(label(box), "\\n", dot_text), '"');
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
    if (path.ends_with(".html"))
        return Format::html;
    if (path.ends_with(".svg"))
        return Format::svg;
    return path.ends_with(".dot") ? std::optional(Format::dot) : std::nullopt;
}

std::string render(const Scene& scene, Format format) {
    return format == Format::html ? render_html(scene) : format == Format::svg ? render_svg(scene) : render_dot(scene);
}

} // namespace reweave::view
