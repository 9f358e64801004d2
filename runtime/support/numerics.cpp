#include <reweave/numerics.hpp>

#include <array>

namespace reweave {
namespace {
constexpr std::array<std::string_view, 4> level_names{"exact", "rounding", "fast", "lossy"};
}

std::string_view to_string(Numerics level) {
    return level_names.at(static_cast<std::size_t>(level));
}

std::optional<Numerics> parse_numerics(std::string_view name) {
    for (std::size_t i = 0; i < level_names.size(); ++i)
        if (level_names[i] == name)
            return static_cast<Numerics>(i);
    return std::nullopt;
}

} // namespace reweave
