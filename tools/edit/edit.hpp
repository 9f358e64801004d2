// Edits of a model's interface, which no rule may make: cutting, exposing, renaming and joining.
// Each throws `Error` on a name that it cannot use, and leaves the model unusable if it does.
#pragma once

#include "graph/model.hpp"

namespace reweave::editing {

using Names = std::vector<std::string>;

struct Cut {
    /// The new inputs and outputs, in order. Where a list is empty, those that are needed stay.
    Names inputs, outputs;
    /// Outputs to add after those.
    Names added;
};

/// Throws `Error` if the outputs need an input that is not listed.
void cut(ir::Model& model, const Cut& request);

/// Two names: as such, or as the text "A=B", in which a name may hold "=" itself.
class Assignment {
  public:
    explicit Assignment(std::string text) : text_(std::move(text)), first_(text_.find('=')), last_(text_.rfind('=')) {}
    Assignment(const std::string& left, const std::string& right)
        : text_(left + '=' + right), first_(left.size()), last_(left.size()) {}

    [[nodiscard]] const std::string& text() const { return text_; }
    [[nodiscard]] bool is_whole() const { return first_ != std::string::npos; }
    /// The first reading that `fits`, or else the last. It must be whole.
    template <class Fits> [[nodiscard]] std::pair<std::string, std::string> sides(Fits fits) const {
        std::size_t equals = first_;
        while (equals != last_ && !fits(text_.substr(0, equals), text_.substr(equals + 1)))
            equals = text_.find('=', equals + 1);
        return {text_.substr(0, equals), text_.substr(equals + 1)};
    }

  private:
    std::string text_;
    /// The first and the last "=" that may part the two.
    std::size_t first_, last_;
};

/// Applies each OLD=NEW at once, so two values may swap names.
void rename(ir::Graph& graph, std::span<const Assignment> assignments);

/// An output of one model that feeds an input of the next.
struct Link {
    std::string output, input;
};

struct Seam {
    /// Made before any that names or positions suggest.
    std::vector<Link> links;
    /// Outputs of the first model that stay outputs even if they feed the second.
    Names kept;
    /// How many of the first model's last outputs are not paired by position.
    std::size_t spare = 0;
    /// Whose metadata the result has, and whose names win a clash.
    bool first_is_main = true;
};

/// `second` after `first`, in the newer of their opsets. `notes` gets a line for each decision.
ir::Model join_models(ir::Model first, ir::Model second, const Seam& seam, Names& notes);

} // namespace reweave::editing
