// The text of a rule file, and places in it.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace reweave::compiler {

class Source {
  public:
    /// Decodes `bytes` to UTF-8 with "\n" line ends and no BOM. Throws `Error` if they are too many,
    /// or in an encoding that is not read.
    Source(std::string path, std::string_view bytes);

    [[nodiscard]] const std::string& path() const { return path_; }
    [[nodiscard]] std::string_view text() const { return text_; }
    /// From 1.
    [[nodiscard]] std::size_t line_of(std::size_t offset) const;
    [[nodiscard]] std::size_t line_start(std::size_t offset) const { return line_starts_[line_of(offset) - 1]; }
    /// The offset of the first byte that is NUL or not UTF-8; the size if there is none.
    [[nodiscard]] std::size_t first_invalid() const;

  private:
    std::string path_, text_;
    std::vector<std::size_t> line_starts_;
};

/// A range of bytes.
struct Span {
    const Source* source = nullptr;
    std::size_t begin = 0, end = 0;

    [[nodiscard]] std::string_view text() const { return source->text().substr(begin, end - begin); }
    /// "file:line".
    [[nodiscard]] std::string location() const;
    /// The text on one line, without comments, cut short after about `width` bytes.
    [[nodiscard]] std::string summary(std::size_t width = 100) const;
};

/// Whether `byte` is inside a UTF-8 sequence, past its start.
constexpr bool is_continuation(char byte) {
    return (static_cast<unsigned char>(byte) & 0xC0U) == 0x80U;
}

} // namespace reweave::compiler
