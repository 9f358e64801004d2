// `convert --nhwc-inputs`.
#pragma once

#include "io/tensor_io.hpp"

namespace reweave::converting {

/// Each image input becomes channels-last, with a Transpose back for its readers. Gives their names, and throws
/// `Error` if there is none.
std::vector<std::string> move_channels_last(ir::Graph& graph);

/// Inputs of the original model, as the changed one takes them.
io::Feeds with_channels_last(io::Feeds feeds, std::span<const std::string> inputs);

} // namespace reweave::converting
