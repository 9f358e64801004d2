// Running the bodies of `fn`s, and the meanings of `extern op`s.
#pragma once

#include "match/site.hpp"
#include "ops/externs.hpp"

namespace reweave::matching {

/// Calls of `fn`s nest at most this deep.
constexpr std::size_t max_calls = 256;

/// Throws `Refusal` if a step does not hold, and `Error` past the limit on depth.
Term call_function(Site& site, const core::Function& function, Term::List arguments);

/// Keeps a copy of what the program's `extern op`s need, so a node may outlive its rules.
const std::shared_ptr<const ir::Meaning>& meaning_of(const Setting& setting);
/// The meaning of a node that `site` has just made, within the limits of that site.
ops::Expansion expand_new(Site& site, const core::CustomOp& custom, ir::NodeId node);

} // namespace reweave::matching
