// Seeded choices that are the same on every platform.
#pragma once

#include "support/hash.hpp"

#include <string>

namespace reweave::naive {

class Dice {
  public:
    explicit Dice(std::uint32_t seed) : state_(seed) {}

    std::size_t below(std::size_t limit) { return (state_ = mix(state_, 1)) % limit; }
    bool chance(std::size_t one_in) { return below(one_in) == 0; }
    std::string pick(std::initializer_list<const char*> options) { return options.begin()[below(options.size())]; }

  private:
    std::uint64_t state_;
};

} // namespace reweave::naive
