// The flags `--shape NAME=1x3x224x224` and `--dim batch=1`.
#pragma once

#include "io/sizes.hpp"

namespace reweave::cli {

/// Throws `UsageError` on a malformed argument.
io::Sizes parse_sizes(const std::vector<std::string>& shapes, const std::vector<std::string>& dims);
/// Parses them, and fixes those sizes.
void apply_shapes(ir::Model& model, const std::vector<std::string>& shapes, const std::vector<std::string>& dims);

} // namespace reweave::cli
