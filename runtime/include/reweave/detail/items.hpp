// The tables of the matcher automaton. Programs need not include this.
#pragma once

#include <reweave/detail/matcher.hpp>

namespace reweave::detail {

/// A pattern with its variables, attributes and guards erased. Item 0 is `any`.
struct Item {
    enum class Kind : std::uint8_t { any, constant, node, both, either };

    Kind kind = Kind::any;
    /// Its operands are `count` entries of the operand table, from `first`.
    std::uint32_t first = 0, count = 0;
    // Of a node: an index into the operator sets, the output, and whether more inputs may follow.
    std::uint32_t ops = 0, output = 0;
    bool open = false;
};

struct ItemOperand {
    std::uint32_t item = 0;
    Arity arity = Arity::one;
};

} // namespace reweave::detail
