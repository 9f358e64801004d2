// What is known of which sizes are equal, as a substitution of later symbols by earlier ones.
#pragma once

#include "fusion/symbols.hpp"
#include "graph/facts.hpp"

namespace reweave::fusion {

class Equations {
  public:
    explicit Equations(const Symbols& symbols) : symbols_(symbols) {}

    /// Takes `a` and `b` as equal from now on, if that can be solved for one symbol: `t = p + s` can,
    /// and `n = 2*floor(n/2)` cannot. A guard must check it.
    bool solve(const Size& a, const Size& b);

    [[nodiscard]] Size resolve(const Size& size) const;
    void resolve(ir::Facts& facts) const;
    /// Grows with each solution.
    [[nodiscard]] std::size_t version() const { return solutions_.size(); }

  private:
    const Symbols& symbols_;
    /// No symbol leads back to itself.
    std::unordered_map<std::size_t, Size> solutions_;
};

} // namespace reweave::fusion
