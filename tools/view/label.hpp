// The text in a box, and the room that it needs.
#pragma once

#include "tools/view/folds.hpp"
#include "tools/view/graphviz.hpp"

namespace reweave::view {

struct Line {
    /// A class of `graph.css`.
    std::string_view style;
    /// Printable.
    std::string text;
};
using Label = std::vector<Line>;

constexpr double line_height = 15, box_padding = 7;

/// One serves a whole picture, so that an open size with no name has one spelling throughout.
class Labeller {
  public:
    /// The operator; the name and type of its result; its constants; the attributes that tell most; its marks.
    Label label(const Box& box);
    Label label(const Scene& scene, const Fold& fold);
    /// `text` with each open size that has no name as "?a", "?b" and so on.
    std::string sizes(std::string_view text);

  private:
    void add_elements(Label& label, const Box& box);

    std::map<std::string, std::size_t> unknowns_;
};

Point size_of(const Label& label);
/// " = [1, 2, 3, …]"; empty for a type that is not plain.
std::string contents(const Tensor& tensor);
/// `text` with control characters and invalid UTF-8 spelled out.
std::string printable(std::string_view text);
/// In cells of a fixed-width font.
std::size_t text_width(std::string_view text);

} // namespace reweave::view
