// Symbolic integers, for dimensions and for the elements of shape tensors.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace reweave::ir {

/// A number, or an expression over symbols in a normal form, so that `==` means provably equal.
/// `a != b` means only that equality is not proved. Every symbol stands for a number >= 0.
class Dim {
  public:
    /// The normal form; defined beside the arithmetic.
    struct Expression;

    Dim(std::int64_t value = 0) : value_(value) {} // NOLINT(google-explicit-constructor)
    explicit Dim(std::shared_ptr<const Expression> expression) : expression_(std::move(expression)) {}
    /// A dimension that the model names, such as `batch`.
    static Dim symbol(std::string_view name);
    /// A dimension of unknown size. Equal keys give equal dimensions.
    static Dim unknown(std::uint64_t key);

    [[nodiscard]] bool is_known() const { return expression_ == nullptr; }
    /// Only for a known one.
    [[nodiscard]] std::int64_t value() const { return value_; }
    [[nodiscard]] const Expression* expression() const { return expression_.get(); }
    /// The name, if this is exactly one named symbol.
    [[nodiscard]] std::optional<std::string> name() const;
    [[nodiscard]] std::uint64_t hash() const;

    friend bool operator==(const Dim& a, const Dim& b) {
        if (a.is_known() || b.is_known())
            return a.is_known() && b.is_known() && a.value_ == b.value_;
        return a.expression_ == b.expression_ || same(*a.expression_, *b.expression_);
    }

  private:
    static bool same(const Expression& a, const Expression& b);

    std::int64_t value_ = 0;
    std::shared_ptr<const Expression> expression_;
};

// A result that overflows, or grows too long to keep, is an unknown keyed by its operands.
Dim operator+(const Dim& a, const Dim& b);
Dim operator-(const Dim& a, const Dim& b);
Dim operator*(const Dim& a, const Dim& b);
/// Rounds down. Throws `TypeError` if `b` is the number 0.
Dim floor_div(const Dim& a, const Dim& b);
/// `a / b`, if `b` provably divides `a`.
std::optional<Dim> exact_div(const Dim& a, const Dim& b);
Dim min(const Dim& a, const Dim& b);
Dim max(const Dim& a, const Dim& b);
Dim product(std::span<const Dim> dims);

/// The answer, if it is the same for every value of the symbols.
std::optional<bool> is_equal(const Dim& a, const Dim& b);
std::optional<bool> is_less(const Dim& a, const Dim& b);

/// `dim` with each named symbol for which `size` has an answer replaced by it.
Dim substitute(const Dim& dim, const std::function<std::optional<Dim>(std::string_view)>& size);

/// "3", "batch", "2*sequence + 1"; an unknown starts with "?".
std::string to_string(const Dim& dim);

} // namespace reweave::ir
