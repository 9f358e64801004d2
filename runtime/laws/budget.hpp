// What bounds the search. It counts steps and never time, so a run is the same on every machine.
#pragma once

#include <cstddef>
#include <cstdint>

namespace reweave::laws {

/// Why a search ended, least severe first.
enum class End : std::uint8_t { settled, round_limit, node_limit, work_limit };

/// For one e-graph.
struct Budget {
    std::size_t rounds = 0;
    std::size_t nodes = 0;
    /// Steps of matching; extraction gets as many again.
    std::int64_t steps = 0;
    /// Tries more groupings of chains, and extracts by branch and bound.
    bool thorough = false;
};

} // namespace reweave::laws
