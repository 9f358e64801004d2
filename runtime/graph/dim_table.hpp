// Symbolic integers as numbers: a flat list of steps that evaluates many of them at once.
#pragma once

#include "graph/dim.hpp"

#include <unordered_map>
#include <vector>

namespace reweave::ir {

struct DimAtom;

struct DimHash {
    std::size_t operator()(const Dim& dim) const { return dim.hash(); }
};

/// Whether `dim` follows from numbers and named symbols by arithmetic alone.
bool is_computable(const Dim& dim);
/// Calls `visit` for each occurrence of a named symbol.
void for_symbols(const Dim& dim, const std::function<void(const std::string&)>& visit);
/// The length of `dim` when it is written out, in terms and factors.
std::size_t length_of(const Dim& dim);
/// The greatest number that divides every coefficient.
std::int64_t common_factor(const Dim& dim);
/// The value of a computable `dim`, in floating point, so that it cannot overflow.
double approximate(const Dim& dim, const std::function<double(const std::string&)>& symbol);

/// Each value has a register. Some symbols are known only part of the way through a run, so the
/// steps come in phases: a value belongs to the latest phase of those that it is computed from.
class DimTable {
  public:
    using Slot = std::uint32_t;
    using Formula = std::function<std::int64_t(std::span<const std::int64_t>)>;

    /// A symbol whose register the caller sets before `phase` is evaluated.
    Slot give(const Dim& symbol, std::size_t phase);
    /// A symbol that is a function of other values.
    void derive(const Dim& symbol, std::vector<Slot> arguments, Formula formula);
    /// The register of a computable `dim`; nothing if one of its symbols has none.
    std::optional<Slot> add(const Dim& dim);

    [[nodiscard]] std::size_t phase(Slot slot) const { return phases_[slot]; }
    /// With the constants in place.
    [[nodiscard]] const std::vector<std::int64_t>& registers() const { return registers_; }
    /// Throws `Error` on an overflow or a division by zero, and whatever a formula throws.
    void evaluate(std::size_t phase, std::span<std::int64_t> registers) const;

  private:
    enum class Operation : std::uint8_t { add, multiply, divide, min, max, call };
    struct Step {
        Operation operation;
        /// For a call, `left` numbers it.
        Slot result, left, right;
    };
    struct Call {
        std::vector<Slot> arguments;
        Formula formula;
    };

    Slot reserve(std::size_t phase, std::int64_t value = 0);
    Slot emit(Operation operation, Slot left, Slot right, std::size_t phase);
    Slot combine(Operation operation, Slot left, Slot right);
    std::optional<Slot> add(const DimAtom& atom);

    std::unordered_map<Dim, Slot, DimHash> slots_;
    std::vector<std::int64_t> registers_;
    std::vector<std::size_t> phases_;
    /// By phase.
    std::vector<std::vector<Step>> steps_;
    std::vector<Call> calls_;
};

} // namespace reweave::ir
