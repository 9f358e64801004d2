// libonnx's own schemas, for the few files that include its headers.
#pragma once

#include "graph/op.hpp"

namespace onnx {
class OpSchema;
}

namespace reweave::schema {

/// The form in force at version `opset` of the operator's domain, even if deprecated; or null.
const onnx::OpSchema* native(ir::Op op, std::int64_t opset);

} // namespace reweave::schema
