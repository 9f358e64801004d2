#include "tools/view/scene.hpp"

#include "graph/names.hpp"
#include "io/io.hpp"
#include "support/text.hpp"

#include <algorithm>
#include <utility>

namespace reweave::view {
namespace {

using Path = std::vector<std::string>;

Path split(std::string_view text, std::string_view separator) {
    Path parts;
    for (std::size_t at = 0; at <= text.size();) {
        const std::size_t end = std::min(text.find(separator, at), text.size());
        if (end > at)
            parts.emplace_back(text.substr(at, end - at));
        at = end + separator.size();
    }
    return parts;
}

/// From a name such as "/encoder/layer.0/MatMul", or from the list that PyTorch's newer exporter stores:
/// "['', 'encoder', 'encoder.layer.0', 'matmul']". The last part is the node's own.
Path name_scopes(const ir::Graph& graph, const ir::Node& node) {
    constexpr std::size_t deepest = 24;
    const std::string list = node.extra ? io::node_metadata(node, "pkg.torch.onnx.name_scopes") : "";
    Path path = list.size() > 4 ? split(std::string_view(list).substr(2, list.size() - 4), "', '")
                : !node.name.empty() || node.outputs.empty() ? split(node.name, "/")
                                                             : split(graph[node.outputs[0]].name, "/");
    path.resize(std::min(path.empty() ? 0 : path.size() - 1, deepest));
    return path;
}

/// Adds the boxes of one graph, each after those that it reads. The loader bounds the depth of bodies.
class GraphBoxes {
  public:
    GraphBoxes(Scene& scene, const ir::Graph& graph, std::string scope = {}, Path path = {})
        : scene_(scene), graph_(graph), scope_(std::move(scope)), path_(std::move(path)) {}

    void add_all(std::span<const Operand> captures = {}) {
        for (std::size_t i = 0; i < captures.size(); ++i)
            captures_.emplace(graph_.captures()[i], captures[i]);
        for (const ir::ValueId input : graph_.inputs())
            if (!graph_[input].fallback) // many exporters list every weight as an input
                scene_.box_of_value[&graph_[input]] = add(Box::Kind::input, "input", input);
        for (const ir::NodeId id : graph_.order())
            add_node(id, true);
    }

    /// With context for what it reads, and without its bodies.
    void add_alone(ir::NodeId id) {
        for (const ir::ValueId value : graph_[id].operands)
            add_context(value);
        add_node(id, false);
    }

    void add_context(ir::ValueId id) {
        if (!id || graph_[id].facts.constant || graph_[id].fallback || scene_.box_of_value.contains(&graph_[id]))
            return;
        const ir::Node* producer = graph_.producer(id);
        scene_.box_of_value[&graph_[id]] =
            add(Box::Kind::context, producer != nullptr ? to_string(producer->op) : "input", id);
    }

    void add_output(std::string title, ir::ValueId value, std::string name) {
        Box& box = scene_.boxes[add(Box::Kind::output, std::move(title), value)];
        box.name = std::move(name);
        box.operands = {operand(value)};
    }

  private:
    [[nodiscard]] Operand operand(ir::ValueId id) const {
        if (!id)
            return {};
        const ir::Value& value = graph_[id];
        if (const auto at = captures_.find(id); at != captures_.end())
            return at->second;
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
                                .path = path_,
                                .graph = &graph_,
                                .value = value});
        return scene_.boxes.size() - 1;
    }

    void add_node(ir::NodeId id, bool with_bodies) {
        const ir::Node& node = graph_[id];
        std::vector<Operand> operands, results;
        operands.reserve(node.operands.size());
        for (const ir::ValueId value : node.operands)
            operands.push_back(operand(value));
        Path path = path_;
        std::ranges::move(name_scopes(graph_, node), std::back_inserter(path));
        for (const ir::Body& body : std::span(node.bodies).first(with_bodies ? node.bodies.size() : 0)) {
            Path inside = path;
            inside.push_back(cat(body.attribute, " of ", describe(graph_, id)));
            GraphBoxes inner(scene_, body.graph, inside.back(), inside);
            inner.add_all(std::span(operands).last(node.capture_count));
            for (const ir::Graph::Output& output : body.graph.outputs())
                results.push_back(inner.operand(output.value));
        }
        operands.resize(node.inputs().size());
        operands.insert(operands.end(), results.begin(), results.end());

        const BoxId box =
            add(Box::Kind::node, to_string(node.op), node.outputs.empty() ? ir::ValueId{} : node.outputs[0]);
        scene_.boxes[box].node = id;
        scene_.boxes[box].path = std::move(path);
        scene_.boxes[box].operands = std::move(operands);
        scene_.box_of_node[{&graph_, id}] = box;
        for (const ir::ValueId output : node.outputs)
            scene_.box_of_value[&graph_[output]] = box;
    }

    Scene& scene_;
    const ir::Graph& graph_;
    std::string scope_;
    Path path_;
    std::map<ir::ValueId, Operand> captures_;
};

void add_tag(Box& box, const std::string& tag) {
    if (std::ranges::count(box.tags, tag) == 0)
        box.tags.push_back(tag);
}

} // namespace

bool computes_sizes(const Box& box) {
    return box.kind == Box::Kind::node && box.value && (*box.graph)[box.value].facts.elements;
}

Scene make_scene(const ir::Graph& graph, std::string title) {
    Scene scene{.title = std::move(title)};
    GraphBoxes boxes(scene, graph);
    boxes.add_all();
    for (const ir::Graph::Output& output : graph.outputs())
        boxes.add_output("output", output.value, output.name);
    return scene;
}

Scene make_excerpt(const ir::Graph& graph, std::span<const std::pair<ir::ValueId, std::string>> outputs,
                   const std::function<bool(ir::NodeId)>& is_inside, std::size_t most) {
    Scene scene;
    GraphBoxes boxes(scene, graph);
    std::set<ir::NodeId> seen;
    // Depth first, so that a node follows those that it reads. It recurses at most `most` deep.
    const auto visit = [&](const auto& self, ir::ValueId value) -> void {
        const ir::NodeId id = value ? graph[value].producer : ir::NodeId{};
        if (!id || !is_inside(id) || seen.size() == most || !seen.insert(id).second)
            return;
        for (const ir::ValueId operand : graph[id].operands)
            self(self, operand);
        boxes.add_alone(id);
    };
    for (const auto& [value, name] : outputs.first(std::min(outputs.size(), most))) {
        visit(visit, value);
        boxes.add_context(value);
        boxes.add_output("result", value, name);
    }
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

} // namespace reweave::view
