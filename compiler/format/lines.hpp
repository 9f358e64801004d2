// Breaks the parts of one declaration into lines.
//
// What fits stays on its line. A list or a run of operators that does not is filled, each line starting under its first
// item. The contents of a bracket start either beside it or, where that saves lines, below it:
//
//     Concat(Relu(first), Relu(second),          Concat(
//            Relu(third), axis = 1)                  Relu(first), Relu(second), Relu(third), axis = 1)
//
// The choices are made together, by dynamic programming over (piece, column, indentation). Only small pieces have a
// choice, so the time is linear in the declaration.
#pragma once

#include "compiler/format/words.hpp"

#include <deque>
#include <map>

namespace reweave::compiler::formatting {

constexpr std::size_t line_width = 120, indent_width = 4;

class Lines {
  public:
    explicit Lines(std::span<Word> words);

    /// Whether the words from `begin` to `end` can stand on one line from `column`.
    [[nodiscard]] bool fits(std::size_t begin, std::size_t end, std::size_t column) const;
    /// Starts a line with them, and sets `Word::column` wherever they need another. Those before `lead`, such as
    /// `let x =`, are no expression.
    void place(std::size_t begin, std::size_t lead, std::size_t end, std::size_t column);

  private:
    struct Piece {
        /// A row cannot break between its parts, and a chain can. A bracket has one part.
        enum class Kind : std::uint8_t { word, row, chain, bracket };

        Kind kind;
        std::size_t begin, end;
        std::vector<const Piece*> parts = {};
        /// Of brackets.
        std::size_t height = 0;
    };
    /// `indent` is what a new line is indented from; `trail` is the width of what must follow on the last line.
    struct Place {
        std::size_t column, indent, trail;
    };
    struct Result {
        std::size_t cost, column;
    };

    const Piece* add(Piece piece);
    const Piece* row(std::size_t begin, std::size_t lead, std::size_t end);
    const Piece* expression(std::size_t begin, std::size_t end);

    [[nodiscard]] std::size_t width(std::size_t begin, std::size_t end) const;
    /// With `commit`, it also sets the columns.
    Result lay(const Piece& piece, Place at, bool commit);
    Result lay_row(const Piece& piece, Place at, bool commit);
    Result lay_chain(const Piece& piece, Place at, bool commit);
    Result lay_bracket(const Piece& piece, Place at, bool hangs, bool commit);
    void break_before(std::size_t word, std::size_t column, Result& result, bool commit);

    std::span<Word> words_;
    /// Before each word: the width on one line, and how many words must start one.
    std::vector<std::size_t> widths_, forced_;
    std::deque<Piece> pieces_;
    std::map<std::tuple<const Piece*, std::size_t, std::size_t>, Result> known_;
};

} // namespace reweave::compiler::formatting
