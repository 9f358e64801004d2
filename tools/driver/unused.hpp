// Why a user's rules never fired, and the gate `--expect`.
#pragma once

#include "graph/model.hpp"
#include "match/compiled.hpp"
#include "rewrite/step.hpp"

#include <reweave/report.hpp>

#include <unordered_map>

namespace reweave::driver {

/// From each rule's name to a sentence.
using Unused = std::map<std::string, std::string>;

/// Follows one run, so that it can tell which rule took the nodes that another would have matched.
class Witness {
  public:
    /// `model` is about to be rewritten.
    explicit Witness(ir::Model model) : start_(std::move(model)) {}

    void see(const rewriting::Step& step);
    /// The selected rules of `own` that `report` does not count. Imported ones that are shipped do not count as own.
    Unused unused(std::span<const matching::Compiled> own, const Options& options, const Report& report);

  private:
    struct Taker {
        std::size_t turn;
        std::string name;
    };

    ir::Model start_;
    /// The first rewrite that matched a node, by the identity of its first result.
    std::unordered_map<std::uint64_t, Taker> takers_;
};

struct Expectation {
    std::string rule;
    /// Any but 0, if unset.
    std::optional<std::size_t> times;
};

/// Throws `Error` if one names no rule of `sets`.
void require_known_rules(std::span<const Expectation> expected, std::span<const matching::Compiled* const> sets);
/// Throws an `Error` that names those which do not hold.
void require_fired(std::span<const Expectation> expected, const Report& report, const Unused& unused);

} // namespace reweave::driver
