// Trying one rule at one match: its guards, its replacement, and the engine's guarantees.
#pragma once

#include "match/search.hpp"
#include "ops/fragility.hpp"

namespace reweave::rewriting {

struct Attempt {
    enum class Status : std::uint8_t {
        /// A `where` does not hold.
        no_match,
        /// The replacement is what was matched.
        unchanged,
        /// It matches, but a guarantee, the opset or the numerics level forbids it.
        held,
        ready,
    };

    Status status = Status::no_match;
    /// Why it is held. One that a flag would lift starts with "needs --".
    std::string reason = {};
    /// One for each root.
    std::vector<ir::ValueId> results = {};
};

/// Leaves its new nodes in the graph, after `site.start`: the caller commits or rolls back. Of a whole
/// node, it takes a first output that nothing reads off `site.roots`.
Attempt attempt_rule(const matching::Search& search, std::size_t rule, const matching::Candidate& candidate,
                     matching::Site& site);

/// Whether, at this level, what a step or the edge of a domain reads keeps all its bits.
constexpr bool spares_fragile(Numerics numerics) {
    return numerics == Numerics::rounding || numerics == Numerics::fast;
}
/// Whether the rule is on, but must leave a fragile root alone.
inline bool heeds_fragility(const core::Rule& rule, Numerics numerics) {
    return spares_fragile(numerics) && rule.level > Numerics::exact && rule.level <= numerics;
}
/// Holds back a ready attempt of such a rule if one of its roots is fragile.
void hold_if_fragile(Attempt& attempt, const matching::Site& site, const ops::Fragility& fragility);

/// The first guarantee that replacing the roots by `results` would break. Drops unused new nodes.
Attempt check_guarantees(matching::Site& site, std::vector<ir::ValueId> results);

/// "y = Relu(Relu(x)) => Relu(x)".
std::string describe_rewrite(const matching::Site& site, std::span<const ir::ValueId> results);

} // namespace reweave::rewriting
