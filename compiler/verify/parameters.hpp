// Made-up values for a rule file's parameters.
#pragma once

#include "compiler/verify/instance.hpp"

namespace reweave::verify {

/// The default where there is one. A table has an entry for every value of `graph`, whose `min` and `max`
/// are true of `feeds`, as after calibration; of one that was given, the entries that the rule names are kept.
Term::List make_parameters(const core::Program& program, const Hints& hints, const ir::Graph& graph,
                           std::span<const Tensor> feeds, Choices& choices);

/// Some value of a type that is no table.
Term make_term(core::Type type, const Hints& hints, Choices& choices);

} // namespace reweave::verify
