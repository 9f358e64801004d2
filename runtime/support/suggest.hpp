// What a mistyped name may have meant.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace reweave {

/// The first of the nearest candidates, if about a third of `name` or less must change to reach it.
std::optional<std::string> nearest_name(std::string_view name, const std::vector<std::string>& candidates);
/// "; did you mean 'Relu'?", to end a message with; otherwise `fallback`.
std::string or_did_you_mean(std::string_view name, const std::vector<std::string>& candidates,
                            std::string fallback = {});

} // namespace reweave
