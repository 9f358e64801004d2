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

/// Which values inside a graph have their types written.
enum class Typed : std::uint8_t {
    all,      ///< since runtimes fuse by shapes
    declared, ///< those that the file declared, and the results of unknown operators; for text
};

/// The model's file. Large tensors go to `external`, if it is given. Only those that stay inside a
/// body or an attribute are copied.
Pieces write_model(const ir::Model& model, ExternalData* external, Typed typed = Typed::all);

} // namespace reweave::io
