// Why a rule does not apply at one place. It never leaves the engine.
#pragma once

#include "support/text.hpp"

namespace reweave::matching {

/// A fact cannot be proved, an index is out of range, or a replacement cannot be built.
class Refusal : public Error {
  public:
    using Error::Error;
};

/// The rule is not meant for the place at all, so it does not count as held back.
class Misplaced : public Refusal {
  public:
    using Refusal::Refusal;
};

} // namespace reweave::matching
