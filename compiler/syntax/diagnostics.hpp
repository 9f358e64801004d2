// Errors and warnings as data with spans, and how they are shown.
#pragma once

#include "compiler/syntax/source.hpp"

namespace reweave::compiler {

struct Diagnostic {
    Span span;
    bool is_error;
    std::string message, hint;

    /// Where it begins, from 1 and in characters.
    [[nodiscard]] std::size_t column() const;
};

class Diagnostics {
  public:
    void error(Span span, std::string message, std::string hint = {});
    void warning(Span span, std::string message, std::string hint = {});

    /// Repeats and those past the limit included, so that a caller can tell whether a step added any.
    [[nodiscard]] std::size_t error_count() const { return error_count_; }
    /// No more will be shown.
    [[nodiscard]] bool full() const { return full_; }
    /// By file and place.
    [[nodiscard]] std::vector<Diagnostic> sorted() const;
    /// In that order, with no final line break.
    [[nodiscard]] std::string render(bool colour) const;

  private:
    void add(Diagnostic entry);
    static std::string render(const Diagnostic& entry, bool colour);

    std::vector<Diagnostic> entries_;
    std::size_t error_count_ = 0;
    bool full_ = false;
};

/// "did you mean 'Relu'?" for the nearest candidate if one is near, otherwise `fallback`.
std::string suggest(std::string_view name, const std::vector<std::string>& candidates, std::string fallback = {});
/// "1 input", "2 inputs".
std::string counted(std::size_t count, std::string_view noun);

} // namespace reweave::compiler
