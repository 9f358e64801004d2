// What ONNX's manual says of an operator, in Markdown.
#pragma once

#include "graph/op.hpp"

#include <map>

namespace reweave::schema {

struct Manual {
    std::string description;
    /// By name.
    std::map<std::string, std::string> inputs, attributes;
};

/// Of the newest form; empty if ONNX has none.
Manual manual(ir::Op op);

} // namespace reweave::schema
