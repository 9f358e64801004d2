// Sizes that are known only when the model runs, and what the compiled code takes for granted of them.
//
// Legality needs a proof or a guard. Only profit may use a typical value.
#pragma once

#include "graph/dim_bounds.hpp"
#include "graph/dim_table.hpp"

#include <reweave/error.hpp>

#include <unordered_set>

namespace reweave::fusion {

using Int = std::int64_t;
using Dims = std::vector<Int>;
/// A number, or an expression over the symbols of one `Symbols`.
using Size = ir::Dim;
using Sizes = std::vector<Size>;

/// Code that serves all sizes cannot be had; code for fewer may still be.
class TooGeneral : public Error {
  public:
    using Error::Error;
};

class Symbols {
  public:
    struct Symbol {
        Size size;
        double typical = 1;
        /// 0 if the inputs' shapes decide it; otherwise greater for one that is known later.
        std::size_t epoch = 0;
        /// Set for one that is a function of other sizes.
        ir::DimTable::Formula formula;
        Sizes parameters;
    };
    /// `left` equals `right` or, if `at_most`, does not exceed it.
    struct Guard {
        Size left, right;
        bool at_most = false;
        /// Valid inputs may break it, and then need other code.
        bool is_guess = false;
        std::string subject;
    };

    /// If `cautious`, nothing is guessed of a size that depends on data.
    explicit Symbols(bool cautious = false) : cautious_(cautious) {}

    /// The size of an axis of an input.
    Size of_input(double typical);
    /// One that is known only once some of the model has run.
    Size of_data();
    Size derived(Sizes parameters, ir::DimTable::Formula formula);

    [[nodiscard]] const std::vector<Symbol>& all() const { return symbols_; }
    /// Where a symbol stands in `all`.
    [[nodiscard]] static std::size_t number(std::string_view name);
    [[nodiscard]] double typical(const Size& size) const;
    [[nodiscard]] std::size_t epoch(const Size& size) const;
    [[nodiscard]] bool is_cautious() const { return cautious_; }

    // An input that breaks one of these is invalid.
    void require_equal(const Size& a, const Size& b) { add({a, b, false, false}); }
    void require_at_most(const Size& a, const Size& b) { add({a, b, true, false}); }
    // False, with nothing added, where no guess may be made.
    [[nodiscard]] bool guess_equal(const Size& a, const Size& b) { return add({a, b, false, true}); }
    [[nodiscard]] bool guess_at_most(const Size& a, const Size& b) { return add({a, b, true, true}); }
    /// Of a symbol for an element of a tensor, which the arithmetic takes to be a size.
    void guess_not_negative(const Size& symbol);

    [[nodiscard]] const std::vector<Guard>& guards() const { return guards_; }
    [[nodiscard]] bool has_guesses() const;
    /// Takes back the guards after the first `count`.
    void keep_guards(std::size_t count);

    /// Names the node for which guards are being added.
    std::string subject;

  private:
    bool add(Guard guard);

    std::vector<Symbol> symbols_;
    std::vector<Guard> guards_;
    std::unordered_set<std::uint64_t> guarded_;
    bool cautious_;
};

inline Sizes sizes_of(std::span<const Int> numbers) {
    return {numbers.begin(), numbers.end()};
}
bool are_known(std::span<const Size> sizes);
/// Of sizes that are all known.
Dims numbers_of(std::span<const Size> sizes);

constexpr Int ceil_div(Int a, Int b) {
    return (a + b - 1) / b;
}
constexpr Int round_up(Int a, Int multiple) {
    return ceil_div(a, multiple) * multiple;
}
inline Size ceil_div(const Size& a, Int b) {
    return floor_div(a + (b - 1), b);
}

} // namespace reweave::fusion
