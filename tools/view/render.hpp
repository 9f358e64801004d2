// A scene as a file. Whatever the model's names hold, they stay text in each format.
#pragma once

#include "tools/view/scene.hpp"

namespace reweave::view {

enum class Format : std::uint8_t { html, svg, dot };

/// By the path's extension.
std::optional<Format> format_of(std::string_view path);
/// SVG needs Graphviz. No result refers to another file. Throws `Error` if the scene is too large to draw.
std::string render(const Scene& scene, Format format);

} // namespace reweave::view
