// How far a rewrite may change results.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace reweave {

/// Each level allows all that the ones before it do.
enum class Numerics : std::uint8_t {
    exact,    ///< the same bits, apart from NaN payloads and the sign of zero
    rounding, ///< the same function over the reals; floats may round differently
    fast,     ///< the same wherever both sides are finite
    lossy,    ///< changes results on purpose
};

std::string_view to_string(Numerics level);
std::optional<Numerics> parse_numerics(std::string_view name);

} // namespace reweave
