// Errors and warnings as data with spans, and how they are shown.
#pragma once

#include "compiler/syntax/source.hpp"

namespace reweave::compiler {

class Diagnostics {
  public:
    void error(Span span, std::string message, std::string hint = {});
    void warning(Span span, std::string message, std::string hint = {});

    /// Repeats and those past the limit included, so that a caller can tell whether a step added any.
    [[nodiscard]] std::size_t error_count() const { return error_count_; }
    /// No more will be shown.
    [[nodiscard]] bool full() const { return full_; }
    /// By file and place, with no final line break.
    [[nodiscard]] std::string render(bool colour) const;

  private:
    struct Entry {
        Span span;
        bool is_error;
        std::string message, hint;
    };
    void add(Entry entry);
    static std::string render(const Entry& entry, bool colour);

    std::vector<Entry> entries_;
    std::size_t error_count_ = 0;
    bool full_ = false;
};

/// "did you mean 'Relu'?" for the nearest candidate if one is near, otherwise `fallback`.
std::string suggest(std::string_view name, const std::vector<std::string>& candidates, std::string fallback = {});
/// "1 input", "2 inputs".
std::string counted(std::size_t count, std::string_view noun);

} // namespace reweave::compiler
