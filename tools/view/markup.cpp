#include "tools/view/markup.hpp"

#include "ops/traits.hpp"
#include "support/text.hpp"

#include <array>

namespace reweave::view {
namespace {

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

std::string_view family(const Box& box) {
    if (box.kind != Box::Kind::node)
        return box.kind == Box::Kind::context ? "context" : "end";
    if (computes_sizes(box))
        return "sizes";
    const ops::Traits& traits = ops::traits((*box.graph)[box.node].op);
    return traits.elementwise ? "light" : traits.mapping == ops::Mapping::many_to_many ? "heavy" : "plain";
}

} // namespace

std::string xml(std::string_view text) {
    return escape(printable(text), "&<>\"'", "&#x", ";");
}

std::string json(std::string_view text) {
    return cat('"', escape(printable(text), "\"\\<>&", "\\u00", ""), '"');
}

std::string classes(const Box& box) {
    constexpr std::array changes{"", " added", " changed", " removed"};
    return cat("box ", family(box), box.kernel ? cat(" kernel", *box.kernel % kernel_classes) : "",
               box.matched ? " matched" : "", changes.at(static_cast<std::size_t>(box.change)),
               box.scope.empty() ? "" : " nested", box.is_centre ? " centre" : "");
}

std::string pixels(double value) {
    return fixed_text(value, 1);
}

std::string svg_box(std::string_view attributes, std::string_view tooltip, const Label& label, bool is_round) {
    const Point size = size_of(label);
    std::string out = cat("<g ", attributes, "><title>", xml(tooltip), "</title><rect width=\"", pixels(size.x),
                          "\" height=\"", pixels(size.y), "\" rx=\"", is_round ? 20 : 6, "\"/>");
    for (std::size_t i = 0; i < label.size(); ++i)
        out += cat("<text class=\"", label[i].style, "\" x=\"", pixels(size.x / 2), "\" y=\"",
                   pixels(box_padding + line_height * (static_cast<double>(i) + 0.75)), "\">", xml(label[i].text),
                   "</text>");
    return out + "</g>\n";
}

std::string fill(std::string_view page, const std::map<std::string_view, std::string>& slots) {
    std::string out;
    for (std::size_t open = page.find("{{"); open != std::string_view::npos; open = page.find("{{")) {
        const std::size_t close = page.find("}}", open);
        out += cat(page.substr(0, open), slots.at(page.substr(open + 2, close - open - 2)));
        page.remove_prefix(close + 2);
    }
    return out.append(page);
}

} // namespace reweave::view
