// What a picture shows, apart from where: a box for each node, input and output, bodies included.
// Constants are no boxes, which would double the graph; they are listed with the nodes that read them.
#pragma once

#include "graph/graph.hpp"

#include <map>

namespace reweave::view {

using BoxId = std::size_t;

struct Operand {
    std::string name;
    /// Null for an input that is left out.
    const ir::Value* value = nullptr;
    /// The box that makes it; none for a constant.
    std::optional<BoxId> source;
    /// A constant, or the default of an input.
    Tensor stored;
};

enum class Change : std::uint8_t { none, added, changed, removed };

struct Box {
    /// `context` stands for what makes a value that is read, where only a part of the graph is drawn.
    enum class Kind : std::uint8_t { input, node, output, context };

    Kind kind = Kind::node;
    /// The operator, and the name and type of the first result. Raw text from the model.
    std::string title, name, type;
    /// "then_branch of If node 'a'"; empty in the main graph.
    std::string scope;
    /// The exporter's name scopes and the bodies that it is in, outermost first.
    std::vector<std::string> path;
    const ir::Graph* graph = nullptr;
    ir::NodeId node;
    /// The one that `name` and `type` describe.
    ir::ValueId value;
    /// The inputs, then the outputs of its bodies.
    std::vector<Operand> operands;

    /// Short marks, shown in the box, so that colour is never the only sign; and sentences about them.
    std::vector<std::string> tags, notes;
    Change change = Change::none;
    bool matched = false;
    /// Named by `--around`.
    bool is_centre = false;
    std::optional<std::size_t> kernel;
};

/// A key to the marks: clicking it finds the boxes with `tag`.
struct Legend {
    std::string text, tag, style;
};

/// Points into its graphs, which must outlive it.
struct Scene {
    std::string title;
    std::vector<Box> boxes;
    std::vector<Legend> legend;
    std::map<std::pair<const ir::Graph*, ir::NodeId>, BoxId> box_of_node;
    /// The box that makes each input and result.
    std::map<const ir::Value*, BoxId> box_of_value;
};

struct Edge {
    BoxId from, to;
};

/// Whether it is a node whose result inference knows as sizes, as that of a `Shape` is.
bool computes_sizes(const Box& box);

Scene make_scene(const ir::Graph& graph, std::string title);
/// Only the nodes that `is_inside` and that `outputs` are computed from, the nearest `most` of them.
/// Each output gets the name beside it. The time does not depend on the rest of the graph.
Scene make_excerpt(const ir::Graph& graph, std::span<const std::pair<ir::ValueId, std::string>> outputs,
                   const std::function<bool(ir::NodeId)>& is_inside, std::size_t most);
/// Drops all but the boxes up to `depth` edges above or below the `centres`, and what those read.
/// The scene's maps are then empty.
void keep_around(Scene& scene, std::span<const BoxId> centres, std::size_t depth);
/// One for each pair of boxes that a value joins.
std::vector<Edge> edges_of(const Scene& scene);

/// Marks the nodes of one match of the rule or pattern `name`.
void mark_match(Scene& scene, const std::string& name, const ir::Graph& graph, ir::ValueId root,
                std::span<const ir::NodeId> nodes);
/// Marks the nodes of the kernel with this number.
void mark_kernel(Scene& scene, std::size_t number, const std::string& description, const ir::Graph& graph,
                 std::span<const ir::NodeId> nodes);
/// Marks what is new or changed since `other`, and adds a box for each that only `other` has.
void mark_differences(Scene& scene, const Scene& other);

} // namespace reweave::view
