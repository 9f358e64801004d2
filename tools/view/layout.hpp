// Where the boxes and edges of an SVG go. Graphviz sees only numbered rectangles, never a model's text.
#pragma once

#include "tools/view/graphviz.hpp"
#include "tools/view/scene.hpp"

namespace reweave::view {

struct Frame {
    Point corner, size;
};

struct Route {
    Edge edge;
    /// A start, then three points for each cubic Bézier segment.
    std::vector<Point> points;
    /// It was left out of the layout, so it may pass behind boxes, or be only the end of the edge.
    bool direct = false;
};

struct Layout {
    Point size;
    /// By box.
    std::vector<Frame> frames;
    std::vector<Route> routes;
};

/// `sizes` are by box, and `edges` as `edges_of` gives them.
Layout lay_out(std::span<const Point> sizes, std::vector<Edge> edges);
/// Graph attributes that keep Graphviz quick on so many boxes.
std::string layout_attributes(std::size_t boxes);

} // namespace reweave::view
