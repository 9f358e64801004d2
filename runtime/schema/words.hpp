// The values of string attributes, which ONNX lists only in prose.
#pragma once

#include "graph/op.hpp"

#include <vector>

namespace reweave::schema {

/// All that the attribute may be, in the operator's newest form; empty if any text will do.
std::vector<std::string> words(ir::Op op, std::string_view attribute);

} // namespace reweave::schema
