// The schemes by which operators share kernels.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace reweave {

enum class Fusion : std::uint8_t {
    none,    ///< one kernel for each operator
    classic, ///< TVM's scheme
    full,    ///< whatever the cost model gains by
};

std::string_view to_string(Fusion fusion);
std::optional<Fusion> parse_fusion(std::string_view name);

} // namespace reweave
