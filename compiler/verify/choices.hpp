// Seeded decisions that can be replayed, mutated and shrunk.
//
// Each decision has a key made from where in the pattern it was taken, so changing one leaves the
// others as they were. Everywhere 0 is the simplest answer, which is what shrinking moves towards.
#pragma once

#include "support/hash.hpp"

#include <initializer_list>
#include <map>
#include <vector>

namespace reweave::verify {

/// A plain stream of numbers that is the same on every platform.
class Random {
  public:
    explicit Random(std::uint64_t seed) : seed_(seed) {}

    std::uint64_t next() { return mix(mix(seed_, ++count_), seed_); }
    std::uint64_t below(std::uint64_t bound) { return next() % bound; }
    std::int64_t between(std::int64_t low, std::int64_t high) { return low + below(high - low + 1); }
    template <class T> T pick(std::initializer_list<T> items) { return items.begin()[below(items.size())]; }

  private:
    std::uint64_t seed_, count_ = 0;
};

/// The answer to each decision, by key.
using Tape = std::map<std::uint64_t, std::uint32_t>;

class Choices {
  public:
    /// Decisions that `given` lacks are drawn from `seed`; with seed 0 they get the simplest answer.
    Choices(const Tape& given, std::uint64_t seed) : given_(given), seed_(seed) {}

    std::uint32_t below(std::size_t bound) {
        const std::uint64_t key = mix(place_, count_++);
        if (bound <= 1)
            return 0;
        const auto at = given_.find(key);
        const std::uint64_t raw = at != given_.end() ? at->second : seed_ == 0 ? 0 : mix(mix(seed_, key), seed_);
        return taken[key] = static_cast<std::uint32_t>(raw % bound);
    }
    std::int64_t between(std::int64_t low, std::int64_t high) { return low + below(high < low ? 1 : high - low + 1); }
    bool one_in(std::size_t odds) { return below(odds) == odds - 1; }
    template <class T> T pick(std::initializer_list<T> items) { return items.begin()[below(items.size())]; }
    template <class T> T pick(const std::vector<T>& items) { return items[below(items.size())]; }
    /// Names the present place.
    [[nodiscard]] std::uint64_t key() const { return mix(place_, count_); }

    /// While it lives, decisions are keyed by `label` within the enclosing place.
    class Place {
      public:
        Place(Choices& choices, std::uint64_t label)
            : choices_(choices), place_(choices.place_), count_(choices.count_) {
            choices.place_ = mix(place_ + 1, label);
            choices.count_ = 0;
        }
        Place(const Place&) = delete;
        Place& operator=(const Place&) = delete;
        ~Place() {
            choices_.place_ = place_;
            choices_.count_ = count_;
        }

      private:
        Choices& choices_;
        std::uint64_t place_, count_;
    };

    Tape taken;

  private:
    const Tape& given_;
    std::uint64_t seed_, place_ = 1, count_ = 0;
};

} // namespace reweave::verify
