// What elementwise operators do to one element, in SMT-LIB: over the reals, over IEEE floats, or
// over bit-vectors.
#pragma once

#include <reweave/dtype.hpp>

#include <map>
#include <span>
#include <vector>

namespace reweave::verify {

/// One element of a tensor.
struct Symbol {
    std::string value;
    /// The condition under which it has a value: no division by zero, no root of a negative number.
    std::string defined = "true";
};

/// Collects the declarations and assumptions of one question.
class Theory {
  public:
    /// Floats are real numbers unless `bitwise`.
    Theory(DType type, bool bitwise);

    /// An unknown; `logical` makes it a `bool`, whatever the element type.
    Symbol unknown(bool logical);
    /// Nothing if the element type has no such number.
    [[nodiscard]] std::optional<Symbol> number(double value) const;
    /// Nothing if the operator has no meaning here. `BitShift` is `ShiftLEFT` or `ShiftRIGHT`.
    std::optional<Symbol> apply(std::string_view op, std::span<const Symbol> operands);
    /// Equal, or both NaN.
    [[nodiscard]] std::string same(const Symbol& a, const Symbol& b, bool logical) const;
    void assume(const std::string& condition);

    /// Asks whether `claim` can be false, and then prints each of `shown` on a line.
    [[nodiscard]] std::string question(const std::string& claim, std::span<const std::string> shown) const;
    [[nodiscard]] bool is_bitwise_float() const { return domain_ == Domain::floats; }

  private:
    enum class Domain : std::uint8_t { reals, floats, bits, truths };

    [[nodiscard]] std::string sort(bool logical) const;
    std::string name(const std::string& term, bool logical);
    std::string opaque(const std::string& key, bool logical);
    [[nodiscard]] std::string function(std::string_view op) const;
    std::string select(std::string_view comparison, const std::string& a, const std::string& b);
    std::string binary(std::string_view op, std::string a, std::string b, std::string& defined);
    std::string unary(std::string_view op, const std::string& a, std::string& defined);

    DType type_;
    Domain domain_;
    std::string script_;
    /// Equal terms share a name, which keeps a script linear in the rule.
    std::map<std::string, std::string> names_;
};

/// `And`, `Or`, `Xor` and `Not`.
bool is_logic(std::string_view op);
bool is_comparison(std::string_view op);
/// Also associative, over the reals and the integers.
bool is_commutative(std::string_view op);

} // namespace reweave::verify
