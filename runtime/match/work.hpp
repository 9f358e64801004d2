// The bound on what one rule may do at one value: matching, guards and replacements together.
//
// It is counted in steps, never in time, so every machine gives the same result. A step is about one item
// read. Whatever takes memory costs more, so that the limit also keeps a rule within some hundred megabytes.
#pragma once

#include "match/refusal.hpp"

#include <algorithm>
#include <utility>

namespace reweave::matching {

/// Unlike other refusals, `provable` does not turn it into `false`.
class OutOfWork : public Refusal {
  public:
    using Refusal::Refusal;
};

class Work {
  public:
    static constexpr std::int64_t step_limit = 1 << 26;
    /// Added to the limit for each node of the graph, since a match may span it.
    static constexpr std::int64_t steps_per_node = 1024;
    /// What it costs to apply a built-in, to make an item of a list, and to make a node.
    static constexpr std::int64_t call = 4, item = 8, node = 512;
    /// Elements that the reference engine computes or scans in one step.
    static constexpr std::int64_t elements_per_step = 128;
    /// A rule that has run out at so many values is tried no more in that pass over the model.
    static constexpr int chances = 3;
    static constexpr const char* excuse = "it needs more than the limit of work for one rule at one value";

    Work() = default;
    /// `overruns` counts the times that the rule has run out.
    Work(std::size_t nodes, int& overruns)
        : limit_(overruns < chances ? step_limit + steps_per_node * static_cast<std::int64_t>(nodes) : -1),
          overruns_(overruns < chances ? &overruns : nullptr) {}

    void spend(std::int64_t steps) {
        spent_ += steps;
        if (is_exhausted())
            give_up();
    }
    [[nodiscard]] bool is_exhausted() const { return spent_ > limit_; }
    [[nodiscard]] std::int64_t spent() const { return spent_; }

    /// The bytes left for new constants, where the next is computed from `read` bytes of the model's own.
    std::size_t room(std::size_t read) {
        room_ = std::max(room_, free_bytes + 32 * read);
        return room_ - std::min(room_, stored_);
    }
    void store(std::size_t bytes) { stored_ += bytes; }

  private:
    static constexpr std::size_t free_bytes = std::size_t{1} << 28U;

    [[noreturn, gnu::cold, gnu::noinline]] void give_up() {
        if (int* count = std::exchange(overruns_, nullptr))
            ++*count;
        throw OutOfWork(excuse);
    }

    std::int64_t limit_ = step_limit, spent_ = 0;
    int* overruns_ = nullptr;
    std::size_t room_ = free_bytes, stored_ = 0;
};

} // namespace reweave::matching
