// A scene as a file. Whatever the model's names hold, they stay text in each format.
#pragma once

#include "tools/view/scene.hpp"

namespace reweave::view {

enum class Format : std::uint8_t { html, svg, dot };

/// By the path's extension.
std::optional<Format> format_of(std::string_view path);
/// HTML and SVG need Graphviz, and refer to no other file.
std::string render(const Scene& scene, Format format);

} // namespace reweave::view
