// A rule set that is ready to run. It is immutable, so threads may share it.
#pragma once

#include "match/core.hpp"

#include <reweave/detail/items.hpp>
#include <reweave/detail/scope.hpp>

namespace reweave::matching {

using detail::Item;
using detail::ItemOperand;
using detail::Scope;
using detail::Term;

/// All the patterns of a rule set as one nondeterministic bottom-up tree automaton.
struct Automaton {
    std::vector<Item> items;
    std::vector<ItemOperand> operands;
    std::vector<core::OpSet> op_sets;

    [[nodiscard]] std::span<const ItemOperand> operands_of(const Item& item) const {
        return std::span(operands).subspan(item.first, item.count);
    }
};

/// Functions that stand in for the program's patterns and expressions. One that is missing or
/// empty leaves its part to the interpreter.
struct Code {
    struct Definition {
        std::vector<detail::Subpattern> roots;
        /// Runs the `let` and `where` steps.
        bool (*steps)(Scope&) = nullptr;
    };
    std::vector<Definition> definitions;
    /// For each rule: its results.
    std::vector<std::function<std::vector<detail::Part>(Scope&)>> rules;
    /// For each `op`: its body.
    std::vector<Term (*)(Scope&)> ops;
    /// For each `extern fn`: what the host program has given for it.
    std::vector<std::function<Term(Scope&, std::span<const Term>)>> externs;

    [[nodiscard]] bool defines(std::size_t external) const { return external < externs.size() && externs[external]; }
};

struct Compiled {
    /// With each named pattern specialised to its arguments, and every `item` set.
    core::Program program;
    Automaton automaton;
    Code code;
    /// The program whose laws are searched, where generated code has left them out of `program`.
    std::shared_ptr<const Compiled> laws;
};

} // namespace reweave::matching
