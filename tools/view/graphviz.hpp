// Running Graphviz. It is a separate process, so that no other command loads its many libraries,
// and so that a layout that crashes or never ends is only an error.
#pragma once

#include <map>
#include <string_view>
#include <vector>

namespace reweave::view {

/// Pixels, from the top left.
struct Point {
    double x = 0, y = 0;
};

constexpr double pixels_per_inch = 72;

/// Graphviz's layout of a graph whose nodes are named by numbers.
struct Drawing {
    Point size;
    std::map<std::size_t, Point> centres;
    /// By tail and head: a start, then three points for each cubic Bézier segment.
    std::map<std::pair<std::size_t, std::size_t>, std::vector<Point>> curves;
};

/// Lays out the `count` graphs in `source`. The program is `$REWEAVE_DOT`, or the `dot` that the build
/// found, or the first on the PATH. Throws `Error` if there is none, or it fails or runs out of time.
std::vector<Drawing> run_dot(std::string_view source, std::size_t count);

} // namespace reweave::view
