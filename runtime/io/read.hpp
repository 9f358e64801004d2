// From ONNX's messages to graphs: sorted, checked, lifted and inferred.
#pragma once

#include "graph/model.hpp"
#include "io/wire.hpp"

namespace reweave::io {

/// What a graph shares with the bodies inside it.
struct ReadContext {
    std::int64_t ir_version = onnx::IR_VERSION;
    /// Of the standard domain.
    std::int64_t opset = 0;
    /// For the opsets of other domains; not needed in a function.
    const ir::Model* model = nullptr;
    DataFiles* files = nullptr;
    bool in_function = false;
    /// If set, references to a function's attributes take their values from here.
    const ir::Attributes* call = nullptr;
    /// The local function of an operator and an overload, or null.
    std::function<std::shared_ptr<const ir::Function>(ir::Op, const std::string&)> functions;
    /// Told of each operator that stays in its old form.
    std::function<void(ir::Op)> check_legacy;
};

// Both take the messages apart, and are linear in their size.
ir::Graph read_graph(SplitModel& source, const ReadContext& context);
/// A function's values get no facts.
ir::Graph read_body(onnx::FunctionProto& function, const ReadContext& context, std::uint64_t seed);

} // namespace reweave::io
