// What the generator learns from a rule's guards: constants worth trying, and how to mend an
// instance that a guard turned away.
#pragma once

#include "compiler/verify/choices.hpp"
#include "match/site.hpp"

namespace reweave::verify {

using core::Term;

/// What a rule, and the patterns that it calls, mention.
struct Hints {
    std::vector<double> numbers;
    /// Whole numbers that shapes are compared with, or divided by.
    std::vector<std::int64_t> sizes;
    /// Those too large for every instance to have; a few instances get an axis of that length.
    std::vector<std::int64_t> lengths;
    std::vector<DType> types;
    std::vector<ir::Op> ops;
    /// Strings and field names: the keys that a table may need.
    std::vector<std::string> words;
    bool reads_ranges = false, reads_uses = false, reads_opset = false, reads_table = false;
    /// It asks for a rank, or the length of a list.
    bool reads_rank = false;
    /// It asks whether something is constant.
    bool reads_constancy = false;
    /// It may fire only on large tensors.
    bool needs_room = false;
};

Hints mine_hints(const core::Program& program, const core::Rule& rule);

/// Something that one variable has to be.
struct Pin {
    enum class Aspect : std::uint8_t { value, shape, dtype, attribute };

    core::Slot slot = core::no_slot;
    /// Which use of a definition the slot belongs to; 0 is the rule's own.
    std::uint64_t frame = 0;
    Aspect aspect = Aspect::value;
    Term term;
    std::string attribute = {};
};

struct Assessment {
    /// How many conditions held before the first that did not.
    int passed = 0;
    /// Null if all hold.
    const core::Step* failed = nullptr;
    /// What would make that condition hold, where it compares a variable with something.
    std::optional<Pin> repair = {};
};

/// Runs the steps of `definition` in `scope`. `random` picks among the ways to mend a condition.
Assessment assess(const core::Definition& definition, matching::Scope& scope, Random& random);

} // namespace reweave::verify
