// From graphs to ONNX's messages: lowered, named and declared.
#pragma once

#include "graph/model.hpp"
#include "io/wire.hpp"

namespace reweave::io {

/// The file of external data that a model refers to.
struct ExternalData {
    /// Relative to the model's folder.
    std::string location;
    /// Its contents, padding included.
    Pieces pieces;
    std::size_t size = 0;
};

/// The model's file. Large tensors go to `external`, if it is given. Only those that stay inside a
/// body or an attribute are copied.
Pieces write_model(const ir::Model& model, ExternalData* external);

} // namespace reweave::io
