// The flags about a model's inputs, such as `--shape NAME=1x3x224x224` and `--dim batch=1`.
#pragma once

#include "command.hpp"
#include "tools/shapes/request.hpp"

namespace reweave::cli {

/// Throws `UsageError` on a malformed argument.
io::Sizes parse_sizes(const std::vector<std::string>& shapes, const std::vector<std::string>& dims);
/// Parses them, and fixes those sizes.
void apply_shapes(ir::Model& model, const std::vector<std::string>& shapes, const std::vector<std::string>& dims);

/// `--freeze-defaults` and `--distinct-dims`.
void define_assumptions(Command& command, shapes::Request& request);

} // namespace reweave::cli
