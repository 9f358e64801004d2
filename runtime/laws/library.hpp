// The laws that one search may use, in an order that does not depend on how they were declared.
#pragma once

#include "match/site.hpp"

#include <reweave/report.hpp>

namespace reweave::laws {

/// One direction of a law.
struct Law {
    const core::Rule* rule = nullptr;
    const core::Definition* definition = nullptr;
    const matching::Setting* setting = nullptr;
    /// The operators of the target less those of the source.
    int growth = 0;
    /// The target holds only variables, numbers and operators without attributes: it needs no interpreter.
    bool plain = false;
    /// How often the source names each variable.
    std::vector<int> mentions = {};
};

/// A law `op(a, b) => chain(a, unary(b))`, as a difference is a sum with a negated term.
struct Inverse {
    ir::Op op, chain, unary;
};

struct Library {
    /// Those that shrink most come first. Laws that `commutative` and `chains` stand for are left out.
    std::vector<Law> laws;
    /// The e-graph keeps the operands of these sorted.
    std::vector<ir::Op> commutative;
    /// Elementwise, commutative and associative: the e-graph keeps a tree of one of these as a multiset.
    std::vector<ir::Op> chains;
    std::vector<Inverse> inverses;
    /// Every operator that some source mentions.
    core::OpSet touched;
    /// Some guard can tell apart two regions of the same operators, types and small constants.
    bool reads_context = false;

    [[nodiscard]] bool empty() const { return touched.ops.empty() && touched.classes.empty(); }
    /// Null if `op` has none.
    [[nodiscard]] const Inverse* inverse(ir::Op op) const;
    /// The operator of the chains that a node of `op` may be part of.
    [[nodiscard]] std::optional<ir::Op> chain_of(ir::Op op) const;
};

/// The selected laws up to `level`; `settings` must outlive them. Throws `Error` on one that cannot be searched.
Library make_library(std::span<const matching::Setting> settings, const Options& options, Numerics level);

/// The operator that a `plain` expression applies, and its operands; nothing for a variable or a number.
std::optional<ir::Op> plain_operator(const core::Expression& expression);
std::span<const core::Expression> plain_operands(const core::Expression& expression);

} // namespace reweave::laws
