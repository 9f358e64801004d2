// The compiled form of each file at the top of `rules/`. The build generates the definition.
#pragma once

#include <span>
#include <string_view>

namespace reweave::optimizing {

struct EmbeddedSet {
    std::string_view name;
    /// The bytes of a `.rwa` file.
    std::string_view archive;
};

std::span<const EmbeddedSet> embedded_sets();

} // namespace reweave::optimizing
