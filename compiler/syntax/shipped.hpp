// The files of rules/, which the build embeds so that `import std.laws;` needs no checkout.
#pragma once

#include <string_view>
#include <vector>

namespace reweave::compiler {

struct ShippedFile {
    /// "std.laws" for rules/laws.rules.
    std::string_view name;
    std::string_view text;
};

std::vector<ShippedFile> shipped_files();

} // namespace reweave::compiler
