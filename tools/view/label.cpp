#include "tools/view/label.hpp"

#include "schema/schema.hpp"
#include "support/text.hpp"

#include <algorithm>
#include <array>

namespace reweave::view {
namespace {

constexpr std::size_t widest_line = 36, widest_list = 48, most_constants = 6, most_list_lines = 4;
constexpr double cell_width = 6.7, title_cell_width = 7.9;
constexpr std::array<std::string_view, 7> telling_attributes{"axis", "direction", "equation", "group",
                                                             "mode", "perm",      "strides"};

/// Exporters' names differ at the end, and operators at the start.
std::string shorten(const std::string& text, bool keep_end, std::size_t width = widest_line) {
    std::vector<std::size_t> starts;
    for (std::size_t at = 0; at < text.size(); at += utf8_length(std::string_view(text).substr(at)))
        starts.push_back(at);
    if (starts.size() <= width)
        return text;
    return keep_end ? "…" + text.substr(starts[starts.size() - width + 1]) : text.substr(0, starts[width - 1]) + "…";
}

/// From the start of a name scope on, if one is left.
std::string shorten_name(const std::string& name) {
    const std::string tail = shorten(name, true);
    const std::size_t slash = tail.find('/');
    return tail == name || slash == std::string::npos || slash > widest_line / 2 ? tail : "…" + tail.substr(slash);
}

/// Breaks `text` after the commas of its outermost list, so that no item is lost. Only an item that is too long by
/// itself is cut, and of very many lines the last stays, since the last size is the one that tells most.
void add_list(Label& label, std::string_view style, const std::string& text) {
    std::vector<std::string> lines(1);
    int depth = 0;
    for (std::size_t at = 0, start = 0; at < text.size(); ++at) {
        depth += text[at] == '(' ? 1 : text[at] == ')' ? -1 : 0;
        if (at + 1 < text.size() && (depth > 0 || text.compare(at, 2, ", ") != 0))
            continue;
        const std::string item = shorten(text.substr(start, at + 1 - start), start > 0, widest_list);
        if (!lines.back().empty() && text_width(lines.back()) + text_width(item) >= widest_list)
            lines.emplace_back();
        lines.back() += lines.back().empty() ? item : ' ' + item;
        start = at + 2;
    }
    if (lines.size() > most_list_lines) {
        lines.erase(lines.begin() + most_list_lines - 1, lines.end() - 1);
        lines.back().insert(0, "… ");
    }
    for (std::string& line : lines)
        label.push_back({style, std::move(line)});
}

std::string element(const Tensor& tensor, std::size_t index) {
    return tensor.dtype() == DType::f64  ? cat(tensor.double_at(index))
           : is_float(tensor.dtype())    ? cat(static_cast<float>(tensor.double_at(index)))
           : is_unsigned(tensor.dtype()) ? cat(static_cast<std::uint64_t>(tensor.int_at(index)))
                                         : cat(tensor.int_at(index));
}

/// What ONNX calls that input of the box's node.
std::string input_name(const Box& box, std::size_t index) {
    if (box.kind != Box::Kind::node)
        return "value";
    const schema::Schema* schema = schema::find((*box.graph)[box.node].op);
    const bool is_named = schema != nullptr && index < schema->inputs.size() &&
                          schema->inputs[index].arity != schema::Parameter::Arity::variadic;
    return is_named ? schema->inputs[index].name : cat("input ", index);
}

/// A number or a few of them tell more than their type.
void add_constants(Label& label, const Box& box) {
    std::size_t count = 0;
    for (std::size_t i = 0; i < box.operands.size(); ++i) {
        const Tensor& stored = box.operands[i].stored;
        if (!stored || ++count > most_constants)
            continue;
        const bool is_few =
            is_plain(stored.dtype()) && stored.rank() <= 1 && stored.size() <= (is_float(stored.dtype()) ? 4U : 8U);
        add_list(label, "weight",
                 input_name(box, i) + (is_few ? contents(stored)
                                              : cat(": ", stored.dtype(), list_text(stored.shape()),
                                                    stored.size() == 1 ? contents(stored) : "")));
    }
    if (count > most_constants)
        label.push_back({"weight", cat("and ", count - most_constants, " more constants")});
}

void add_attributes(Label& label, const ir::Node& node) {
    for (const auto& [name, value] : node.attributes) {
        const std::string text = printable(ir::to_string(value));
        const bool is_usual = (name == "group" || name == "strides") &&
                              text.find_first_not_of("[1, ]") == std::string::npos &&
                              text.find("11") == std::string::npos;
        if (std::ranges::count(telling_attributes, name) > 0 && !is_usual)
            add_list(label, "attribute", cat(name, " = ", text));
    }
}

} // namespace

std::string Labeller::sizes(std::string_view text) {
    std::string out;
    for (std::size_t at = 0; at < text.size();) {
        const std::size_t end = std::min(text.find_first_not_of("0123456789", at + 1), text.size());
        if (text[at] != '?' || end == at + 1) {
            out += text[at++];
            continue;
        }
        std::string letters;
        for (std::size_t rest = unknowns_.emplace(text.substr(at, end - at), unknowns_.size()).first->second + 1;
             rest > 0; rest = (rest - 1) / 26)
            letters.insert(letters.begin(), static_cast<char>('a' + (rest - 1) % 26));
        out += '?' + letters;
        at = end;
    }
    return out;
}

void Labeller::add_elements(Label& label, const Box& box) {
    if (!computes_sizes(box))
        return;
    const ir::Facts& facts = (*box.graph)[box.value].facts;
    if (facts.elements && facts.elements->size() <= 8)
        add_list(label, "type",
                 printable(sizes(facts.shape.rank() == 0 ? cat("= ", join(*facts.elements))
                                                         : cat("= [", join(*facts.elements), ']'))));
}

Label Labeller::label(const Box& box) {
    Label label{{"op", shorten(printable(box.title), false)}};
    if (!box.name.empty())
        label.push_back({"name", shorten_name(printable(box.name))});
    add_list(label, "type", printable(sizes(box.type)));
    add_elements(label, box);
    add_constants(label, box);
    if (box.kind == Box::Kind::node)
        add_attributes(label, (*box.graph)[box.node]);
    if (!box.tags.empty())
        add_list(label, "tags", printable(join(box.tags)));
    return label;
}

Label Labeller::label(const Scene& scene, const Fold& fold) {
    Label label{
        {"op", "+ " + shorten(printable(fold.title), true)},
        {"name", cat(fold.nodes, " nodes", fold.twin.empty() ? "" : ", like " + shorten(printable(fold.twin), true))}};
    if (fold.is_sizes)
        add_elements(label, scene.boxes[fold.last]);
    else
        add_list(label, "type", printable(sizes(scene.boxes[fold.last].type)));
    if (fold.weights > 0 && !fold.is_sizes)
        label.push_back({"weight", size_text(static_cast<double>(fold.weights)) + " of weights"});
    if (!fold.tags.empty())
        add_list(label, "tags", printable(join(fold.tags)));
    return label;
}

Point size_of(const Label& label) {
    double width = 48;
    for (const Line& line : label)
        width = std::max(width, static_cast<double>(text_width(line.text)) *
                                    (line.style == "op" ? title_cell_width : cell_width));
    return {width + 3 * box_padding, static_cast<double>(label.size()) * line_height + 2 * box_padding};
}

std::string contents(const Tensor& tensor) {
    constexpr std::size_t shown = 8;
    if (!tensor || !is_plain(tensor.dtype()))
        return "";
    std::vector<std::string> items;
    for (std::size_t i = 0; i < std::min(tensor.size(), shown); ++i)
        items.push_back(element(tensor, i));
    return tensor.rank() == 0 ? " = " + items[0] : cat(" = [", join(items), tensor.size() > shown ? ", …]" : "]");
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
