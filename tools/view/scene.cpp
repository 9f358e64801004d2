#include "tools/view/scene.hpp"

#include "graph/names.hpp"
#include "support/text.hpp"

#include <algorithm>
#include <utility>

namespace reweave::view {
namespace {

constexpr std::size_t widest_line = 34;

/// Adds the boxes of one graph, each after those that it reads. The loader bounds the depth of bodies.
class GraphBoxes {
  public:
    GraphBoxes(Scene& scene, const ir::Graph& graph, std::string scope, std::span<const Operand> captures)
        : scene_(scene), graph_(graph), scope_(std::move(scope)) {
        for (std::size_t i = 0; i < captures.size(); ++i)
            captures_.emplace(graph.captures()[i], captures[i]);
        for (const ir::ValueId input : graph.inputs())
            if (!graph[input].fallback) // many exporters list every weight as an input
                scene.box_of_value[&graph[input]] = add(Box::Kind::input, "input", input);
        for (const ir::NodeId id : graph.order())
            add_node(id);
    }

    void add_outputs() {
        for (const ir::Graph::Output& output : graph_.outputs()) {
            Box& box = scene_.boxes[add(Box::Kind::output, "output", output.value)];
            box.name = output.name;
            box.operands = {operand(output.value)};
        }
    }

  private:
    [[nodiscard]] Operand operand(ir::ValueId id) const {
        if (!id)
            return {};
        const ir::Value& value = graph_[id];
        if (value.kind == ir::Value::Kind::capture)
            return captures_.at(id);
        if (const auto at = scene_.box_of_value.find(&value); at != scene_.box_of_value.end())
            return {public_name(graph_, id), &value, at->second, {}};
        return {value.name, &value, {}, value.fallback ? value.fallback : value.facts.constant};
    }

    BoxId add(Box::Kind kind, std::string title, ir::ValueId value) {
        scene_.boxes.push_back({.kind = kind,
                                .title = std::move(title),
                                .name = value ? public_name(graph_, value) : "",
                                .type = value ? to_string(graph_[value].facts) : "",
                                .scope = scope_,
                                .graph = &graph_});
        return scene_.boxes.size() - 1;
    }

    void add_node(ir::NodeId id) {
        const ir::Node& node = graph_[id];
        std::vector<Operand> operands, results;
        operands.reserve(node.operands.size());
        for (const ir::ValueId value : node.operands)
            operands.push_back(operand(value));
        for (const ir::Body& body : node.bodies) {
            const GraphBoxes inner(scene_, body.graph, cat(body.attribute, " of ", describe(graph_, id)),
                                   std::span(operands).last(node.capture_count));
            for (const ir::Graph::Output& output : body.graph.outputs())
                results.push_back(inner.operand(output.value));
        }
        operands.resize(node.inputs().size());
        operands.insert(operands.end(), results.begin(), results.end());

        const BoxId box =
            add(Box::Kind::node, to_string(node.op), node.outputs.empty() ? ir::ValueId{} : node.outputs[0]);
        scene_.boxes[box].node = id;
        scene_.boxes[box].operands = std::move(operands);
        scene_.box_of_node[{&graph_, id}] = box;
        for (const ir::ValueId output : node.outputs)
            scene_.box_of_value[&graph_[output]] = box;
    }

    Scene& scene_;
    const ir::Graph& graph_;
    std::string scope_;
    std::map<ir::ValueId, Operand> captures_;
};

void add_tag(Box& box, const std::string& tag) {
    if (std::ranges::count(box.tags, tag) == 0)
        box.tags.push_back(tag);
}

/// Exporters' names differ at the end, and operators and types at the start.
std::string shorten(std::string_view raw, bool keep_end) {
    std::string text = printable(raw);
    std::vector<std::size_t> starts;
    for (std::size_t at = 0; at < text.size(); at += utf8_length(std::string_view(text).substr(at)))
        starts.push_back(at);
    if (starts.size() <= widest_line)
        return text;
    return keep_end ? "…" + text.substr(starts[starts.size() - widest_line + 1])
                    : text.substr(0, starts[widest_line - 1]) + "…";
}

} // namespace

Scene make_scene(const ir::Graph& graph, std::string title) {
    Scene scene{.title = std::move(title)};
    GraphBoxes(scene, graph, "", {}).add_outputs();
    return scene;
}

std::vector<Edge> edges_of(const Scene& scene) {
    std::vector<Edge> edges;
    std::vector<BoxId> last_reader(scene.boxes.size(), scene.boxes.size());
    for (BoxId to = 0; to < scene.boxes.size(); ++to)
        for (const Operand& operand : scene.boxes[to].operands)
            if (operand.source && std::exchange(last_reader[*operand.source], to) != to)
                edges.push_back({*operand.source, to});
    return edges;
}

void mark_match(Scene& scene, const std::string& name, const ir::Graph& graph, ir::ValueId root,
                std::span<const ir::NodeId> nodes) {
    const auto mark = [&](BoxId id) {
        scene.boxes[id].matched = true;
        add_tag(scene.boxes[id], name);
    };
    for (const ir::NodeId node : nodes)
        mark(scene.box_of_node.at({&graph, node}));
    if (const auto at = scene.box_of_value.find(&graph[root]); at != scene.box_of_value.end()) {
        mark(at->second);
        scene.boxes[at->second].notes.push_back("root of a match of " + name);
    }
}

void mark_kernel(Scene& scene, std::size_t number, const std::string& description, const ir::Graph& graph,
                 std::span<const ir::NodeId> nodes) {
    for (const ir::NodeId node : nodes) {
        Box& box = scene.boxes[scene.box_of_node.at({&graph, node})];
        box.kernel = box.kernel.value_or(number); // a cheap node may be computed again in several
        add_tag(box, cat("kernel ", number));
        box.notes.push_back(cat("kernel ", number, ": ", description));
    }
}

std::vector<std::string> label(const Box& box) {
    std::vector<std::string> lines{shorten(box.title, false), shorten(box.name, true), shorten(box.type, false)};
    if (!box.tags.empty())
        lines.push_back(shorten(join(box.tags), false));
    return lines;
}

std::string printable(std::string_view text) {
    std::string out = quote(text);
    out = out.substr(1, out.size() - 2);
    // Valid UTF-8, but not allowed in XML.
    for (const std::string_view forbidden : {"\xEF\xBF\xBE", "\xEF\xBF\xBF"})
        for (std::size_t at = out.find(forbidden); at != std::string::npos; at = out.find(forbidden, at))
            out.replace(at, forbidden.size(), "\xEF\xBF\xBD");
    return out;
}

std::size_t text_width(std::string_view text) {
    std::size_t width = 0;
    for (const char c : text) {
        const auto byte = static_cast<unsigned char>(c);
        width += byte >= 0xE3 ? 2 : (byte & 0xC0U) != 0x80; // from U+3000 on, most characters are wide
    }
    return width;
}

} // namespace reweave::view
