// The seeds of a property test. `harness.py` has the same for the tests in Python.
#pragma once

#include <cstdint>
#include <cstdlib>
#include <numeric>
#include <string>
#include <vector>

namespace reweave::testing {

/// The first `usual` ones, unless `REWEAVE_SEEDS` is `COUNT` or `FIRST+COUNT`.
inline std::vector<std::uint32_t> seeds(std::size_t usual) {
    const char* variable = std::getenv("REWEAVE_SEEDS");
    const std::string asked = variable != nullptr ? variable : std::to_string(usual);
    const std::size_t plus = asked.find('+');
    std::vector<std::uint32_t> all(std::stoul(plus == std::string::npos ? asked : asked.substr(plus + 1)));
    std::iota(all.begin(), all.end(), plus == std::string::npos ? 0 : std::stoul(asked));
    return all;
}

} // namespace reweave::testing
