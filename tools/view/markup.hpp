// Pieces of SVG, JSON and HTML. Whatever the model's names hold, they stay text in each.
#pragma once

#include "tools/view/label.hpp"

namespace reweave::view {

/// As many as `graph.css` has classes for.
constexpr std::size_t kernel_classes = 7;

std::string xml(std::string_view text);
/// In quotes, and without "<", so that nothing can end the script element around it.
std::string json(std::string_view text);
std::string pixels(double value);

/// Those of `graph.css` that apply to the box.
std::string classes(const Box& box);
/// A `<g>` with these attributes, a tooltip, a frame and the lines of text.
std::string svg_box(std::string_view attributes, std::string_view tooltip, const Label& label, bool is_round);
constexpr std::string_view svg_definitions =
    R"(<defs><marker id="arrow" viewBox="0 0 8 8" refX="8" refY="4" markerWidth="8" markerHeight="8" )"
    R"(markerUnits="userSpaceOnUse" orient="auto"><path d="M0,0L8,4L0,8z"/></marker></defs>)";

/// Fills each {{slot}} in one pass, so that nothing filled in is taken for a slot.
std::string fill(std::string_view page, const std::map<std::string_view, std::string>& slots);

} // namespace reweave::view
