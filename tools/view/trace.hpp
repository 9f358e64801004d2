// `optimize --trace FILE.html`: a page that shows each rewrite, before and after.
#pragma once

#include "rewrite/step.hpp"

namespace reweave::view {

class Trace {
  public:
    explicit Trace(std::string title) : title_(std::move(title)) {}

    /// Draws the step at once, since its nodes are about to go.
    void add(const rewriting::Step& step);
    [[nodiscard]] std::string page() const;
    /// "12 rewrites".
    [[nodiscard]] std::string summary() const;

  private:
    std::string title_, shapes_, data_;
    std::size_t count_ = 0, drawn_ = 0;
};

} // namespace reweave::view
